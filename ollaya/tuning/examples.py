"""A labelled row, ready to be asked."""

from functools import cached_property

from attrs import Factory, frozen

from ollaya.decision.questions import Content, Questions
from ollaya.layouts.state import as_lines, in_key_order


@frozen(slots=False)
class Example:
    # Such as "line 7 of tickets.csv".
    where: str
    state: Content
    questions: Questions
    # The place of the right option, by question id. A question may have none.
    labels: dict[str, int]
    # The labels that are none of their question's options, as they were written.
    outside: dict[str, str] = Factory(dict)

    @cached_property
    def text(self) -> str:
        return as_lines(in_key_order(self.state))

    @cached_property
    def wording(self) -> str:
        """The same for copies of a row, which must never stand on both sides of a test."""
        return " ".join(self.text.casefold().split()).rstrip(".!? ") or self.text
