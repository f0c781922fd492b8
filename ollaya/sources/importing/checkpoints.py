"""Recognises a checkpoint by its configuration files, in a folder or on the hub."""

import re

from ollaya.models.recipe import Recipe
from ollaya.networks.architecture import Architecture
from ollaya.networks.families import FAMILIES
from ollaya.networks.families.base import Family, require
from ollaya.networks.tensors import Tensor
from ollaya.sources.importing import classifiers, sentence_modules
from ollaya.sources.importing.files import Checkpoint, Description, document
from ollaya.sources.importing.known_settings import require_known
from ollaya.sources.importing.tokenizer_files import TokenizerFiles
from ollaya.store.manifest import BadDocument, Kind
from ollaya.util.errors import UnsupportedModel
from ollaya.util.jsontext import JsonObject

_SUPPORTED = (
    "Ollaya runs Laya and GLiClass checkpoints, GGUF files, and classifiers and sentence encoders "
    f"of these kinds: {', '.join(name for f in FAMILIES.values() for name in f.importable)}"
)
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
# Attention's memory grows with the square of this, and windows read what is longer.
_MOST_TOKENS = 512
_READS_PAIRS = ("nli-evidence-v1", "cross-encoder-v1")


def describe(checkpoint: Checkpoint) -> Recipe:
    """Return the checkpoint's recipe. All is checked before the first large file is touched."""
    is_laya = "rl_agent_config.json" in checkpoint.paths
    try:
        found = (_laya if is_laya else _transformers)(checkpoint)
        weights = [path for path in sorted(checkpoint.paths) if _WEIGHTS.fullmatch(path)]
        if not weights:
            raise BadDocument(
                "it has no model.safetensors, and Ollaya never loads a pickle; "
                "save it again with save_pretrained(), which writes safetensors"
            )
        tensors = {name: t for path in weights for name, t in checkpoint.tensors(path).items()}
        arch = _arch(found, tensors, weights)
        tokenizer = TokenizerFiles(
            checkpoint, "tokenizer/" if is_laya else "", found.transformers_config
        )
        decision = found.decision
        decision["special_tokens"] = tokenizer.special_tokens(with_mask=is_laya)
        if decision["layout"] in _READS_PAIRS and (frame := tokenizer.pair_frame()):
            decision["pair"] = frame
    except KeyError as error:
        raise UnsupportedModel(
            f"{checkpoint.label} cannot be used: its config lacks {error}"
        ) from None
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise UnsupportedModel(f"{checkpoint.label} cannot be used: {error}") from None
    config = {
        "model_format": "onnx",
        "family": found.family,
        "parameter_size": parameter_size(sum(tensor.count for tensor in tensors.values())),
        "context_length": decision["max_len"],
    }
    files = [checkpoint.layer(Kind.WEIGHTS, path) for path in (*weights, *found.dense_files)]
    made: dict[Kind, JsonObject | bytes] = {
        Kind.DECISION: {"engine": "onnx", "family": found.family, **decision},
        Kind.CALIBRATION: found.calibration,
        Kind.ARCH: arch,
    }
    if found.questions:
        made[Kind.QUESTIONS] = found.questions
    if tokenizer.made:
        made[Kind.TOKENIZER] = tokenizer.made
    else:
        files.append(checkpoint.layer(Kind.TOKENIZER, tokenizer.path))
    return Recipe(config, files, made)


def parameter_size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f}B"
    return f"{count / 1e6:.0f}M" if count >= 1e6 else f"{count / 1e3:.0f}K"


def _arch(found: Description, tensors: dict[str, Tensor], weights: list[str]) -> JsonObject:
    found.backbone["prefix"] = _prefix(tensors, FAMILIES[found.backbone["type"]])
    for shard, layer in enumerate(found.head.get("dense", ()), len(weights)):
        layer["shard"] = shard
    for name, rows in found.needs.items():
        if name not in tensors:
            raise BadDocument(f"its weights have no {name}, so it was not trained for its task")
        if rows not in (None, tensors[name].shape[0]):
            raise BadDocument(f"it has {rows} labels and {tensors[name].shape[0]} outputs")
    source = {"format": "safetensors", "file": weights[0]}
    arch = {"schema": 1, "backbone": found.backbone, "head": found.head, "weights": source}
    Architecture.from_json(arch)
    return arch


