"""The bodies of decide requests, and the checks that other bodies share."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import TypeVar

from attrs import Factory, field, frozen

from ollaya.core import assets
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.names import BadName, ModelName
from ollaya.core.questions import Content, Questions
from ollaya.util import limits
from ollaya.util.durations import BadDuration, parse_duration
from ollaya.util.errors import InvalidRequest, Issue
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import (
    Fault,
    at_least,
    at_most,
    expect,
    list_of,
    non_empty,
    validate,
    wire,
)

Member = TypeVar("Member", bound=StrEnum)

PRESET_NAME = re.compile(r"[a-z0-9_-]{1,64}")
_STATE_TYPES = "Input should be a string, an object or an array"


def model_name(raw: object) -> str:
    text = non_empty(raw)
    try:
        ModelName.parse(text)
    except BadName as error:
        raise Fault(f"invalid model name: {error}", "model_name") from None
    return text


def writable_name(raw: object) -> str:
    text = model_name(raw)
    if ModelName.parse(text).digest:
        raise Fault("invalid model name: a name that is written cannot have a digest", "model_name")
    return text


def preset_name(raw: object) -> str:
    text = expect(str, raw)
    if not PRESET_NAME.fullmatch(text):
        raise Fault("a preset's name is 1 to 64 lower-case letters, digits, '_' or '-'")
    return text


def share(raw: object) -> float:
    if not 0 <= (value := expect(float, raw)) <= 1:
        raise Fault("Input should be a number from 0 to 1")
    return value


def _state(raw: object) -> Content:
    if isinstance(raw, str | dict | list):
        return raw
    raise Fault(_STATE_TYPES, "state_type")


def _keep_alive(raw: object) -> float:
    try:
        return parse_duration(raw)
    except BadDuration as error:
        raise Fault(str(error), "keep_alive") from None


def _images(raw: object) -> list[str]:
    images = list_of(non_empty, raw)
    if len(images) > limits.IMAGES:
        raise Fault(f"a request takes at most {limits.IMAGES} images, not {len(images)}")
    return images


def _extra(raw: object) -> str:
    if raw not in ("laya", "logits"):
        raise Fault("Input should be 'laya' or 'logits'", "enum", expected="'laya' or 'logits'")
    return str(raw)


def member_of(kind: type[Member]) -> Callable[[object], Member]:
    *others, last = (f"'{member}'" for member in kind)
    expected = f"{', '.join(others)} or {last}"

    def member(raw: object) -> Member:
        if raw not in tuple(kind):
            raise Fault(f"Input should be {expected}", "enum", expected=expected)
        return kind(str(raw))

    return member


def _no_stream(raw: object) -> bool:
    if expect(bool, raw):
        raise Fault("a decision is one response and cannot be streamed", "stream_unsupported")
    return False


def _no_audio(raw: object) -> None:
    if raw:
        raise Fault("no model here takes audio; send a transcript as the state")


@frozen
class NamedModel:
    """A body that names a model."""

    model: str = field(metadata=wire(model_name))


@frozen(kw_only=True)
class DecideRequest(NamedModel):
    """The body of `/api/decide`. Without a state it loads or unloads the model."""

    state: Content | None = field(default=None, metadata=wire(_state))
    questions: Questions | None = None
    preset: str | None = field(default=None, metadata=wire(preset_name))
    keep_alive: float | None = field(default=None, metadata=wire(_keep_alive))
    images: list[str] = field(default=Factory(list), metadata=wire(_images))
    extras: list[str] = field(
        default=Factory(list), metadata=wire(lambda raw: list_of(_extra, raw))
    )
    stream: bool = field(default=False, metadata=wire(_no_stream))
    overflow: Overflow | None = field(default=None, metadata=wire(member_of(Overflow)))
    text: TextMode | None = field(default=None, metadata=wire(member_of(TextMode)))
    min_confidence: float | None = field(default=None, metadata=wire(share))
    # Whether it is left out of the activity and of any review, as text that is still being typed.
    draft: bool = False
    audio: object = field(default=None, metadata=wire(_no_audio))


def _states(raw: object) -> list[object]:
    states = expect(list, raw)
    at_least(1, len(states), "List")
    at_most(limits.BATCH_STATES, len(states), "List")
    return states


@frozen
class _States:
    states: list[object] = field(metadata=wire(_states))


def parse_decide(body: JsonObject, also: Sequence[Issue] = ()) -> DecideRequest:
    given = {key for key, value in body.items() if value is not None}
    issues = list(also)
    if "state" not in given:
        issues += [_MISSING_STATE for key in ("questions", "preset", "images") if key in given]
    if {"preset", "questions"} <= given:
        issues.append(Issue(("preset",), "give either preset or questions, not both"))
    return validate(body, DecideRequest, issues)


def parse_batch(body: JsonObject) -> tuple[DecideRequest, list[object]]:
    """Return the request with an empty state, and its states, which are checked later."""
    issues: list[Issue] = []
    if body.get("state") is not None:
        issues.append(Issue(("state",), "a batch takes states, and no state"))
    try:
        states = validate(body, _States).states
    except InvalidRequest as error:
        issues += error.issues
    request = parse_decide(body | {"state": ""}, issues)
    return request, states


def with_default_model(body: JsonObject, default: str | None) -> JsonObject:
    return body | {"model": default} if default and body.get("model") is None else body


def bad_state(state: object) -> InvalidRequest:
    issue = _MISSING_STATE if state is None else Issue(("state",), _STATE_TYPES, "state_type")
    return InvalidRequest.of(issue)


def parse_system_one(body: JsonObject) -> DecideRequest:
    """Parse TypeSafe's request, in which the state is required and native fields are skipped."""
    body = assets.as_images(body)
    fields = {key: body.get(key) for key in ("model", "state", "questions", "images", "audio")}
    return validate(fields, DecideRequest, [_MISSING_STATE] if fields["state"] is None else [])


_MISSING_STATE = Issue(("state",), "Field required", "missing")
