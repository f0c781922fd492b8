"""Questions: their three wire forms, and the one form that models read."""

import json
from typing import Any, Literal, NewType

from attrs import Factory, field, frozen

from ollaya.util import limits
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, at_least, at_most, converter, each, expect, list_of, wire

Content = str | JsonObject | list[Any]
Options = dict[str, Content | None]
QuestionType = Literal["choice", "score", "noul"]

# The order is that of calibration files and of Laya's type embedding.
QUESTION_TYPES: tuple[QuestionType, ...] = ("choice", "score", "noul")


@frozen
class Question:
    """A validated question.

    `options` has a choice's labels, a score's levels from "0", or "false" then "true".
    """

    id: str
    type: QuestionType
    instructions: Content
    options: Options
    source: JsonObject = field(factory=dict, eq=False, repr=False)

    def asks_the_same(self, other: "Question") -> bool:
        """Whether the two are one question, whatever their ids and the order of their labels."""
        mine, theirs = ((q.type, q.instructions, q.options) for q in (self, other))
        return mine == theirs


Questions = NewType("Questions", tuple[Question, ...])


def as_text(content: Content | None) -> str:
    """Return a string as it is, nothing as "", and anything else as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def labelled(label: str, description: Content | None) -> str:
    text = as_text(description)
    return f"{label}: {text}" if text else label


def to_json(questions: Questions) -> JsonObject:
    """Return the questions as their author wrote them."""
    return {question.id: question.source for question in questions}


def _content(raw: object) -> Content:
    if isinstance(raw, str | dict | list):
        return raw
    raise Fault("Input should be a string, an object or an array", "json_type")


def _description(_: str | int, raw: object) -> Content | None:
    return None if raw is None else _content(raw)


def _choice_options(raw: object) -> Options:
    options: Options
    if isinstance(raw, list):
        container = "List"
        options = dict.fromkeys(list_of(lambda item: expect(str, item), raw))
    else:
        # A label is the user's own text, so a fault is reported at its index.
        descriptions = each(enumerate(expect(dict, raw).values()), _description).values()
        container = "Dictionary"
        options = dict(zip(expect(dict, raw), descriptions, strict=True))
    at_least(2, len(options), container)
    at_most(limits.CHOICE_OPTIONS, len(options), container)
    return options


def _score_options(raw: object) -> Options:
    at_most(limits.SCORE_LEVELS, len(expect(list, raw)), "List")
    levels = list_of(_content, raw)
    at_least(2, len(levels), "List")
    return {str(level): description for level, description in enumerate(levels)}


def _noul_options(raw: object) -> Options:
    criteria = expect(dict, raw)
    # A key matches in any case, and an exact one first.
    by_side = {key.lower(): value for key, value in criteria.items()} | criteria
    sides = each([(side, by_side.get(side)) for side in ("true", "false")], _description)
    return {"false": sides["false"], "true": sides["true"]}


@frozen(kw_only=True)
class _Choice:
    instructions: Any = field(default=None, metadata=wire(_content))
    criteria: Options = field(metadata=wire(_choice_options))


@frozen(kw_only=True)
class _Score:
    instructions: Any = field(default=None, metadata=wire(_content))
    criteria: Options = field(metadata=wire(_score_options))


@frozen(kw_only=True)
class _Noul:
    instructions: Any = field(default=None, metadata=wire(_content))
    criteria: Options = field(
        default=Factory(lambda: {"false": None, "true": None}), metadata=wire(_noul_options)
    )


_WIRE_FORMS: dict[str, type[_Choice | _Score | _Noul]] = {
    "choice": _Choice,
    "score": _Score,
    "noul": _Noul,
}
_EXPECTED_TAGS = ", ".join(map(repr, QUESTION_TYPES))


def _question(question_id: str, raw: object) -> Question:
    source = expect(dict, raw)
    tag: Any = source.get("type")
    if not isinstance(tag, str):
        raise Fault(
            "Unable to extract tag using discriminator 'type'",
            "union_tag_not_found",
            discriminator="'type'",
        )
    if tag not in QUESTION_TYPES:
        raise Fault(
            "Input tag found using 'type' does not match any of the expected tags: "
            + _EXPECTED_TAGS,
            "union_tag_invalid",
            discriminator="'type'",
            expected_tags=_EXPECTED_TAGS,
        )
    # Checking under the tag puts the type into each issue's location, as pydantic does.
    form = each([(tag, source)], lambda _, body: converter.structure(body, _WIRE_FORMS[tag]))[tag]
    instructions = question_id if form.instructions is None else form.instructions
    return Question(question_id, tag, instructions, form.criteria, source)


def _questions(raw: object, _: object) -> Questions:
    by_id = expect(dict, raw)
    at_least(1, len(by_id), "Dictionary")
    at_most(limits.QUESTIONS, len(by_id), "Dictionary")
    return Questions(tuple(each(by_id.items(), _question).values()))


converter.register_structure_hook(Questions, _questions)
