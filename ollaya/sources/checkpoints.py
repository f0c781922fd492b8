"""Recognises a checkpoint by its configuration files, in a folder or on the hub."""

import json
import re
from collections.abc import Callable
from typing import Any, Protocol

from ollaya import limits
from ollaya.errors import UnsupportedModel
from ollaya.jsontext import JsonObject
from ollaya.networks.tensors import Tensor
from ollaya.sources import library
from ollaya.store.manifest import BadDocument, Kind, Layer, parse_document
from ollaya.store.recipe import Recipe

SUPPORTED = (
    "Ollaya runs Laya checkpoints, DeBERTa-v3 and ModernBERT NLI classifiers, "
    "BERT sentence encoders and GGUF files"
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
        arch["backbone"]["prefix"] = _prefix(tensors)
        decision["special_tokens"] = _special_tokens(checkpoint, tokenizer, with_mask=is_laya)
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
    return "laya", decision, {"backbone": _modernbert(encoder), "head": head}, calibration


def _transformers(checkpoint: Checkpoint) -> _Description:
    config = _json(checkpoint, "config.json")
    architecture = next(iter(config.get("architectures") or ()), "")
    max_len = min(512, config.get("max_position_embeddings", 512))
    if architecture == "BertModel":
        _require(config, hidden_act="gelu", position_embedding_type="absolute")
        arch = {
            "backbone": _backbone("bert", config, "layer_norm_eps"),
            "head": {"type": "mean-embedding"},
        }
        return "encoder", {"layout": "embedding-v1", "max_len": min(256, max_len)}, arch, {}
    if architecture not in _CLASSIFIERS:
        raise _unsupported(config)
    head = {"type": "sequence-classification", "pooling": config.get("classifier_pooling", "cls")}
    decision = {"layout": "nli-pairs-v1", "max_len": max_len, **_nli_reading(config)}
    return "nli", decision, {"backbone": _CLASSIFIERS[architecture](config), "head": head}, {}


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


def _backbone(kind: str, config: JsonObject, eps_key: str) -> JsonObject:
    sizes = {
        key: config[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads")
    }
    return {"type": kind, **sizes, "norm_eps": config[eps_key]}


def _deberta(config: JsonObject) -> JsonObject:
    given = config.get("pos_att_type") or []
    terms = sorted(given.split("|") if isinstance(given, str) else given)
    # transformers' defaults for these are those of v2, which v3 checkpoints all override.
    v2 = {
        "relative_attention": False,
        "share_att_key": False,
        "position_biased_input": True,
        "norm_rel_ebd": "none",
    }
    _require(
        {**v2, **config, "pos_att_type": terms},
        relative_attention=True,
        share_att_key=True,
        position_biased_input=False,
        norm_rel_ebd="layer_norm",
        pos_att_type=["c2p", "p2c"],
        hidden_act="gelu",
        pooler_hidden_act="gelu",
        type_vocab_size=0,
        conv_kernel_size=0,
        embedding_size=config["hidden_size"],
    )
    farthest = config.get("max_relative_positions", -1)
    return _backbone("deberta-v2", config, "layer_norm_eps") | {
        "position_buckets": config["position_buckets"],
        "max_relative_positions": farthest if farthest > 0 else config["max_position_embeddings"],
    }


def _modernbert(config: JsonObject) -> JsonObject:
    _require(config, hidden_activation="gelu", classifier_activation="gelu")
    every = config.get("global_attn_every_n_layers", 3)
    layers = range(config["num_hidden_layers"])
    theta = {
        "full_attention": config.get("global_rope_theta", 160_000.0),
        "sliding_attention": config.get("local_rope_theta", 10_000.0),
    }
    # transformers 5 moved the RoPE bases and spells the layer types out.
    for kind, parameters in (config.get("rope_parameters") or {}).items():
        _require(parameters, rope_type="default")
        theta[kind] = parameters["rope_theta"]
    return _backbone("modernbert", config, "norm_eps") | {
        "local_attention": config["local_attention"],
        "layer_types": config.get("layer_types")
        or ["sliding_attention" if index % every else "full_attention" for index in layers],
        "rope_theta": theta,
    }


_CLASSIFIERS: dict[str, Callable[[JsonObject], JsonObject]] = {
    "DebertaV2ForSequenceClassification": _deberta,
    "ModernBertForSequenceClassification": _modernbert,
}


def _require(config: JsonObject, **expected: object) -> None:
    for key, value in expected.items():
        if config.get(key, value) != value:
            raise BadDocument(
                f"its config has {key} = {config[key]!r}, and only {value!r} is supported"
            )


def _unsupported(config: JsonObject) -> BadDocument:
    found = ", ".join(config.get("architectures") or ()) or config.get("model_type", "not named")
    return BadDocument(f"its architecture is {found}; {SUPPORTED}")


def _prefix(tensors: dict[str, Tensor]) -> str:
    for name in tensors:
        if match := re.fullmatch(r"(.*)embeddings\.(word|tok)_embeddings\.weight", name):
            return match[1]
    raise BadDocument("its weights have no token embeddings")


def _special_tokens(checkpoint: Checkpoint, path: str, with_mask: bool) -> JsonObject:
    # A vocabulary is far larger than any document that `parse_document` allows.
    added = {
        token["content"]: token["id"]
        for token in json.loads(_read(checkpoint, path))["added_tokens"]
    }
    settings_path = path.replace("tokenizer.json", "tokenizer_config.json")
    settings = _json(checkpoint, settings_path) if settings_path in checkpoint.paths else {}
    tokens: JsonObject = {}
    for role in ("cls", "sep", "mask", "pad") if with_mask else ("cls", "sep", "pad"):
        named: Any = settings.get(f"{role}_token") or f"[{role.upper()}]"
        text = named if isinstance(named, str) else named["content"]
        if text not in added:
            raise BadDocument(f"its tokenizer has no {role} token")
        tokens[role] = added[text]
        if role == "mask":
            tokens["mask_text"] = text
    return tokens


def _json(checkpoint: Checkpoint, path: str) -> JsonObject:
    return parse_document(_read(checkpoint, path), path)


def _read(checkpoint: Checkpoint, path: str) -> bytes:
    if path not in checkpoint.paths:
        raise BadDocument(f"it has no {path}; {SUPPORTED}")
    return checkpoint.read(path)
