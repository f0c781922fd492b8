"""The fitted weights of the library's entailment models, and the upgrade of stored ones to them.

A starter that an earlier release pulled has the same networks as today's, and differs only in its
small JSON layers. Those are replaced when it is read. The store is not written to, so this also
works where it is read-only, and the model's digest stays the same.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from ollaya.core.modes import Overflow
from ollaya.store.manifest import Kind, Manifest
from ollaya.util.jsontext import JsonObject

_NETWORK_FIELDS = ("engine", "family", "max_len", "special_tokens", "classes")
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
    return decision | {"weights": weights(name)}


def upgraded_layers(manifest: Manifest, documents: dict[str, JsonObject]) -> dict[Kind, JsonObject]:
    """Return the layers that replace those of an earlier release's starter, or none.

    A model with a calibration of its own is left alone, as that was fitted on the earlier logits.
    """
    decision, calibration = manifest.first(Kind.DECISION), manifest.first(Kind.CALIBRATION)
    if not (decision and calibration):
        return {}
    for earlier in _read("superseded.json"):
        if (earlier["decision"], earlier["calibration"]) == (decision.digest, calibration.digest):
            return _upgrade(documents, earlier)
    return {}


def _upgrade(documents: dict[str, JsonObject], earlier: JsonObject) -> dict[Kind, JsonObject]:
    stored = documents[Kind.DECISION]
    if "judge" in stored:
        kept = {key: stored[key] for key in ("engine", "family", "shortlist", "encoder")}
        decision = kept | {"layout": "duo-v2", "judge": _as_evidence(stored["judge"])}
    else:
        decision = _as_evidence(stored)
    layers = {
        Kind.DECISION: with_weights(decision, earlier["fitted_as"]),
        Kind.CALIBRATION: {"temperature": [1.0, 1.0, 1.0]},
    }
    parameters = documents.get(Kind.PARAMS, {})
    if earlier["read_in_windows"] and parameters.get("overflow") == Overflow.WINDOWS:
        layers[Kind.PARAMS] = parameters | {"overflow": Overflow.SELECT.value}
    return layers


def _as_evidence(decision: JsonObject) -> JsonObject:
    return {key: decision[key] for key in _NETWORK_FIELDS} | {"layout": "nli-evidence-v1"}


@cache
def _read(name: str) -> Any:
    return json.loads((files(__package__) / name).read_bytes())
