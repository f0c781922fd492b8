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


class Moment(NamedTuple):
    """A point in the server's life."""

    # Since 1970.
    seconds: float
    # How many requests had ended before it.
    requests: int


class Span(NamedTuple):
    """A stretch that ends now, in equal steps of so many seconds, or of so many requests."""

    step: int
    steps: int
    is_by_request: bool = False

    def number(self, now: Moment) -> int:
        return int((now.requests if self.is_by_request else now.seconds) // self.step)

    def until(self, now: Moment) -> range:
        """Return the numbers of its steps."""
        return range(self.number(now) - self.steps + 1, self.number(now) + 1)


SPANS = {"hour": Span(60, 60), "day": Span(3600, 24), "month": Span(86_400, 30)}
# A burst of requests may take less than a second, so these go by their order.
_LATEST = Span(10, 40, is_by_request=True)
# The finest first.
_ALL_SPANS = (_LATEST, Span(10, 40), *SPANS.values())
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
        self._steps: dict[Span, dict[int, array[int]]] = {span: {} for span in _ALL_SPANS}

    def add(self, now: Moment, column: int, count: int) -> None:
        for span, steps in self._steps.items():
            if (row := steps.get(number := span.number(now))) is None:
                for old in steps.keys() - span.until(now):
                    del steps[old]
                row = steps[number] = array("I")
            if column >= len(row):
                row.extend([0] * (column + 1 - len(row)))
            row[column] = min(row[column] + count, _LARGEST_COUNT)

    def rows(self, span: Span, numbers: range, columns: int) -> list[list[int]]:
        found = (self._steps[span].get(number, ()) for number in numbers)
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
        self._requests = 0
        # When each of the latest steps by request began, by its number.
        self._step_times: dict[int, float] = {}
        self._models = OrderedDict[str, _Counts]()
        # By model, id and type.
        self._questions = OrderedDict[tuple[str, str, str], _Answers]()

    def add(self, event: DecideEvent) -> None:
        """Count a request. Each state of a batch gets its share of the time."""
        model, tally, seconds, ended_at, _ = event
        if not tally:
            return
        now = Moment(ended_at, self._requests)
        self._requests += 1
        self._step_times.setdefault(_LATEST.number(now), ended_at)
        self._step_times.pop(_LATEST.number(now) - _LATEST.steps, None)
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

    def report(
        self, span: Span, seconds: float, model: str | None = None, *, fits: bool = False
    ) -> JsonObject:
        """Return the reply of `/api/activity`, with the model that was asked last first.

        With `fits`, its steps are the finest that hold all of the span's requests, and only those.
        """
        names = [name for name in reversed(self._models) if model in (None, name)]
        now = Moment(seconds, max(0, self._requests - 1))
        numbers = span.until(now)
        if fits and (total := sum(self._totals(names, span, now))):
            span = next(s for s in _ALL_SPANS if sum(self._totals(names, s, now)) == total)
            used = [
                n
                for n, sent in zip(span.until(now), self._totals(names, span, now), strict=True)
                if sent
            ]
            numbers = range(used[0], used[-1] + 1)
        times = (self._step_times[n] if span.is_by_request else n * span.step for n in numbers)
        return {
            "since": timestamp(self._started),
            "steps": list(map(timestamp, times)),
            "step_seconds": None if span.is_by_request else span.step,
            "known_models": list(reversed(self._models)),
            "models": [self._of_model(name, span, numbers) for name in names],
        }

    def _totals(self, names: Sequence[str], span: Span, now: Moment) -> list[int]:
        """Return these models' requests in each step."""
        by_model = (self._models[name].rows(span, span.until(now), 0) for name in names)
        return [sum(map(sum, rows)) for rows in zip(*by_model, strict=True)]

    def _of_model(self, model: str, span: Span, numbers: range) -> JsonObject:
        rows = self._models[model].rows(span, numbers, 1 + _DURATIONS)
        whole = list(map(sum, zip(*rows, strict=True)))
        return {
            "model": model,
            "requests": list(map(sum, rows)),
            "errors": [row[_ERRORS] for row in rows],
            "median_durations": [_duration_at(0.5, row) for row in rows],
            "median_duration": _duration_at(0.5, whole),
            "p95_duration": _duration_at(0.95, whole),
            "questions": [
                {"id": key, "type": kind} | _of_question(answers, span, numbers)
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


def _of_question(answers: _Answers, span: Span, numbers: range) -> JsonObject:
    rows = answers.counts.rows(span, numbers, _UNLISTED + 1 + len(answers.columns))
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
