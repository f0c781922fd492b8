"""Derives the `llm-logits-v1` decision layer from a GGUF's chat template and vocabulary."""

import ctypes
import datetime
import itertools
import re
import string
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
import llama_cpp

from ollaya import limits
from ollaya.engines.llama import library
from ollaya.engines.llama.vocabulary import Vocabulary
from ollaya.errors import UnsupportedModel
from ollaya.jsontext import JsonObject
from ollaya.layouts.llm_logits import SYSTEM

_CONTEXT, _STATE_SHARE = 8192, 0.75
_SYSTEM_MARK, _USER_MARK = "\ue000SYSTEM\ue001", "\ue000USER\ue001"


def describe(path: Path) -> JsonObject:
    try:
        model = library.load_model(path)
    except library.LoadError as error:
        _refuse(f"llama.cpp cannot load it: {error}")
    vocabulary, metadata = Vocabulary(model), _metadata(model)
    template = chat_template(model, vocabulary)
    context = min(_CONTEXT, llama_cpp.llama_model_n_ctx_train(model) or _CONTEXT)
    cannot_roll_back = llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(
        model
    )
    decision = {
        "engine": "llama",
        "family": "llm-logits",
        "layout": "llm-logits-v1",
        "system": SYSTEM,
        "template": template,
        "chat_template_kwargs": {"enable_thinking": False},
        # A template that always opens a reasoning block would make the next token a thought.
        "assistant_prefix": "\n</think>\n\n"
        if template["post"].rstrip().endswith("<think>")
        else "",
        "add_bos": bool(vocabulary.start),
        "labels": label_tables(vocabulary),
        "max_state_tokens": int(context * _STATE_SHARE),
        "gguf": {
            "quantization": _quantisation(model),
            "architecture": metadata.get("general.architecture", ""),
        },
        "llama": {
            "n_ctx": context,
            "swa_full": any(key.endswith(".attention.sliding_window") for key in metadata),
            "plan": "cold" if cannot_roll_back else "prefix",
        },
    }
    return {"decision": decision, "parameters": llama_cpp.llama_model_n_params(model)}


def chat_template(model: Any, vocabulary: Vocabulary) -> dict[str, str]:
    source = llama_cpp.llama_model_chat_template(model, None)
    if not source:
        _refuse("it has no chat template; use an instruct model")
    messages = [("system", _SYSTEM_MARK), ("user", _USER_MARK)]
    # Some templates have no system role, and those of vision models take a list of parts.
    for turns in messages, [("user", f"{_SYSTEM_MARK}\n\n{_USER_MARK}")]:
        for in_parts in False, True:
            text = _render(source.decode(), turns, in_parts, vocabulary)
            pre, _, rest = text.partition(_SYSTEM_MARK)
            mid, found, post = rest.partition(_USER_MARK)
            if found and text.count(_SYSTEM_MARK) == text.count(_USER_MARK) == 1:
                return {"pre": pre, "mid": mid, "post": post}
    return _refuse("its chat template does not show a system and a user message once each")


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


def label_tables(vocabulary: Vocabulary) -> JsonObject:
    def table(labels: list[str]) -> JsonObject:
        usable = {
            label: ids[0]
            for label in labels
            if len(ids := vocabulary.encode_plain(label)) == 1
            and vocabulary.decode(ids).strip() == label
        }
        kept = list(usable)[: limits.CHOICE_OPTIONS]
        return {"strings": kept, "ids": [usable[label] for label in kept]}

    letters, digits = list(string.ascii_uppercase), list(string.digits)
    choice = table(letters + ["".join(pair) for pair in itertools.product(letters, repeat=2)])
    if choice["strings"][:26] != letters or table(digits)["strings"] != digits:
        _refuse("its vocabulary does not have each of A to Z and 0 to 9 as one token")
    return {
        "choice": choice,
        "score": table(digits),
        "noul": table(letters[:2]) | {"meaning": ["true", "false"]},
    }


def _metadata(model: Any) -> dict[str, str]:
    key, value = ctypes.create_string_buffer(256), ctypes.create_string_buffer(256)
    found = {}
    for index in range(llama_cpp.llama_model_meta_count(model)):
        llama_cpp.llama_model_meta_key_by_index(model, index, key, len(key))
        llama_cpp.llama_model_meta_val_str_by_index(model, index, value, len(value))
        found[key.value.decode(errors="replace")] = value.value.decode(errors="replace")
    return found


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
