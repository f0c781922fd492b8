"""Derives a GGUF's decision layer from its chat template, its vocabulary and how it answers."""

import datetime
import itertools
import re
import string
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
import llama_cpp

from ollaya.backends.llama import library, trained
from ollaya.backends.llama.engine import LlamaEngine
from ollaya.backends.llama.labels import label_table, letter_table
from ollaya.backends.llama.probing import CHOICES, NOULS, Prober
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.layouts.decoders.llm_logits import SYSTEM
from ollaya.layouts.decoders.prompted import LlamaSettings
from ollaya.util import machine
from ollaya.util.errors import UnsupportedModel
from ollaya.util.jsontext import JsonObject

_CONTEXT = 8192
_STATE_SHARE = 0.75
_SYSTEM_MARK = "\ue000SYSTEM\ue001"
_USER_MARK = "\ue000USER\ue001"
_MARK = re.compile(f"{_SYSTEM_MARK}|{_USER_MARK}")
# What a model's turn may have to start with before it writes a label.
_PREFIXES = ("", "Answer:", " Answer:")
_PROBE_CONTEXT = 512
# Shares of its probability that a model puts on the labels.
_PLAINLY_ANSWERS = 0.8
_LEAST_LABELLED = 0.3


def describe(path: Path, decider_config: JsonObject | None) -> JsonObject:
    """Return the file's `decision` layer, any `calibration`, and its number of `parameters`."""
    try:
        model = library.load_model(path)
    except library.LoadError as error:
        _refuse(f"llama.cpp cannot load it: {error}")
    vocabulary = Vocabulary(model)
    metadata = library.metadata(model)
    context = min(_CONTEXT, llama_cpp.llama_model_n_ctx_train(model) or _CONTEXT)
    decision = {
        "engine": "llama",
        "family": "llm-logits",
        "max_state_tokens": int(context * _STATE_SHARE),
        "gguf": {
            "quantization": _quantisation(model),
            "architecture": metadata.get("general.architecture", ""),
        },
        "llama": {
            "n_ctx": context,
            "swa_full": any(key.endswith(".attention.sliding_window") for key in metadata),
            "plan": "cold" if library.has_recurrent_state(model) else "prefix",
        },
    }
    facts = {"parameters": llama_cpp.llama_model_n_params(model)}
    declared = library.decision_metadata(model)
    settings = LlamaSettings(min(context, _PROBE_CONTEXT), plan="cold")
    with closing(LlamaEngine(model, settings, machine.usable_cpus(), on_gpu=False)) as engine:
        try:
            if "type" in declared:
                return facts | trained.as_declared(decision, declared, vocabulary)
            if decider_config is not None:
                return facts | trained.as_decider(decision, decider_config, vocabulary)
        except ValueError as error:
            _refuse(str(error))
        prober = Prober(engine, llama_cpp.llama_vocab_n_tokens(vocabulary.handle))
        return facts | {"decision": _best_way(decision, model, prober)}


def _best_way(common: JsonObject, model: Any, prober: Prober) -> JsonObject:
    """Return the decision layer that suits the model best.

    That is the full prompt if the model takes it as it is, and else the way of asking that it gets
    most right.
    """
    source = llama_cpp.llama_model_chat_template(model, None)
    vocabulary = Vocabulary(model)
    if not source:
        _refuse("it has no chat template; use an instruct model")
    ways = [common | way for way in _with_system_message(source.decode(), vocabulary)]
    cases = [*CHOICES, *NOULS]
    if ways and prober.judge(ways[0], cases).labelled >= _PLAINLY_ANSWERS:
        return ways[0]
    if plain := [common | way for way in _plain_ways(source.decode(), vocabulary)]:
        letters, truths = (
            max(plain, key=lambda way: prober.judge(way, some)) for some in (CHOICES, NOULS)
        )
        ways.append(letters | {"truths": truths["truths"]})
    if not ways:
        _refuse("its chat template shows no user's message, or A to Z are not one token each")
    shares = [min(prober.judge(way, some).labelled for some in (CHOICES, NOULS)) for way in ways]
    usable = [way for way, share in zip(ways, shares, strict=True) if share >= _LEAST_LABELLED]
    if not usable:
        _refuse(
            f"however it is asked, at most {max(shares):.0%} of its probability is on the options' "
            "labels, so its answers would be noise; use an instruct model"
        )
    return max(usable, key=lambda way: prober.judge(way, cases))


