"""Temperatures, which turn raw logits into calibrated probabilities."""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

from attrs import Factory, field, frozen

from ollaya.core.questions import QUESTION_TYPES, QuestionType
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, converter, each, expect, wire

_BUCKET_KEY = re.compile(r"(choice|score|noul):(2|3-5|6-10|11\+)")
_MAP_COEFFICIENTS = ("bias", "entropy", "log_tokens", "n_options")


def softmax(logits: Sequence[float], temperature: float = 1.0) -> list[float]:
    top = max(logits)
    weights = [math.exp((logit - top) / temperature) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def normalised_entropy(probabilities: Sequence[float]) -> float:
    return -sum(p * math.log(p) for p in probabilities if p > 0) / math.log(len(probabilities))


def bucket(kind: QuestionType, options: int) -> str:
    """Return the key of the temperature for a question of that type and size."""
    for most, name in (2, "2"), (5, "3-5"), (10, "6-10"):
        if options <= most:
            return f"{kind}:{name}"
    return f"{kind}:11+"


@frozen
class TemperatureMap:
    """`von-entropy-length-v1`: a temperature from the answer's entropy and the input's size."""

    bias: float = 0.0
    entropy: float = 0.0
    log_tokens: float = 0.0
    n_options: float = 0.0
    lo: float = 0.5
    hi: float = 12.0
    # `calibrate` leaves the map only the types for which it fitted no temperature.
    types: Sequence[str] = QUESTION_TYPES

    @classmethod
    def from_json(cls, raw: object) -> Self | None:
        if not isinstance(raw, dict) or raw.get("kind") != "von-entropy-length-v1":
            return None
        given = {key: raw[key] for key in (*_MAP_COEFFICIENTS, "lo", "hi") if key in raw}
        if given.keys().isdisjoint(_MAP_COEFFICIENTS) or not all(map(_is_finite, given.values())):
            return None
        mapping = cls(**given, types=_or_empty(raw.get("types"), list) or QUESTION_TYPES)
        return mapping if mapping.lo <= mapping.hi else None

    def temperature(self, logits: Sequence[float], state_tokens: int) -> float:
        value = (
            self.bias
            + self.entropy * normalised_entropy(softmax(logits))
            + self.log_tokens * math.log10(max(state_tokens, 1)) / 4
            + self.n_options * len(logits) / 8
        )
        return max(1e-4, min(self.hi, max(self.lo, value)))


@frozen
class Calibration:
    """A model's temperatures."""

    # Keyed by bucket or by type, and already within the file's range.
    temperatures: dict[str, float] = Factory(dict)
    temperature_map: TemperatureMap | None = None
    media: dict[str, "Calibration"] = Factory(dict)

    @classmethod
    def from_json(cls, raw: JsonObject) -> "Calibration":
        """Read a calibration layer leniently: an entry that is not a finite number counts as 1."""
        low = 0.5
        high = 5.0
        match raw.get("temperature_range"):
            case [first, last] if _is_finite(first) and _is_finite(last) and 0 < first <= last:
                low = first
                high = last
        entries = dict(zip(QUESTION_TYPES, _or_empty(raw.get("temperature"), list), strict=False))
        entries |= _or_empty(raw.get("temperature_by_options"), dict)
        return cls(
            {key: min(high, max(low, t if _is_finite(t) else 1.0)) for key, t in entries.items()},
            TemperatureMap.from_json(raw.get("temperature_map")),
            {
                media: cls.from_json({"temperature_range": [low, high], **entry})
                for media, entry in _or_empty(raw.get("media"), dict).items()
                if isinstance(entry, dict)
            },
        )

    def for_media(self, has_images: bool) -> "Calibration":
        return self.media.get("image" if has_images else "text", self)

    def probabilities(
        self, kind: QuestionType, logits: Sequence[float], state_tokens: int = 0
    ) -> list[float]:
        if self.temperature_map and kind in self.temperature_map.types:
            return softmax(logits, self.temperature_map.temperature(logits, state_tokens))
        by_type = self.temperatures.get(kind, 1.0)
        return softmax(logits, self.temperatures.get(bucket(kind, len(logits)), by_type))


def _bucket_temperature(key: str, raw: object) -> float:
    if not _BUCKET_KEY.fullmatch(key):
        raise Fault("a key is choice, score or noul, then :2, :3-5, :6-10 or :11+", "calibration")
    return expect(float, raw)


@frozen(kw_only=True)
class _WrittenCalibration:
    temperature: list[float] | None = None
    temperature_by_options: Any = field(
        default=None,
        metadata=wire(lambda raw: each(expect(dict, raw).items(), _bucket_temperature)),
    )
    temperature_range: list[float] | None = None
    temperature_map: dict[str, Any] | None = None
    media: dict[str, Any] | None = None


def checked_calibration(raw: object) -> JsonObject:
    """Check a user's calibration, more strictly than a published one, and return it."""
    converter.structure(raw, _WrittenCalibration)
    return expect(dict, raw)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def _or_empty(value: object, kind: type[Any]) -> Any:
    return value if isinstance(value, kind) else kind()
