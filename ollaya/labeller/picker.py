"""Picks the rows to label next, and guesses their answers. It keeps no label itself."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import field, frozen

from ollaya.core.levels import option_names
from ollaya.core.questions import Content, Question
from ollaya.datasets.own_columns import CHOSEN, RANDOM, SKIPPED
from ollaya.labeller.learner import Learner, QuestionLabels
from ollaya.labeller.starter import Starter
from ollaya.layouts.taught.landmarks import Floats
from ollaya.teaching.features import Features

_RANDOM_EVERY = 5


@frozen(kw_only=True)
class RowToLabel:
    """A row to label, picked for its uncertainty, or at random to measure accuracy."""

    # `Labelling.row` finds it by this, in a later run too.
    id: str
    state: Content
    photo: Path | None
    # For each question that it has no label for: the labels, the likeliest first. There are none
    # while nothing is known of that question.
    guesses: dict[str, list[str]]
    _index: int = field(repr=False)
    _pick: str = field(repr=False)


class Standing(NamedTuple):
    """How far labelling has come. Texts go by their indexes."""

    questions: Mapping[str, Question]
    # In the order of the questions.
    labels: Sequence[QuestionLabels]
    # The texts that have been offered, each with how it was picked, or `SKIPPED`.
    picks: Mapping[int, str]

    def answered(self) -> dict[int, set[str]]:
        """Return the ids of the questions that each labelled text has a label for."""
        found: dict[int, set[str]] = {}
        for question in self.labels:
            for label in question.labels:
                found.setdefault(label.text, set()).add(question.id)
        return found


class Picker:
    """Hands out a pool's rows."""

    def __init__(self, features: Features, starter: Starter | None) -> None:
        self.texts = features.texts
        self.learner = Learner(features, starter)
        self.indexes = {text.key: index for index, text in enumerate(self.texts)}

    def next(
        self, standing: Standing, count: int, elsewhere: Collection[int] = ()
    ) -> list[RowToLabel]:
        """Return offered rows that lack a label, then new ones, but none that is `elsewhere`."""
        known = standing.answered()
        unfinished = [
            (index, pick)
            for index, pick in standing.picks.items()
            if pick != SKIPPED
            and index not in elsewhere
            and len(known.get(index, ())) < len(standing.questions)
        ][:count]
        spread = self._spread(standing)
        taken = {*standing.picks, *elsewhere}
        new = self._new_picks(taken, spread, count - len(unfinished))
        return self._rows(standing, [*unfinished, *new], spread)

    def new_rows(self, standing: Standing, count: int) -> list[RowToLabel]:
        spread = self._spread(standing)
        return self._rows(standing, self._new_picks(standing.picks, spread, count), spread)

    def row(self, standing: Standing, index: int, pick: str) -> RowToLabel:
        return self._rows(standing, [(index, pick)], self._spread(standing))[0]

    def _spread(self, standing: Standing) -> dict[str, Floats]:
        """Return every text's probabilities, by question id."""
        return {each.id: self.learner.probabilities(each) for each in standing.labels}

    def _new_picks(
        self, taken: Collection[int], spread: dict[str, Floats], count: int
    ) -> list[tuple[int, str]]:
        """Return texts that are not taken, with their picks. Every fifth is a random one."""
        free = [i for i, text in enumerate(self.texts) if i not in taken and not text.name_of]
        places = range(len(taken) + 1, len(taken) + 1 + min(count, len(free)))
        picks = [CHOSEN if place % _RANDOM_EVERY else RANDOM for place in places]
        # The pool is in a random order.
        random = free[: picks.count(RANDOM)]
        chosen = self.learner.most_uncertain(spread, [*taken, *random], picks.count(CHOSEN))
        waiting = {RANDOM: iter(random), CHOSEN: iter(chosen)}
        return [(next(waiting[pick]), pick) for pick in picks]

    def _rows(
        self, standing: Standing, picks: list[tuple[int, str]], spread: dict[str, Floats]
    ) -> list[RowToLabel]:
        """Return these texts, with guesses for the questions that they have no label for."""
        known = standing.answered()
        indexes = [index for index, _ in picks]
        ranked: dict[int, dict[str, list[str]]] = {index: {} for index in indexes}
        for question in standing.labels:
            names = option_names(standing.questions[question.id])
            guesses = self.learner.guesses(question, spread[question.id], indexes)
            for index, scores in zip(indexes, guesses, strict=True):
                if question.id not in known.get(index, ()):
                    order = (-scores).argsort() if scores.max() > scores.min() + 1e-4 else ()
                    ranked[index][question.id] = [names[option] for option in order]
        examples = [self.texts[index].rows[0] for index in indexes]
        return [
            RowToLabel(
                id=f"{pick}-{example.key}",
                state=example.state,
                photo=example.photo,
                guesses=ranked[index],
                index=index,
                pick=pick,
            )
            for (index, pick), example in zip(picks, examples, strict=True)
        ]
