"""What the labels so far say of the whole pool: guesses, the rows to ask about, and estimates."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ollaya.evaluation import metrics
from ollaya.layouts.taught.landmarks import Floats, as_stored, similarities
from ollaya.layouts.taught.spelling import NgramIndex
from ollaya.teaching.features import Features
from ollaya.teaching.fitting import label_spreading
from ollaya.teaching.fitting.kernel import sharpness_of
from ollaya.teaching.fitting.link import FOLDS
from ollaya.teaching.fitting.question import FEWEST_ROWS

_NEIGHBOURHOOD = 8
# Labels have stopped helping once the latest of them change under this share of the guesses.
_LATEST_LABELS = 50
_SETTLED_SHARE = 0.02


class GivenLabel(NamedTuple):
    """One answer about one text."""

    text: int
    option: int
    # False if the text was chosen for being hard.
    is_random_sample: bool


class QuestionLabels(NamedTuple):
    """One question's labels so far."""

    id: str
    options: int
    # In the order in which they were given.
    labels: Sequence[GivenLabel]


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
    """An active learner: it predicts by label spreading, and picks the uncertain rows."""

    def __init__(self, features: Features) -> None:
        texts = features.texts
        vectors = features.embeddings
        self._texts = texts
        self._vectors = as_stored(vectors)
        self._spellings = NgramIndex.of([text.grams for text in texts])
        self._sharpness = sharpness_of(self._vectors)
        self._graph = label_spreading.neighbour_graph(vectors)
        self._around = np.column_stack(
            [np.arange(len(texts)), self._graph.neighbours[:, :_NEIGHBOURHOOD]]
        )
        self._names = {index: text.name_of for index, text in enumerate(texts) if text.name_of}
        # Each known text's similarity to every text.
        self._columns: dict[int, Floats] = {}

    def probabilities(self, question: QuestionLabels) -> Floats:
        """Return [texts, options]."""
        one_of = np.eye(question.options)
        options = {
            i: names[question.id] for i, names in self._names.items() if question.id in names
        }
        options |= {label.text: label.option for label in question.labels}
        columns = np.array([self._column(index) for index in options], np.float32)
        seeds = label_spreading.Seeds(
            np.array(list(options), np.intp),
            one_of[list(options.values())],
            columns.reshape(len(options), len(self._texts)).T,
        )
        ordinary = one_of[[label.option for label in question.labels if label.is_random_sample]]
        return label_spreading.spread(seeds, self._graph, label_spreading.class_prior(ordinary))

    def most_uncertain(
        self, guesses: Mapping[str, Floats], taken: Collection[int], count: int
    ) -> list[int]:
        """Return the texts whose neighbourhoods are most uncertain, each neighbourhood once."""
        uncertainty = np.zeros(len(self._texts))
        is_free = np.ones(len(self._texts), np.bool_)
        for shares in guesses.values():
            second, first = np.partition(shares, -2, axis=1)[:, -2:].T
            uncertainty += 1 - (first - second)
        is_free[[*taken, *self._names]] = False
        uncertainty *= is_free
        chosen: list[int] = []
        while len(chosen) < count and is_free.any():
            best = int(np.where(is_free, uncertainty[self._around].sum(axis=1), -1).argmax())
            is_free[best] = False
            uncertainty[self._around[best]] = 0
            chosen.append(best)
        return chosen

    def estimate(self, question: QuestionLabels) -> Estimate:
        labels = question.labels
        ordinary = [label for label in labels if label.is_random_sample]
        accuracy = None
        interval = None
        has_settled = False
        if len(ordinary) >= FEWEST_ROWS:
            right = sum(
                self._right_without(question, ordinary[fold::FOLDS]) for fold in range(FOLDS)
            )
            accuracy = right / len(ordinary)
            interval = metrics.wilson_interval(accuracy, len(ordinary))
        if len(labels) >= 2 * _LATEST_LABELS:
            earlier = question._replace(labels=labels[:-_LATEST_LABELS])
            before, now = (self.probabilities(each).argmax(axis=1) for each in (earlier, question))
            has_settled = bool(np.mean(before != now) < _SETTLED_SHARE)
        return Estimate(
            labels=len(labels),
            random_rows=len(ordinary),
            accuracy=accuracy,
            interval=interval,
            has_settled=has_settled,
        )

    def _right_without(self, question: QuestionLabels, held_out: Sequence[GivenLabel]) -> int:
        hidden = {label.text for label in held_out}
        others = [label for label in question.labels if label.text not in hidden]
        guesses = self.probabilities(question._replace(labels=others)).argmax(axis=1)
        return sum(int(guesses[label.text] == label.option) for label in held_out)

    def _column(self, index: int) -> Floats:
        if index not in self._columns:
            cosines = self._vectors @ self._vectors[index]
            (spelling,) = self._spellings.likeness([self._texts[index].grams])
            self._columns[index] = similarities(cosines, spelling, self._sharpness)
        return self._columns[index]
