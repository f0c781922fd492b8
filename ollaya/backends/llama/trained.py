"""The layers of a GGUF that was trained on one prompt, and so must be asked in no other way.

Each function starts from the decision layer that any GGUF has, and raises ValueError to refuse.
"""

from ollaya.backends.llama.labels import letter_table
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.core.questions import QUESTION_TYPES
from ollaya.layouts.decoders.d3 import D3Gguf
from ollaya.util.jsontext import JsonObject

# A row of d3 is one batch, whose memory grows with the square of this. Rows are a token shorter.
_D3_CONTEXT = 2048
# The file's names for the numbers of options, and ours.
_BUCKETS = {"2": "2", "3_5": "3-5", "6_10": "6-10", "11": "11+"}
_TEMPERATURE_RANGE = [0.05, 100.0]
# The settings that change decider's prompt or temperatures, each with the value that we follow.
_DECIDER_SETTINGS: JsonObject = {
    "layout": "plain",
    "chat_template": False,
    "neutralize_none": False,
    "isolated_levels": True,
    "temperature_by_options": {},
    "second_reading": {},
}


def as_declared(common: JsonObject, declared: dict[str, str], vocabulary: Vocabulary) -> JsonObject:
    if declared["type"] != D3Gguf.decision_type:
        raise ValueError(
            f"it declares the decision type {declared['type']!r}, whose prompt and readout Ollaya "
            f"does not have; of such types it runs only {D3Gguf.decision_type}"
        )
    codes = _letters(vocabulary)
    decision = common | {
        "family": "d3",
        "layout": "d3-gguf-v1",
        "llama": {"n_ctx": _D3_CONTEXT, "plan": "whole"},
        "max_length": _D3_CONTEXT - 1,
        "max_options": len(codes["ids"]),
        "codes": codes["strings"],
        "code_ids": codes["ids"],
    }
    calibration = {
        "temperature": [float(declared.get(f"temperature.{kind}", 1)) for kind in QUESTION_TYPES],
        "temperature_by_options": {
            f"{kind}:{ours}": float(declared[key])
            for kind in QUESTION_TYPES
            for theirs, ours in _BUCKETS.items()
            if (key := f"temperature.{kind}.{theirs}") in declared
        },
        "temperature_range": _TEMPERATURE_RANGE,
    }
    return {"decision": decision, "calibration": calibration}


def as_decider(common: JsonObject, config: JsonObject, vocabulary: Vocabulary) -> JsonObject:
    """`config` is the authors' decider_config.json."""
    for key, followed in _DECIDER_SETTINGS.items():
        if config.get(key) not in (None, followed):
            raise ValueError(
                f"its decider_config.json sets {key} to a value that Ollaya does not follow"
            )
    stated: JsonObject = dict.fromkeys(QUESTION_TYPES, config.get("temperature", 1))
    try:
        stated |= config.get("temperature_by_type") or {}
        choice, score, noul = (float(stated[kind]) for kind in QUESTION_TYPES)
    except (TypeError, ValueError):
        raise ValueError("the temperatures in its decider_config.json are not numbers") from None
    labels = _letters(vocabulary) | {"open_ids": vocabulary.encode("\n(")}
    decision = common | {
        "family": "decider",
        "layout": "decider-gguf-v1",
        "max_ctx_tokens": common["max_state_tokens"],
        "max_options": len(labels["ids"]),
        "isolated_levels": True,
        "isolated_row_temperature": score,
        "labels": labels,
    }
    calibration = {"temperature": [choice, 1.0, noul], "temperature_range": _TEMPERATURE_RANGE}
    return {"decision": decision, "calibration": calibration}


def _letters(vocabulary: Vocabulary) -> JsonObject:
    if not (table := letter_table(vocabulary, "")):
        raise ValueError("A to Z are not one token each")
    return table
