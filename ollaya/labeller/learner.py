"""What the labels so far say of the whole pool: guesses, the rows to ask about, and estimates."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ollaya.evaluation import metrics
from ollaya.layouts.taught.landmarks import Floats, as_stored, similarities
from ollaya.layouts.taught.spelling import Spellings
from ollaya.teaching.fitting import label_spreading as spreading
from ollaya.teaching.fitting.kernel import sharpness_of
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.fitting.ridge import FOLDS
from ollaya.teaching.texts import Text

_NEIGHBOURHOOD = 8
# Labels have stopped helping once the latest of them change under this share of the guesses.
_LATEST_LABELS, _SETTLED_SHARE = 50, 0.02


class Label(NamedTuple):
    """One answer about one text."""

    text: int
    option: int
    # False if the text was chosen for being hard.
    is_ordinary: bool


class Evidence(NamedTuple):
    """All that is known of one question."""

    id: str
    options: int
    # In the order in which they were given.
    labels: Sequence[Label]


@frozen(kw_only=True)
class Estimate:
    """How well a model taught on the labels so far would answer one question."""

    labels: int
    # How many of those rows were not chosen for being hard. The accuracy is theirs, held out.
    random_rows: int
    # None until there are ten. The interval is at 95%.
    accuracy: float | None
    interval: tuple[float, float] | None
    # Whether the latest labels have hardly changed its answers.
    has_settled: bool


class Learner:
    """The pool's texts, with their graph."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self._texts, vectors = texts, np.array([text.embedding for text in texts])
        self._vectors = as_stored(vectors)
        self._spellings = Spellings.of([text.grams for text in texts])
        self._sharpness, self._graph = sharpness_of(self._vectors), spreading.graph_of(vectors)
        self._around = np.column_stack(
            [np.arange(len(texts)), self._graph.neighbours[:, :_NEIGHBOURHOOD]]
        )
        self._names = {index: text.names for index, text in enumerate(texts) if text.names}
        # Each known text's similarity to every text.
        self._columns: dict[int, Floats] = {}

    def probabilities(self, evidence: Evidence) -> Floats:
        """Return [texts, options]."""
        one_of = np.eye(evidence.options)
        options = {
            i: names[evidence.id] for i, names in self._names.items() if evidence.id in names
        }
        options |= {label.text: label.option for label in evidence.labels}
        columns = np.array([self._column(index) for index in options], np.float32)
        known = spreading.Known(
            np.array(list(options), np.intp),
            one_of[list(options.values())],
            columns.reshape(len(options), len(self._texts)).T,
        )
        ordinary = one_of[[label.option for label in evidence.labels if label.is_ordinary]]
        return spreading.spread(known, self._graph, spreading.class_shares(ordinary))

    def most_teaching(
        self, guesses: Mapping[str, Floats], taken: Collection[int], count: int
    ) -> list[int]:
        """Return texts one by one, each with the most doubt around it that the others leave."""
        doubt, is_free = np.zeros(len(self._texts)), np.ones(len(self._texts), np.bool_)
        for shares in guesses.values():
            second, first = np.partition(shares, -2, axis=1)[:, -2:].T
            doubt += 1 - (first - second)
        is_free[[*taken, *self._names]] = False
        doubt *= is_free
        chosen: list[int] = []
        while len(chosen) < count and is_free.any():
            best = int(np.where(is_free, doubt[self._around].sum(axis=1), -1).argmax())
            is_free[best], doubt[self._around[best]] = False, 0
            chosen.append(best)
        return chosen

    def estimate(self, evidence: Evidence) -> Estimate:
        labels = evidence.labels
        ordinary = [label for label in labels if label.is_ordinary]
        accuracy, interval, has_settled = None, None, False
        if len(ordinary) >= FEWEST_ROWS:
            right = sum(
                self._right_without(evidence, ordinary[fold::FOLDS]) for fold in range(FOLDS)
            )
            accuracy = right / len(ordinary)
            interval = metrics.wilson_interval(accuracy, len(ordinary))
        if len(labels) >= 2 * _LATEST_LABELS:
            earlier = evidence._replace(labels=labels[:-_LATEST_LABELS])
            before, now = (self.probabilities(each).argmax(axis=1) for each in (earlier, evidence))
            has_settled = bool(np.mean(before != now) < _SETTLED_SHARE)
        return Estimate(
            labels=len(labels),
            random_rows=len(ordinary),
            accuracy=accuracy,
            interval=interval,
            has_settled=has_settled,
        )

    def _right_without(self, evidence: Evidence, held_out: Sequence[Label]) -> int:
        hidden = {label.text for label in held_out}
        others = [label for label in evidence.labels if label.text not in hidden]
        guesses = self.probabilities(evidence._replace(labels=others)).argmax(axis=1)
        return sum(int(guesses[label.text] == label.option) for label in held_out)

    def _column(self, index: int) -> Floats:
        if index not in self._columns:
            cosines = self._vectors @ self._vectors[index]
            (spelling,) = self._spellings.likeness([self._texts[index].grams])
            self._columns[index] = similarities(cosines, spelling, self._sharpness)
        return self._columns[index]
