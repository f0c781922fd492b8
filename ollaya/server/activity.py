"""What the models have been deciding, as counts over time in bounded memory. It holds no state."""

import math
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

from ollaya.server.events import DecideEvent
from ollaya.util.durations import timestamp
from ollaya.util.jsontext import JsonObject

Key = TypeVar("Key")
Value = TypeVar("Value")


class Span(NamedTuple):
    """A stretch of time that ends now, in equal steps."""

    step_seconds: int
    steps: int

    def until(self, now: float) -> range:
        """Return the numbers of its steps, which count from 1970."""
        last = int(now // self.step_seconds)
        return range(last - self.steps + 1, last + 1)


SPANS = {"hour": Span(60, 60), "day": Span(3600, 24), "month": Span(86_400, 30)}
# Past the first two, those that were asked longest ago are forgotten.
MOST_MODELS = 32
MOST_QUESTIONS = 96
MOST_ANSWERS = 100
_NAME_CHARACTERS = 80
_LARGEST_COUNT = 2**32 - 1

# A model's columns: errors, then durations, each 2^(1/4) times the last, from 0.1 ms to 5 minutes.
_ERRORS = 0
_SHORTEST_SECONDS = 1e-4
_TO_DOUBLE = 4
_DURATIONS = 87
# A question's columns: these two, then one for each answer.
_ABSTAINED = 0
_UNLISTED = 1


class _Counts:
    """Columns of counts, for each step of every span."""

    def __init__(self) -> None:
        self._steps: dict[Span, dict[int, array[int]]] = {span: {} for span in SPANS.values()}

    def add(self, now: float, column: int, count: int) -> None:
        for span, steps in self._steps.items():
            if (row := steps.get(number := int(now // span.step_seconds))) is None:
                for old in steps.keys() - span.until(now):
                    del steps[old]
                row = steps[number] = array("I")
            if column >= len(row):
                row.extend([0] * (column + 1 - len(row)))
            row[column] = min(row[column] + count, _LARGEST_COUNT)

    def rows(self, span: Span, now: float, columns: int) -> list[list[int]]:
        found = (self._steps[span].get(number, ()) for number in span.until(now))
        return [[*row, *[0] * (columns - len(row))] for row in found]


class _Answers(NamedTuple):
    counts: _Counts
    # The column of each answer.
    columns: dict[str, int]

    def column_of(self, answer: str | None) -> int:
        if answer is None:
            return _ABSTAINED
        if (name := answer[:_NAME_CHARACTERS]) in self.columns or len(self.columns) < MOST_ANSWERS:
            return self.columns.setdefault(name, _UNLISTED + 1 + len(self.columns))
        return _UNLISTED


class Activity:
    """The counts since the server started. Times are seconds since 1970."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._models = OrderedDict[str, _Counts]()
        # By model, id and type.
        self._questions = OrderedDict[tuple[str, str, str], _Answers]()

    def add(self, event: DecideEvent) -> None:
        """Count a request. Each state of a batch gets its share of the time."""
        model, tally, seconds, now, _ = event
        if not tally:
            return
        if model not in self._models:
            self._models[model] = _Counts()
        durations = _touched(self._models, model, MOST_MODELS)
        if tally.errors:
            durations.add(now, _ERRORS, tally.errors)
        if tally.decisions:
            durations.add(now, _column_of(seconds / tally.decisions), tally.decisions)
        for (question, kind), answers in tally.answers.items():
            if (key := (model, question[:_NAME_CHARACTERS], kind)) not in self._questions:
                self._questions[key] = _Answers(_Counts(), {})
            own = _touched(self._questions, key, MOST_QUESTIONS)
            for answer, count in answers.items():
                own.counts.add(now, own.column_of(answer), count)

    def report(self, span: Span, now: float, model: str | None = None) -> JsonObject:
        """Return the reply of `/api/activity`, with the model that was asked last first."""
        names = [name for name in reversed(self._models) if model in (None, name)]
        return {
            "since": timestamp(self._started),
            "steps": [timestamp(number * span.step_seconds) for number in span.until(now)],
            "models": [self._of_model(name, span, now) for name in names],
        }

    def _of_model(self, model: str, span: Span, now: float) -> JsonObject:
        rows = self._models[model].rows(span, now, 1 + _DURATIONS)
        whole = list(map(sum, zip(*rows, strict=True)))
        return {
            "model": model,
            "requests": list(map(sum, rows)),
            "errors": [row[_ERRORS] for row in rows],
            "median_durations": [_duration_at(0.5, row) for row in rows],
            "median_duration": _duration_at(0.5, whole),
            "p95_duration": _duration_at(0.95, whole),
            "questions": [
                {"id": key, "type": kind} | _of_question(answers, span, now)
                for (name, key, kind), answers in sorted(self._questions.items())
                if name == model
            ],
        }


def _touched(kept: OrderedDict[Key, Value], key: Key, most: int) -> Value:
    """Return the key's value, which is now the last to be forgotten."""
    kept.move_to_end(key)
    if len(kept) > most:
        kept.popitem(last=False)
    return kept[key]


def _of_question(answers: _Answers, span: Span, now: float) -> JsonObject:
    rows = answers.counts.rows(span, now, _UNLISTED + 1 + len(answers.columns))
    columns = list(zip(*rows, strict=True))
    return {
        "answers": {name: columns[at] for name, at in answers.columns.items() if any(columns[at])},
        "unlisted": columns[_UNLISTED],
        "abstained": columns[_ABSTAINED],
    }


def _column_of(seconds: float) -> int:
    doublings = math.log2(max(seconds / _SHORTEST_SECONDS, 1))
    return 1 + min(round(_TO_DOUBLE * doublings), _DURATIONS - 1)


def _duration_at(share: float, row: Sequence[int]) -> int | None:
    """Return the nanoseconds within which that share of a row's decisions came, to 9%."""
    so_far = list(accumulate(row[1:]))
    if not so_far[-1]:
        return None
    index = next(index for index, count in enumerate(so_far) if count >= share * so_far[-1])
    return round(_SHORTEST_SECONDS * math.exp2(index / _TO_DOUBLE) * 1e9)