def _laya(checkpoint: Checkpoint) -> Description:
    agent = document(checkpoint, "rl_agent_config.json")
    encoder = _required(checkpoint, "encoder/config.json")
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
    keys: list[str] = ["temperature", "temperature_by_options"]
    calibration = {key: agent[key] for key in keys if key in agent}
    return Description("laya", decision, _backbone("modernbert", encoder), head, calibration)


def _gliclass(config: JsonObject) -> Description:
    """Describe a GLiClass v4 checkpoint. A setting that is left out has the authors' default."""
    stated = {"use_calibrator": False, "calibrator_use_bias": False, "prompt_first": False}
    require(
        {**stated, "scorer_type": "simple", **config},
        **dict.fromkeys(stated, True),
        scorer_type="mlp",
        architecture_type="uni-encoder",
        pooling_strategy="first",
        class_token_pooling="first",
        embed_class_token=True,
        encoder_layer_id=-1,
        recurrent_steps=1,
        **dict.fromkeys(("use_segment_embeddings", "extract_text_features", "use_lstm"), False),
        **dict.fromkeys(("normalize_features", "squeeze_layers", "layer_wise"), False),
    )
    if (encoder := config["encoder_config"]).get("model_type") != "deberta-v2":
        raise _unsupported(encoder)
    head = {
        "type": "gliclass-calibrated",
        "activation": config.get("projector_hidden_act", "gelu"),
        "beta_max": config.get("calibrator_beta_max", 3.0),
    }
    decision = {"layout": "gliclass-uni-v1", "max_len": 1024}
    backbone = _backbone("deberta-v2", encoder)
    return Description("gliclass", decision, backbone, head, needs={"calibrator.mlp.6.weight": 2})


def _transformers(checkpoint: Checkpoint) -> Description:
    config = _required(checkpoint, "config.json")
    if config.get("model_type") == "GLiClass":
        return _gliclass(config)
    architecture = next(iter(config.get("architectures") or ()), "")
    if "modules.json" in checkpoint.paths:
        # A sentence encoder may name the class that it was trained from.
        architecture = architecture.replace("ForMaskedLM", "Model")
    kind = next((k for k, family in FAMILIES.items() if architecture in family.importable), None)
    if not kind:
        raise _unsupported(config)
    backbone = _backbone(kind, config)
    require_known("config.json", config)
    positions = config.get("max_position_embeddings", 512) - backbone.get("first_position", 0)
    is_encoder = FAMILIES[kind].importable[architecture] == "mean-embedding"
    reader = sentence_modules if is_encoder else classifiers
    found: Description = reader.describe(checkpoint, config, backbone, min(_MOST_TOKENS, positions))
    found.transformers_config = config
    return found


def _backbone(kind: str, config: JsonObject) -> JsonObject:
    return {"type": kind, **FAMILIES[kind].read_config(config)}


def _unsupported(config: JsonObject) -> BadDocument:
    found = ", ".join(config.get("architectures") or ()) or config.get("model_type", "not named")
    return BadDocument(f"its architecture is {found}; {_SUPPORTED}")


def _prefix(tensors: dict[str, Tensor], family: type[Family]) -> str:
    for name in tensors:
        if name.endswith(family.embedding_suffix):
            return name.removesuffix(family.embedding_suffix)
    raise BadDocument("its weights have no token embeddings")


def _required(checkpoint: Checkpoint, path: str) -> JsonObject:
    if path not in checkpoint.paths:
        raise BadDocument(f"it has no {path}; {_SUPPORTED}")
    return document(checkpoint, path)
