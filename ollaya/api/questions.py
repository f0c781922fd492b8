"""`ollaya.Choice`, `Score` and `Noul`: questions as objects."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from attrs import frozen

from ollaya.util.values import enum_label

Content = str | Mapping[str, Any] | list[Any]


@frozen
class Choice:
    """A question with one right option among several.

    `criteria` are labels, an Enum, or a mapping from labels or members to descriptions.
    """

    instructions: Content
    criteria: Mapping[Any, Content | None] | Iterable[str | Enum]

    def to_question(self) -> dict[str, Any]:
        given = self.criteria
        described = given if isinstance(given, Mapping) else dict.fromkeys(_many(given))
        labels = {_label(key): description for key, description in described.items()}
        return {"type": "choice", "instructions": self.instructions, "criteria": labels}


@frozen
class Score:
    """A question that is answered on an ordered scale.

    `criteria` describe the levels, lowest first. An Enum's members will do.
    """

    instructions: Content
    criteria: Iterable[Content | Enum]

    def to_question(self) -> dict[str, Any]:
        levels = list(map(_label, _many(self.criteria)))
        return {"type": "score", "instructions": self.instructions, "criteria": levels}


@frozen
class Noul:
    """A statement or a yes/no question. `criteria` may describe "true", "false" or both."""

    instructions: Content
    criteria: Mapping[str, Content] | None = None

    def to_question(self) -> dict[str, Any]:
        described = {"criteria": self.criteria} if self.criteria else {}
        return {"type": "noul", "instructions": self.instructions, **described}


def _label(key: Any) -> Any:
    return enum_label(key) if isinstance(key, Enum) else key


def _many(given: Iterable[Any]) -> Iterable[Any]:
    if isinstance(given, str):
        raise TypeError("its criteria are one string, and should be a list of them")
    return given
