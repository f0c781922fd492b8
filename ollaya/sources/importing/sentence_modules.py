"""Reads a sentence encoder as its authors configured it for sentence-transformers."""

import re
from typing import NamedTuple, Self

from ollaya.networks.heads.sentence import POOLINGS
from ollaya.sources.importing.files import Checkpoint, Description, document, listing
from ollaya.sources.importing.known_settings import require_known, require_only
from ollaya.store.manifest import BadDocument
from ollaya.util.jsontext import JsonObject

# For a bare network, which says nothing of itself.
_PLAIN_LENGTH = 256
_OWN_FILE = "sentence_bert_config.json"
_SHARED_FILE = "config_sentence_transformers.json"
_PLAIN_TEXT = tuple(
    {"text": {"method": "forward", "method_output_name": output}}
    for output in ("last_hidden_state", "logits")
)
_E5_NAME = re.compile(r"(?<![a-z0-9])m?e5[-_](small|base|large)")
# The first is for all but the passages of a search.
_E5_PROMPTS = ("query: ", "passage: ")
# Older files have a switch for each, and their parts are joined in this order.
_SWITCHES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


class SentenceSettings(NamedTuple):
    """What sentence-transformers' own files add to a network, whether it embeds or scores."""

    max_len: int
    lower_case: bool
    # What it puts before every text, or before the first of a pair.
    prompt: str
    # All of config_sentence_transformers.json.
    shared: JsonObject

    @classmethod
    def read(cls, checkpoint: Checkpoint, most_tokens: int) -> Self:
        own, shared = (document(checkpoint, name) for name in (_OWN_FILE, _SHARED_FILE))
        require_known(_OWN_FILE, own)
        require_known(_SHARED_FILE, shared)
        require_only(
            _OWN_FILE,
            own,
            transformer_task=("feature-extraction", "sequence-classification"),
            modality_config=_PLAIN_TEXT,
        )
        require_only(_SHARED_FILE, shared, model_type=("SentenceTransformer", "CrossEncoder"))
        stated = document(checkpoint, "tokenizer_config.json").get("model_max_length")
        max_len = int(min(own.get("max_seq_length") or stated or most_tokens, most_tokens))
        prompt = (shared.get("prompts") or {}).get(shared.get("default_prompt_name")) or ""
        return cls(max_len, bool(own.get("do_lower_case")), prompt, shared)


def describe(
    checkpoint: Checkpoint, config: JsonObject, backbone: JsonObject, most_tokens: int
) -> Description:
    decision: JsonObject = {"layout": "embedding-v1", "max_len": min(_PLAIN_LENGTH, most_tokens)}
    found = Description("encoder", decision, backbone, {"type": "mean-embedding"})
    settings = SentenceSettings.read(checkpoint, most_tokens)
    if settings.prompt:
        decision["prompt"] = settings.prompt
    elif _is_e5(checkpoint, config):
        decision |= {"prompt": _E5_PROMPTS[0], "users_prompts": list(_E5_PROMPTS)}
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
    decision["max_len"] = settings.max_len
    if settings.lower_case:
        decision["lower_case"] = True
    if dimensions := settings.shared.get("truncate_dim"):
        decision["dimensions"] = dimensions
    pooling = _pooling(
        document(checkpoint, f"{modules[1]['path']}/config.json"), bool(settings.prompt)
    )
    if pooling != ["mean"] or dense:
        layers = [_dense(checkpoint, module["path"]) for module in dense]
        found.head = {"type": "sentence-embedding", "pooling": pooling, "dense": layers}
        found.dense_files = [f"{module['path']}/model.safetensors" for module in dense]
    return found


def _is_e5(checkpoint: Checkpoint, config: JsonObject) -> bool:
    """Whether it is an E5 encoder, whose prompt only its card states. Instruct ones have others."""
    names = f"{checkpoint.label.rpartition('/')[2]} {config.get('_name_or_path', '')}".lower()
    if _E5_NAME.search(names):
        return "instruct" not in names
    card = checkpoint.read("README.md") if "README.md" in checkpoint.paths else b""
    return b'should start with "query: "' in card


def _pooling(config: JsonObject, has_prompt: bool) -> list[str]:
    require_known("Pooling", config)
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
    require_known("Dense", config, folder)
    vectors = ("sentence_embedding",)
    require_only(folder, config, module_input_name=vectors, module_output_name=vectors)
    return {"activation": config.get("activation_function", "Tanh").rpartition(".")[2]}
