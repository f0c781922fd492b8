"""What transformers makes of a tokenizer.json.

Most of its classes keep only the file's vocabulary, and take the rest from tokenizer_config.json.
"""

from collections.abc import Callable
from typing import NamedTuple

from ollaya.store.manifest import BadDocument
from ollaya.util.jsontext import JsonObject

# Returns a tokenizer.json's normalizer and pre-tokenizer, given the settings and the file.
Rebuild = Callable[[JsonObject, JsonObject], JsonObject]


class TokenizerClass(NamedTuple):
    """One of transformers' classes."""

    # The `type` of the file's model that it takes.
    model: str
    rebuild: Rebuild
    # How many separators stand between two texts.
    separators: int
    # Whether it gives the second text's tokens a type of their own.
    has_types: bool


def _word_pieces(settings: JsonObject, file: JsonObject) -> JsonObject:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": file["model"]
        | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
    }


def _byte_pairs(settings: JsonObject, file: JsonObject) -> JsonObject:
    splitter = {"type": "ByteLevel", "add_prefix_space": bool(settings.get("add_prefix_space"))}
    return {
        "normalizer": None,
        "pre_tokenizer": splitter | {"trim_offsets": True, "use_regex": True},
    }


def _xlm_roberta(settings: JsonObject, file: JsonObject) -> JsonObject:
    spaces = _metaspace("always" if settings.get("add_prefix_space", True) else "never")
    splitters = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]}
    return {"normalizer": _character_map(file), "pre_tokenizer": splitters}


def _deberta(settings: JsonObject, file: JsonObject) -> JsonObject:
    steps: list[JsonObject] = [{"type": "Lowercase"}] if settings.get("do_lower_case") else []
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    if character_map := _character_map(file):
        steps += [character_map, strip, _as_one_space(" {2,}")]
    else:
        steps += [_as_one_space(r"\s{2,}|[\n\r\t]"), {"type": "NFC"}, strip]
    splitters = [_metaspace("always" if settings.get("add_prefix_space", True) else "first")]
    if settings.get("split_by_punct"):
        splitters.insert(0, {"type": "Punctuation", "behavior": "Isolated"})
    return {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
    }


def _character_map(file: JsonObject) -> JsonObject | None:
    outer = file.get("normalizer") or {}
    steps = outer.get("normalizers", [outer])
    return next((step for step in steps if step.get("type") == "Precompiled"), None)


def _metaspace(scheme: str) -> JsonObject:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": True}


def _as_one_space(pattern: str) -> JsonObject:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": " "}


_CLASSES = {
    "BertTokenizer": TokenizerClass("WordPiece", _word_pieces, 1, has_types=True),
    "DistilBertTokenizer": TokenizerClass("WordPiece", _word_pieces, 1, has_types=False),
    "MPNetTokenizer": TokenizerClass("WordPiece", _word_pieces, 2, has_types=False),
    "RobertaTokenizer": TokenizerClass("BPE", _byte_pairs, 2, has_types=False),
    "XLMRobertaTokenizer": TokenizerClass("Unigram", _xlm_roberta, 2, has_types=False),
    "DebertaV2Tokenizer": TokenizerClass("Unigram", _deberta, 1, has_types=True),
}
_CLASSES["ElectraTokenizer"] = _CLASSES["BertTokenizer"]
_BY_MODEL_TYPE = {
    "bert": "BertTokenizer",
    "distilbert": "BertTokenizer",
    "mpnet": "MPNetTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "deberta-v2": "DebertaV2Tokenizer",
}
_KEEP_THE_FILE = ("PreTrainedTokenizer", "TokenizersBackend")


def class_of(stated: str, model_type: str, file: JsonObject) -> TokenizerClass | None:
    """Return the class that rebuilds the tokenizer, or None if the file is used as it is."""
    name = stated.removesuffix("Fast") or _BY_MODEL_TYPE.get(model_type, "")
    if name in _KEEP_THE_FILE or model_type not in _BY_MODEL_TYPE:
        return None
    if name in _CLASSES and _CLASSES[name].model == _kind_of(file["model"]):
        return _CLASSES[name]
    if not stated:
        return None
    raise BadDocument(
        f"its tokenizer_class {stated[:60]} makes another tokenizer than its files hold; "
        "save the tokenizer again as a PreTrainedTokenizerFast"
    )


def _kind_of(model: JsonObject) -> str:
    """Return the model's type, which the oldest files leave out."""
    if "type" in model:
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    return "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
