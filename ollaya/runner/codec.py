"""How the daemon and its children write messages: one to a line, as JSON with its type's name."""

import json
from typing import Any, Generic, TypeVar, get_args

import cattrs
from attrs import frozen

from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject

Message = TypeVar("Message")


@frozen
class Log:
    """A line for the parent's log."""

    text: str


@frozen
class Failed:
    """The order failed."""

    # An error's body, as the API gives it.
    error: JsonObject


@frozen
class Stopped:
    """The order was cancelled before it was done."""


class Codec(Generic[Message]):
    """Encodes and decodes the messages of one kind of child."""

    def __init__(self, union: Any, converter: cattrs.Converter) -> None:
        """`union` is the union of the messages' attrs classes."""
        self._by_name = {kind.__name__: kind for kind in get_args(union)}
        self._converter = converter

    def encode(self, message: Message) -> bytes:
        fields = self._converter.unstructure(message)
        return jsontext.compact([type(message).__name__, fields]) + b"\n"

    def decode(self, line: bytes) -> Message:
        name, fields = json.loads(line)
        message: Message = self._converter.structure(fields, self._by_name[name])
        return message
