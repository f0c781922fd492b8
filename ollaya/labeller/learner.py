"""What the labels so far say of the whole pool: guesses, the rows to ask about, and estimates."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ollaya.evaluation import metrics
from ollaya.labeller.starter import Starter
from ollaya.layouts.taught.landmarks import Floats, as_stored, similarities
from ollaya.layouts.taught.spelling import NgramIndex
from ollaya.layouts.taught.stack import StackInputs
from ollaya.teaching.choosing.comparison import is_worthwhile
from ollaya.teaching.features import Features
from ollaya.teaching.fitting import label_spreading
from ollaya.teaching.fitting.candidate import right_of
from ollaya.teaching.fitting.kernel import sharpness_of
from ollaya.teaching.fitting.link import FOLDS
from ollaya.teaching.fitting.question import FEWEST_ROWS

_NEIGHBOURHOOD = 8
# The starter's guesses are corrected by this many of the latest labels, which bounds a row's wait.
_LABELS_FOR_A_GUESS = 300
# Labels have stopped helping once the latest of them change under this share of the guesses.
_LATEST_LABELS = 50
_SETTLED_SHARE = 0.02
# Spreading is not calibrated, and can be far too sure.
_LEAST_SPREAD_SHARE = 0.02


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
    """An active learner: it spreads the labels over the pool, and picks the uncertain rows.

    With a starter, its guesses and estimates are those of the stack that `teach` would fit.
    """

    def __init__(self, features: Features, starter: Starter | None) -> None:
        self._starter = starter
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

    def guesses(self, question: QuestionLabels, spread: Floats, indexes: Sequence[int]) -> Floats:
        """Return these texts' scores for each option. `spread` is what `probabilities` gave."""
        if not (self._starter and indexes):
            return spread[list(indexes)]
        labels = question.labels[-_LABELS_FOR_A_GUESS:]
        known = [label.text for label in labels]
        targets = np.eye(question.options)[[label.option for label in labels]]
        given, new = (self._inputs(question, own, known) for own in (known, list(indexes)))
        return self._starter.logits(question.id, given, targets, new)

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

    def estimate(self, question: QuestionLabels, held_out: Floats | None = None) -> Estimate:
        """Return how good a model would be. `held_out` spares computing that again."""
        labels = question.labels
        ordinary = [label for label in labels if label.is_random_sample]
        accuracy = None
        interval = None
        has_settled = False
        if len(ordinary) >= FEWEST_ROWS:
            found = self.held_out(question) if held_out is None else held_out
            answers = zip(labels, found.argmax(axis=1).tolist(), strict=True)
            right = sum(own.option == answer for own, answer in answers if own.is_random_sample)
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

    def held_out(self, question: QuestionLabels) -> Floats:
        """Return each labelled text's probabilities, from a fit without it."""
        labels = question.labels
        known = [label.text for label in labels]
        targets = np.eye(question.options)[[label.option for label in labels]]
        is_ordinary = np.array([label.is_random_sample for label in labels])
        folds = np.empty(len(labels), np.intp)
        folds[np.argsort(~is_ordinary, kind="stable")] = np.arange(len(labels)) % FOLDS
        spread = np.empty(targets.shape)
        for fold in range(FOLDS):
            others = [label for label, own in zip(labels, folds, strict=True) if own != fold]
            found = self.probabilities(question._replace(labels=others))
            spread[folds == fold] = found[known][folds == fold]
        if not self._starter:
            return spread
        given = self._inputs(question, known, known)
        given = given._replace(encoder_logits=np.log(spread + _LEAST_SPREAD_SHARE))
        stacked = self._starter.held_out(question.id, given, targets, folds)
        gains = (right_of(stacked, targets) - right_of(spread, targets))[is_ordinary]
        return stacked if is_worthwhile(gains, favoured=True) else spread

    def _inputs(
        self, question: QuestionLabels, indexes: list[int], known: list[int]
    ) -> StackInputs:
        """Return the starter's readings of some texts, and their similarities to known ones."""
        assert self._starter
        texts = [self._texts[index] for index in indexes]
        columns = np.array([self._column(index)[indexes] for index in known], np.float32)
        kernel = columns.reshape(len(known), len(indexes)).T
        return self._starter.read(question.id, question.options, texts)._replace(kernel=kernel)

    def _column(self, index: int) -> Floats:
        if index not in self._columns:
            cosines = self._vectors @ self._vectors[index]
            (spelling,) = self._spellings.likeness([self._texts[index].grams])
            self._columns[index] = similarities(cosines, spelling, self._sharpness)
        return self._columns[index]