def _with_system_message(source: str, vocabulary: Vocabulary) -> Iterator[JsonObject]:
    messages = [("system", _SYSTEM_MARK), ("user", _USER_MARK)]
    # Some templates have no system role.
    parts = _around(source, messages, vocabulary) or _around(
        source, [("user", f"{_SYSTEM_MARK}\n\n{_USER_MARK}")], vocabulary
    )
    for prefix, before in itertools.product(_PREFIXES, ("", " ")):
        letters = letter_table(vocabulary, before)
        digits = label_table(vocabulary, string.digits, before)
        if parts and letters:
            truths = label_table(vocabulary, "AB", before) | {"meaning": ["true", "false"]}
            levels = digits if len(digits["ids"]) == len(string.digits) else letters
            yield {
                "layout": "llm-logits-v1",
                "system": SYSTEM,
                "template": dict(zip(("pre", "mid", "post"), parts, strict=True)),
                "chat_template_kwargs": {"enable_thinking": False},
                "assistant_prefix": _end_of_thought(parts[-1]) + prefix,
                "add_bos": bool(vocabulary.start),
                "labels": {"choice": letters, "score": levels, "noul": truths},
            }


def _plain_ways(source: str, vocabulary: Vocabulary) -> Iterator[JsonObject]:
    parts = _around(source, [("user", _USER_MARK)], vocabulary)
    for prefix, before, words in itertools.product(_PREFIXES, ("", " "), ("No Yes", "no yes")):
        letters = letter_table(vocabulary, before)
        truths = label_table(vocabulary, words.split(), before)
        if parts and letters and len(truths["ids"]) == 2:
            yield {
                "layout": "llm-plain-v1",
                "pre": parts[0],
                "post": parts[1] + _end_of_thought(parts[1]),
                "letters": {"prefix": prefix, "labels": letters},
                "truths": {"prefix": prefix, "labels": truths},
            }


def _end_of_thought(post: str) -> str:
    """Return the text that closes a reasoning block, if the template always opens one."""
    return "\n</think>\n\n" if post.rstrip().endswith("<think>") else ""


def _around(source: str, turns: list[tuple[str, str]], vocabulary: Vocabulary) -> list[str]:
    """Return the template's text before, between and after the marks.

    Empty unless it shows each once.
    """
    marks = _MARK.findall("".join(text for _, text in turns))
    # The templates of vision models take a list of parts.
    for in_parts in False, True:
        if _MARK.findall(text := _render(source, turns, in_parts, vocabulary)) == marks:
            return _MARK.split(text)
    return []


def _render(
    source: str, turns: list[tuple[str, str]], in_parts: bool, vocabulary: Vocabulary
) -> str:
    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def token_text(token: int) -> str:
        return vocabulary.decode([token]) if token >= 0 else ""

    # The template came with the file, so it runs in a sandbox.
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    try:
        # transformers' {% generation %} tags mark spans for training and print nothing.
        template = sandbox.from_string(re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", source))
        return str(
            template.render(
                messages=[
                    {
                        "role": role,
                        "content": [{"type": "text", "text": text}] if in_parts else text,
                    }
                    for role, text in turns
                ],
                add_generation_prompt=True,
                enable_thinking=False,
                bos_token=token_text(llama_cpp.llama_vocab_bos(vocabulary.handle)),
                eos_token=token_text(llama_cpp.llama_vocab_eos(vocabulary.handle)),
                raise_exception=raise_exception,
                # A fixed day, so that the same file always gives the same model.
                strftime_now=datetime.date(2025, 1, 1).strftime,
            )
        )
    except (jinja2.TemplateError, TypeError):
        return ""


def _quantisation(model: Any) -> str:
    file_type = llama_cpp.llama_model_ftype(model) & ~llama_cpp.LLAMA_FTYPE_GUESSED
    prefixes = "LLAMA_FTYPE_MOSTLY_", "LLAMA_FTYPE_ALL_"
    names = (
        name
        for name, value in vars(llama_cpp).items()
        if name.startswith(prefixes) and value == file_type
    )
    return next((name.split("_", 3)[3] for name in names), "unknown")


def _refuse(reason: str) -> NoReturn:
    raise UnsupportedModel(f"the GGUF cannot be used: {reason}")
