"""Turns JSON into attrs classes with cattrs, and its faults into issues in pydantic's words.

Nothing is coerced, `null` counts as absent, and unknown fields are skipped.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs.errors import IterableValidationError, IterableValidationNote
from cattrs.gen import make_dict_structure_fn, override

from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue, Location

T = TypeVar("T")
Key = TypeVar("Key", str, int)

_EXPECTED: dict[type, tuple[str, str]] = {
    str: ("string_type", "string"),
    bool: ("bool_type", "boolean"),
    int: ("int_type", "integer"),
    float: ("float_type", "number"),
    list: ("list_type", "list"),
    dict: ("dict_type", "dictionary"),
}

converter = cattrs.Converter()


class Fault(ValueError):
    """One broken rule. cattrs works out where it is."""

    def __init__(self, msg: str, type: str = "value_error", **ctx: object) -> None:
        super().__init__(msg)
        self.type = type
        self.ctx = ctx or None


def validate(raw: object, shape: type[T], also: Iterable[Issue] = ()) -> T:
    """Structure `raw`, or raise every issue in field order, with the caller's own in `also`."""
    issues = list(also)
    try:
        value = converter.structure(raw, shape)
    except (cattrs.BaseValidationError, Fault) as error:
        issues[:0] = islice(_issues(error, ()), limits.REPORTED_ISSUES)
    if not issues:
        return value
    if attrs.has(shape):
        order = {_wire_name(field): index for index, field in enumerate(attrs.fields(shape))}
        issues.sort(key=lambda issue: order.get(str(issue.loc[0]), -1) if issue.loc else -1)
    raise InvalidRequest.of(*issues)


def wire(check: Callable[[Any], object] | None = None, name: str | None = None) -> dict[str, Any]:
    """Return a field's metadata: the function that structures it, and its key on the wire."""
    return {"check": check, "name": name}


def only(*allowed: object) -> dict[str, Any]:
    """Return metadata for a field of which only these values are implemented."""

    def check(raw: object) -> object:
        if raw not in allowed:
            raise Fault(f"only {' or '.join(map(str, allowed))} is supported")
        return raw

    return wire(check)


def matching(pattern: re.Pattern[str], expected: str) -> Callable[[object], str]:
    """Return a check for a string of that form."""

    def check(raw: object) -> str:
        if not pattern.fullmatch(text := expect(str, raw)):
            raise Fault(f"Input should be {expected}", "string_pattern_mismatch")
        return text

    return check


def expect(kind: type[T], raw: Any) -> T:
    if kind is float and type(raw) is int and abs(raw) < 1e308:
        raw = float(raw)
    if type(raw) is not kind:
        code, noun = _EXPECTED[kind]
        raise Fault(f"Input should be a valid {noun}", code)
    return raw


def non_empty(raw: object) -> str:
    if text := expect(str, raw):
        return text
    raise Fault("String should have at least 1 character", "string_too_short", min_length=1)


def each(items: Iterable[tuple[Key, Any]], check: Callable[[Key, Any], T]) -> dict[Key, T]:
    """Check every item, and report each one that fails under its key."""
    checked = {}
    faults = []
    for key, item in items:
        try:
            checked[key] = check(key, item)
        except (cattrs.BaseValidationError, Fault) as error:
            error.add_note(IterableValidationNote("", key, object))
            faults.append(error)
            if len(faults) == limits.REPORTED_ISSUES:
                break
    if faults:
        raise IterableValidationError("invalid items", faults, object)
    return checked


def list_of(check: Callable[[Any], T], raw: object) -> list[T]:
    return list(each(enumerate(expect(list, raw)), lambda _, item: check(item)).values())


def at_least(fewest: int, count: int, container: str) -> None:
    if count < fewest:
        raise _count_fault(container, "at least", "too_short", "min_length", fewest, count)


def at_most(most: int, count: int, container: str) -> None:
    if count > most:
        raise _count_fault(container, "at most", "too_long", "max_length", most, count)


def _count_fault(container: str, side: str, code: str, key: str, bound: int, count: int) -> Fault:
    items = "item" if bound == 1 else "items"
    message = f"{container} should have {side} {bound} {items} after validation, not {count}"
    return Fault(message, code, field_type=container, **{key: bound}, actual_length=count)


def _issues(error: BaseException, loc: Location) -> Iterator[Issue]:
    if isinstance(error, cattrs.ClassValidationError):
        by_field, unplaced = error.group_exceptions()
        for fault, note in by_field:
            field = attrs.fields_dict(error.cl)[note.name]
            yield from _issues(fault, (*loc, _wire_name(field)))
        for fault in unplaced:
            yield from _issues(fault, loc)
    elif isinstance(error, IterableValidationError):
        for fault, item in error.group_exceptions()[0]:
            yield from _issues(fault, (*loc, item.index))
    elif isinstance(error, Fault):
        yield Issue(loc, str(error), error.type, error.ctx)
    elif isinstance(error, KeyError):
        yield Issue(loc, "Field required", "missing")
    else:
        raise error


def checked_field(name: str, check: Callable[[object], T], raw: object) -> T | None:
    """Return one optional value, put through its check. Raise `InvalidRequest` under its name."""
    try:
        return None if raw is None else check(raw)
    except Fault as fault:
        raise InvalidRequest.of(Issue((name,), str(fault), fault.type, fault.ctx)) from None


def _wire_name(field: "attrs.Attribute[Any]") -> str:
    return field.metadata.get("name") or field.name


def _as_hook(check: Callable[[Any], object]) -> Callable[[Any, Any], object]:
    return lambda raw, _: check(raw)


def _class_hook(shape: Any) -> Callable[[Any, Any], object]:
    overrides: dict[str, Any] = {
        field.name: override(
            rename=field.metadata["name"],
            struct_hook=field.metadata["check"] and _as_hook(field.metadata["check"]),
        )
        for field in attrs.fields(shape)
        if field.metadata
    }
    structure = make_dict_structure_fn(shape, converter, **overrides)
    return lambda raw, _: structure(
        {key: value for key, value in expect(dict, raw).items() if value is not None}, shape
    )


def _is_generic(container: type, shape: object) -> bool:
    return get_origin(shape) is container


def _list_hook(raw: object, shape: Any) -> list[Any]:
    return list_of(lambda item: converter.structure(item, get_args(shape)[0]), raw)


def _dict_hook(raw: object, shape: Any) -> dict[str, Any]:
    items = expect(dict, raw).items()
    return each(items, lambda _, item: converter.structure(item, get_args(shape)[1]))


for _kind in str, bool, int, float:
    converter.register_structure_hook(_kind, lambda raw, kind: expect(kind, raw))
converter.register_structure_hook_factory(attrs.has, _class_hook)
converter.register_structure_hook_func(partial(_is_generic, list), _list_hook)
converter.register_structure_hook_func(partial(_is_generic, dict), _dict_hook)
