"""The fitted weights of the library's entailment models."""

import json
from functools import cache
from importlib.resources import files

from ollaya.util.jsontext import JsonObject

# How near the best cosine an option of many must be to be judged. The others judge all five.
_REACHES = {"duo:en": 0.15}


def weights(name: str) -> JsonObject:
    """Return the weights of the evidence that were fitted for the library's model of that name."""
    return dict(_read("fitted.json")[name])


def with_weights(decision: JsonObject, name: str) -> JsonObject:
    """Return an NLI model's or a duo's decision layer with the weights that `name` was fitted."""
    if "judge" in decision:
        reach = {"reach": _REACHES[name]} if name in _REACHES else {}
        return decision | reach | {"judge": with_weights(decision["judge"], name)}
    return decision | {"weights": weights(name), "relations": _read("fitted_relations.json")}


@cache
def _read(name: str) -> JsonObject:
    return dict(json.loads((files(__package__) / name).read_bytes()))
