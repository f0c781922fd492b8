"""Recognises a checkpoint by its configuration files, in a folder or on the hub."""

import json
import re
from typing import Protocol

from ollaya import limits
from ollaya.errors import UnsupportedModel
from ollaya.jsontext import JsonObject
from ollaya.networks.families import FAMILIES
from ollaya.networks.families.base import Family
from ollaya.networks.tensors import Tensor
from ollaya.sources import library
from ollaya.sources.tokenizer_files import pair_frame, special_tokens
from ollaya.store.manifest import BadDocument, Kind, Layer, parse_document
from ollaya.store.recipe import Recipe

SUPPORTED = (
    "Ollaya runs Laya checkpoints, GGUF files, and NLI classifiers and sentence encoders of these "
    f"kinds: {', '.join(name for family in FAMILIES.values() for name in family.importable)}"
)
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
TOKENIZER_BYTES = 64 * limits.MIB


class Checkpoint(Protocol):
    label: str
    paths: list[str]

    def read(self, path: str) -> bytes: ...

    def tensors(self, path: str) -> dict[str, Tensor]: ...

    def layer(self, kind: Kind, path: str) -> Layer:
        """The file as a layer. For a folder, this copies it into the store."""


def describe(checkpoint: Checkpoint) -> Recipe:
    """Everything is checked before the first large file is touched."""
    is_laya = "rl_agent_config.json" in checkpoint.paths
    tokenizer = "tokenizer/tokenizer.json" if is_laya else "tokenizer.json"
    try:
        family, decision, arch, calibration = (_laya if is_laya else _transformers)(checkpoint)
        weights = [path for path in sorted(checkpoint.paths) if _WEIGHTS.fullmatch(path)]
        if not weights:
            raise BadDocument(
                "it has no model.safetensors, and Ollaya never loads a pickle; "
                "save it again with save_pretrained(), which writes safetensors"
            )
        tensors = {name: t for path in weights for name, t in checkpoint.tensors(path).items()}
        arch["backbone"]["prefix"] = _prefix(tensors, FAMILIES[arch["backbone"]["type"]])
        # A vocabulary is far larger than any document that `parse_document` allows.
        vocabulary = json.loads(_read(checkpoint, tokenizer))
        settings_path = tokenizer.replace("tokenizer.json", "tokenizer_config.json")
        settings = _json(checkpoint, settings_path) if settings_path in checkpoint.paths else {}
        decision["special_tokens"] = special_tokens(vocabulary, settings, with_mask=is_laya)
        if family == "nli" and (frame := pair_frame(vocabulary, decision["special_tokens"])):
            decision["pair"] = frame
    except KeyError as error:
        raise UnsupportedModel(
            f"{checkpoint.label} cannot be used: its config lacks {error}"
        ) from None
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise UnsupportedModel(f"{checkpoint.label} cannot be used: {error}") from None
    config = {
        "model_format": "onnx",
        "family": family,
        "parameter_size": parameter_size(sum(tensor.count for tensor in tensors.values())),
        "context_length": decision["max_len"],
    }
    files = [checkpoint.layer(Kind.WEIGHTS, path) for path in weights]
    made: dict[Kind, JsonObject | bytes] = {
        Kind.DECISION: {"engine": "onnx", "family": family, **decision},
        Kind.CALIBRATION: calibration,
        Kind.ARCH: {"schema": 1, **arch, "weights": {"format": "safetensors", "file": weights[0]}},
    }
    return Recipe(config, [*files, checkpoint.layer(Kind.TOKENIZER, tokenizer)], made)


def parameter_size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f}B"
    return f"{count / 1e6:.0f}M" if count >= 1e6 else f"{count / 1e3:.0f}K"


_Description = tuple[str, JsonObject, JsonObject, JsonObject]


def _laya(checkpoint: Checkpoint) -> _Description:
    agent, encoder = (
        _json(checkpoint, "rl_agent_config.json"),
        _json(checkpoint, "encoder/config.json"),
    )
    if encoder.get("model_type") != "modernbert":
        raise _unsupported(encoder)
    if agent.get("option_layout", "sequential") != "sequential":
        raise BadDocument(
            f"its option_layout is {agent['option_layout']!r}; only sequential is supported"
        )
    decision = {
        "layout": "laya-markers-v1",
        "max_len": agent.get("max_len", 512),
        "head_max_len": agent.get("head_max_len", 192),
        "min_markers": 2,
    }
    head = {
        "type": "laya",
        "layers": agent["head_layers"],
        "num_heads": max(1, encoder["hidden_size"] // 64),
    }
    calibration: JsonObject = {
        key: agent[key] for key in ("temperature", "temperature_by_options") if key in agent
    }
    return (
        "laya",
        decision,
        {"backbone": _backbone("modernbert", encoder), "head": head},
        calibration,
    )


def _transformers(checkpoint: Checkpoint) -> _Description:
    config = _json(checkpoint, "config.json")
    architecture = next(iter(config.get("architectures") or ()), "")
    kind = next((k for k, family in FAMILIES.items() if architecture in family.importable), None)
    if not kind:
        raise _unsupported(config)
    head = {"type": FAMILIES[kind].importable[architecture]}
    max_len = min(512, config.get("max_position_embeddings", 512))
    if head["type"] == "mean-embedding":
        family, decision = "encoder", {"layout": "embedding-v1", "max_len": min(256, max_len)}
    else:
        head["pooling"] = config.get("classifier_pooling", "cls")
        decision = {"layout": "nli-pairs-v1", "max_len": max_len, **_nli_reading(config)}
        family = "nli"
    return family, decision, {"backbone": _backbone(kind, config), "head": head}, {}


def _nli_reading(config: JsonObject) -> JsonObject:
    columns = {
        str(label).lower(): int(column) for column, label in config.get("id2label", {}).items()
    }
    against = columns.get("not_entailment", columns.get("contradiction"))
    if "entailment" not in columns or against is None:
        raise BadDocument(
            f"its labels are {', '.join(list(columns)[:10]) or 'unnamed'}; an NLI classifier has "
            "entailment, and contradiction or not_entailment"
        )
    templates = library.entry("nli", "small")["decision"]["templates"]
    return {
        "classes": {"entailment": columns["entailment"], "not_entailment": against},
        "templates": templates,
    }


def _backbone(kind: str, config: JsonObject) -> JsonObject:
    return {"type": kind, **FAMILIES[kind].read_config(config)}


def _unsupported(config: JsonObject) -> BadDocument:
    found = ", ".join(config.get("architectures") or ()) or config.get("model_type", "not named")
    return BadDocument(f"its architecture is {found}; {SUPPORTED}")


def _prefix(tensors: dict[str, Tensor], family: type[Family]) -> str:
    for name in tensors:
        if name.endswith(family.embedding_suffix):
            return name.removesuffix(family.embedding_suffix)
    raise BadDocument("its weights have no token embeddings")


def _json(checkpoint: Checkpoint, path: str) -> JsonObject:
    return parse_document(_read(checkpoint, path), path)


def _read(checkpoint: Checkpoint, path: str) -> bytes:
    if path not in checkpoint.paths:
        raise BadDocument(f"it has no {path}; {SUPPORTED}")
    return checkpoint.read(path)
