"""Reads a sentence encoder as its authors configured it for sentence-transformers."""

from ollaya.networks.heads.sentence import POOLINGS
from ollaya.sources.files import Checkpoint, Description, document, listing
from ollaya.store.manifest import BadDocument
from ollaya.util.jsontext import JsonObject

# For a bare network, which says nothing of itself.
_PLAIN_LENGTH = 256
# Older files have a switch for each, and their parts are joined in this order.
_SWITCHES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def describe(checkpoint: Checkpoint, backbone: JsonObject, most_tokens: int) -> Description:
    decision: JsonObject = {"layout": "embedding-v1", "max_len": min(_PLAIN_LENGTH, most_tokens)}
    found = Description("encoder", decision, backbone, {"type": "mean-embedding"})
    if not (modules := listing(checkpoint, "modules.json")):
        return found
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    dense = modules[2 : 2 + kinds.count("Dense")]
    usual = ["Transformer", "Pooling", *["Dense"] * len(dense)]
    if kinds not in (usual, [*usual, "Normalize"]):
        raise BadDocument(
            f"its modules are {', '.join(kinds[:10])}; Ollaya runs a Transformer, Pooling, any "
            "Dense layers and Normalize"
        )
    settings = document(checkpoint, "sentence_bert_config.json")
    stated = document(checkpoint, "tokenizer_config.json").get("model_max_length")
    decision["max_len"] = min(settings.get("max_seq_length") or stated or most_tokens, most_tokens)
    if settings.get("do_lower_case"):
        decision["lower_case"] = True
    shared = document(checkpoint, "config_sentence_transformers.json")
    if prompt := (shared.get("prompts") or {}).get(shared.get("default_prompt_name")):
        decision["prompt"] = prompt
    pooling = _pooling(document(checkpoint, f"{modules[1]['path']}/config.json"), bool(prompt))
    if pooling != ["mean"] or dense:
        layers = [_dense(checkpoint, module["path"]) for module in dense]
        found.head = {"type": "sentence-embedding", "pooling": pooling, "dense": layers}
        found.dense_files = [f"{module['path']}/model.safetensors" for module in dense]
    return found


def _pooling(config: JsonObject, has_prompt: bool) -> list[str]:
    modes = config.get("pooling_mode") or [
        mode for switch, mode in _SWITCHES.items() if config.get(f"pooling_mode_{switch}")
    ]
    modes = [modes] if isinstance(modes, str) else list(modes)
    if not modes or not set(modes) <= set(POOLINGS):
        raise BadDocument(
            f"its pooling is {', '.join(modes) or 'not stated'}; Ollaya has {', '.join(POOLINGS)}"
        )
    if has_prompt and not config.get("include_prompt", True):
        raise BadDocument("its pooling leaves out the prompt, which Ollaya cannot do")
    return modes


def _dense(checkpoint: Checkpoint, folder: str) -> JsonObject:
    if f"{folder}/model.safetensors" not in checkpoint.paths:
        raise BadDocument(f"its {folder} has no model.safetensors, and Ollaya never loads a pickle")
    config = document(checkpoint, f"{folder}/config.json")
    if config.get("use_residual"):
        raise BadDocument(f"its {folder} has a residual connection, which Ollaya does not build")
    return {"activation": config.get("activation_function", "Tanh").rpartition(".")[2]}
