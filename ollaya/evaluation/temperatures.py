"""Fits a temperature per question type, and judges it on rows that the fit did not see."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen
from numpy.typing import NDArray

from ollaya.core.calibration import softmax
from ollaya.core.questions import QUESTION_TYPES
from ollaya.evaluation import metrics
from ollaya.evaluation.figures import TemperatureFigures
from ollaya.evaluation.outcomes import Outcome
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

Matrix = NDArray[np.floating[Any]]

RANGE = (0.05, 100.0)
FEWEST_ROWS = 20
_FOLDS = 5


def log_softmax(logits: Matrix) -> Matrix:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def best_temperature(logits: Matrix, labels: NDArray[np.int64]) -> float:
    """Return the temperature with the least log loss.

    The log loss is convex in 1 / T, so its slope has one zero to bisect for.
    """
    low, high = map(math.log, RANGE)
    labelled = logits[np.arange(len(labels)), labels]
    for _ in range(40):
        middle = (low + high) / 2
        expected = (np.exp(log_softmax(logits / math.exp(middle))) * logits).sum(axis=1)
        low, high = (middle, high) if (expected - labelled).sum() > 0 else (low, middle)
    return round(math.exp(middle), 4)


def fit(outcomes: Sequence[Outcome]) -> float:
    logits = np.full((len(outcomes), max(len(o.logits) for o in outcomes)), -1e9)
    for line, outcome in zip(logits, outcomes, strict=True):
        line[: len(outcome.logits)] = outcome.logits
    return best_temperature(logits, np.array([outcome.label for outcome in outcomes]))


def held_out(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return each outcome under a temperature that was fitted without its row, or a copy of it."""
    texts = list(dict.fromkeys(outcome.example.wording for outcome in outcomes))
    fold_of = dict(
        zip(texts, np.random.default_rng(0).permutation(len(texts)) % _FOLDS, strict=True)
    )
    temperatures = [
        fit([o for o in outcomes if fold_of[o.example.wording] != fold]) for fold in range(_FOLDS)
    ]
    return [
        evolve(o, probabilities=softmax(o.logits, temperatures[fold_of[o.example.wording]]))
        for o in outcomes
    ]


@frozen
class Calibrated:
    """A new calibration layer, with its figures."""

    layer: JsonObject
    # The figures of each question type that was fitted.
    by_type: dict[str, TemperatureFigures]
    # The types that have too few rows, and keep their temperature.
    unfitted: list[str]


def calibrate(model: StoredModel, outcomes: Sequence[Outcome]) -> Calibrated:
    figures: dict[str, TemperatureFigures] = {}
    for kind in QUESTION_TYPES:
        group = [outcome for outcome in outcomes if outcome.question.type == kind]
        if len({outcome.example.wording for outcome in group}) >= FEWEST_ROWS:
            figures[kind] = TemperatureFigures(
                temperature=fit(group),
                before=metrics.quality(group),
                after=metrics.quality(held_out(group)),
            )
    if not figures:
        raise InvalidInput(
            f"a temperature needs at least {FEWEST_ROWS} labelled rows of one question type"
        )
    has_images = any(outcome.example.photo for outcome in outcomes)
    layer = _layer(model, {kind: figures[kind].temperature for kind in figures}, has_images)
    return Calibrated(layer, figures, sorted({o.question.type for o in outcomes} - figures.keys()))


def _layer(model: StoredModel, fitted: dict[str, float], has_images: bool) -> JsonObject:
    """Return the calibration layer. Other types, and the other medium, keep their temperatures."""
    current = model.calibration.for_media(has_images)
    stored = model.documents.get(Kind.CALIBRATION)
    kept = current.temperatures
    layer: JsonObject = {
        "temperature": [fitted.get(kind, kept.get(kind, 1.0)) for kind in QUESTION_TYPES],
        "temperature_by_options": {
            key: t for key, t in kept.items() if ":" in key and key.partition(":")[0] not in fitted
        },
        "temperature_range": list(RANGE),
    }
    if (mapping := current.temperature_map) and (left := set(mapping.types) - fitted.keys()):
        own = {"kind": "von-entropy-length-v1", "types": sorted(left)}
        layer["temperature_map"] = asdict(mapping) | own
    if not (model.calibration.media or model.max_images):
        return layer
    media = (stored or {})["media"] if model.calibration.media else {}
    return (stored or {}) | {"media": media | {"image" if has_images else "text": layer}}
