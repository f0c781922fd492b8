"""A labelled row, ready to be asked."""

import base64
import hashlib
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from attrs import Factory, evolve, frozen

from ollaya.core.cleaning import clean
from ollaya.core.modes import TextMode
from ollaya.core.questions import Content, Questions
from ollaya.datasets.rows import RowId
from ollaya.layouts.state import as_lines, in_key_order
from ollaya.tables import photos


@frozen(slots=False)
class Example:
    """One row's state, questions and labels."""

    id: RowId
    # Such as "line 7 of tickets.csv".
    where: str
    state: Content
    questions: Questions
    # The index of the right option, by question id. A question may have none.
    labels: dict[str, int]
    # The labels that are none of their question's options, as they were written.
    outside: dict[str, str] = Factory(dict)
    photo: Path | None = None
    # Whether it was chosen for being hard, and so says little of accuracy.
    is_chosen: bool = False
    # The ids of the questions whose earlier labels for this text are taken back.
    withdrawn: Collection[str] = ()

    @property
    def images(self) -> list[str]:
        """Its photo in base64, read each time, as a folder's photos may not fit in memory."""
        return [photos.encoded(self.photo)] if self.photo else []

    @property
    def size(self) -> int:
        """Its size in bytes, roughly."""
        return self.photo.stat().st_size if self.photo else len(self.text)

    @cached_property
    def text(self) -> str:
        return as_lines(in_key_order(self.state))

    @cached_property
    def wording(self) -> str:
        """What copies of a row share, as they must never be on both sides of a test."""
        return _wording(self.text, self.images[0] if self.photo else "")

    @cached_property
    def key(self) -> str:
        """A short hash of its `wording`."""
        return _hashed(self.wording)


def key_of(state: Content, photo: bytes = b"") -> str:
    """Return the `Example.key` of a row that has this state or photo."""
    return _hashed(_wording(as_lines(in_key_order(state)), base64.b64encode(photo).decode()))


def _wording(text: str, image: str) -> str:
    if image:
        return hashlib.sha256(image.encode()).hexdigest()
    return " ".join(text.casefold().split()).rstrip(".!? ") or text


def _hashed(wording: str) -> str:
    return hashlib.sha256(wording.encode(errors="replace")).hexdigest()[:32]


def cleaned(examples: Sequence[Example], mode: TextMode | None) -> list[Example]:
    """Return the rows as a model reads them. Those that differ only in markup become copies."""
    return [
        evolve(each, state=clean(each.state, mode or TextMode.PLAIN).state) for each in examples
    ]
