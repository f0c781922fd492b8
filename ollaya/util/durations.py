"""Durations as Ollama takes them, and times as the API writes them."""

import math
import re
import time

FOREVER = math.inf

_LONGEST_SECONDS = (2**64 - 1) / 1e9
_UNIT_SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_DECIMAL = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)"
_NUMBER = re.compile(rf"[+-]?{_DECIMAL}(?:[eE][+-]?[0-9]+)?")
_TERM = re.compile(rf"({_DECIMAL})({'|'.join(_UNIT_SECONDS)})")
_TERMS = re.compile(rf"[+-]?(?:{_TERM.pattern}){{1,16}}")


class BadDuration(ValueError):
    """The value is not a duration."""


def parse_duration(value: object) -> float:
    """Return seconds from a number, a numeric string or a Go duration. Negative is `FOREVER`."""
    seconds: float
    text = value.strip() if isinstance(value, str) else ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif _NUMBER.fullmatch(text):
        seconds = float(text)
    elif _TERMS.fullmatch(text):
        total = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _TERM.findall(text))
        seconds = -total if "-" in text else total
    else:
        raise BadDuration('expected seconds or a duration such as "5m" or "1h30m"')
    if not -math.inf < seconds <= _LONGEST_SECONDS:
        raise BadDuration("expected a finite duration of at most 584 years; negative means forever")
    return FOREVER if seconds < 0 else float(seconds)


def timestamp(seconds: float) -> str:
    """Return the time as RFC 3339 in UTC, to the millisecond."""
    whole, milliseconds = divmod(int(seconds * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(whole))}.{milliseconds:03}Z"
