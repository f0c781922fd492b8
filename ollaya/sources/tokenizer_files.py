"""What a decision layer needs from a checkpoint's tokenizer.json and tokenizer_config.json."""

from typing import Any

from ollaya.jsontext import JsonObject
from ollaya.store.manifest import BadDocument


def special_tokens(tokenizer: JsonObject, settings: JsonObject, *, with_mask: bool) -> JsonObject:
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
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


def pair_frame(tokenizer: JsonObject, special: JsonObject) -> JsonObject | None:
    """The tokens around two texts, unless they are BERT's [CLS] a [SEP] b [SEP]."""
    cls, sep = special["cls"], special["sep"]
    usual = [[cls], [sep], [sep]]
    parts, outer = usual, tokenizer.get("post_processor") or {}
    for processor in outer.get("processors", [outer]):
        if processor.get("type") == "RobertaProcessing":
            parts = [[cls], [sep, sep], [sep]]
        elif processor.get("type") == "TemplateProcessing":
            parts = [[]]
            for piece in processor["pair"]:
                if "Sequence" in piece:
                    parts.append([])
                else:
                    parts[-1] += processor["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
    return None if parts == usual else dict(zip(("before", "between", "after"), parts, strict=True))
