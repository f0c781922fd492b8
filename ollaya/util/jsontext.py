"""JSON as the wire allows it: finite numbers, whole characters and a bounded shape."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from ollaya.util import limits

JsonObject = dict[str, Any]

_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"it is nested more than {limits.JSON_DEPTH} levels deep"


class JsonError(ValueError):
    """The text is refused. The message gives a position or a key, and never quotes a value."""


def parse(
    data: bytes | str,
    max_values: int = limits.JSON_VALUES,
    mend: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Return the value, or raise `JsonError`.

    `mend` may replace halves of surrogate pairs. Any that it leaves are refused.
    """
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        _check_value_count(text, max_values)
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > limits.JSON_DEPTH:
            _check_depth(value)
        has_escaped_half = _ESCAPED_SURROGATE.search(text)
        if has_escaped_half:
            value = mend(value)
        if isinstance(data, str) or has_escaped_half:
            json.dumps(value, ensure_ascii=False).encode()
    except JsonError:
        raise
    except json.JSONDecodeError as error:
        raise JsonError(f"{error.msg}: line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError as error:
        raise JsonError(f"it is not UTF-8 at byte {error.start}") from None
    except UnicodeEncodeError:
        raise JsonError("a string holds half of a surrogate pair") from None
    except RecursionError:
        raise JsonError(_TOO_DEEP) from None
    except ValueError:
        raise JsonError("an integer has too many digits") from None
    return value


def whole_characters(value: Any) -> Any:
    """Return the value with U+FFFD for each half of a surrogate pair, such as a cut emoji."""
    text, halves = _SURROGATE.subn("\ufffd", _COMPACT.encode(value))
    return json.loads(text) if halves else value


def with_whole_state(body: Any) -> Any:
    """Return the body with its state mended. An id or a label has to come back as it was sent."""
    if not isinstance(body, dict):
        return body
    return body | {key: whole_characters(body[key]) for key in ("state", "states") if key in body}


def parse_typed(text: str) -> Any:
    """Parse what a person wrote, refusing a repeated key, which would lose the first value."""
    parse(text)
    return json.loads(text, object_pairs_hook=_without_repeats)


def compact(value: Any) -> bytes:
    # A path in an error message may hold bytes that are not text.
    return _COMPACT.encode(value).encode(errors="replace")


def indented(value: Any) -> bytes:
    """Return the form of stored documents, which their digests depend on."""
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False).encode()


def _check_value_count(text: str, most: int) -> None:
    """Refuse before parsing: 8 MiB of `[],` would become 200 MB of lists."""
    if len(text) <= most or _separators(text) <= most:
        return
    structure, strings = _STRING.subn("", text, count=2 * most)
    if strings == 2 * most or _separators(structure) > most:
        raise JsonError(f"it holds more than {most:,} values")


def _separators(text: str) -> int:
    return text.count(",") + text.count("[") + text.count("{")


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise JsonError(_TOO_DEEP)


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise JsonError(f"an object has the key {key[:40]!r} twice")
    return dict(pairs)


def _refuse_number(_: str) -> NoReturn:
    raise JsonError("a number is not finite")


def _finite_float(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


_DECODER = json.JSONDecoder(parse_constant=_refuse_number, parse_float=_finite_float)
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
