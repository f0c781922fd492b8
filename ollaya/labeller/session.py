"""One run of labelling: hands out rows, and keeps their answers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from attrs import field, frozen

from ollaya.core.questions import Content, Question
from ollaya.datasets import labels, own_columns
from ollaya.datasets.new_labels import with_labels
from ollaya.datasets.own_columns import CHOSEN, RANDOM, SKIPPED
from ollaya.evaluation.outcomes import option_names
from ollaya.labeller.learner import Estimate, GivenLabel, Learner, QuestionLabels
from ollaya.labeller.opening import SessionInputs
from ollaya.layouts.taught.landmarks import Floats
from ollaya.util.advice import Interface, worded
from ollaya.util.errors import InvalidInput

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


class _Entry(NamedTuple):
    """One thing that this run has written of a row."""

    text: int
    pick: str
    # None for a row that is skipped, or left to be filled in.
    question: str | None = None
    option: int = 0
    guesses: dict[str, list[str]] | None = None


class Labelling:
    """The loop of `ollaya label`. Each answer is in the file of labels when its call returns."""

    def __init__(self, opened: SessionInputs) -> None:
        self._file = opened.file
        self._texts = opened.features.texts
        self._cells = opened.cells
        self._questions = {question.id: question for question in opened.questions}
        self._learner = Learner(opened.features, opened.starter)
        # What the user should know of how the files were read.
        self.notes = [worded(note, Interface.PYTHON) for note in opened.notes]
        self._entries: list[_Entry] = []
        # For each added label: how many entries there were then, and the question before it.
        self._additions: list[tuple[int, Question]] = []
        self._indexes = {text.key: index for index, text in enumerate(self._texts)}
        self._earlier: list[_Entry] = []
        for example, pick in opened.written:
            if (index := self._indexes.get(example.key)) is not None:
                self._earlier.append(_Entry(index, pick))
                self._earlier += (_Entry(index, pick, *label) for label in example.labels.items())

    @property
    def questions(self) -> dict[str, Question]:
        """The questions by id, with any labels that were added."""
        return dict(self._questions)

    @property
    def labelled_rows(self) -> int:
        """How many different rows have a label."""
        return len(self._labels_by_text())

    def row(self, row_id: str) -> RowToLabel:
        """Return the row that has this `id`."""
        pick, _, key = row_id.rpartition("-")
        if not key or key not in self._indexes or pick not in (CHOSEN, RANDOM, ""):
            raise InvalidInput("there is no such row; take the next ones again")
        index = self._indexes[key]
        return self._rows([(index, pick)], self._spread())[0]

    def next(self, count: int = 10) -> list[RowToLabel]:
        """Return rows to label: first any that the file has with empty cells, then new ones."""
        spread = self._spread()
        known = self._labels_by_text()
        picks = {entry.text: entry.pick for entry in [*self._earlier, *self._entries]}
        unfinished = [
            (index, pick)
            for index, pick in picks.items()
            if pick != SKIPPED and len(known.get(index, ())) < len(self._questions)
        ][:count]
        return self._rows([*unfinished, *self._new_rows(spread, count - len(unfinished))], spread)

    def write_next(self, count: int) -> int:
        """Add new rows to the file with empty cells for their labels, and return how many."""
        spread = self._spread()
        rows = self._rows(self._new_rows(spread, count), spread)
        self._write(*(_Entry(row._index, row._pick, guesses=row.guesses) for row in rows))
        return len(rows)

    def answer(self, row: RowToLabel, question: str, label: object) -> None:
        """Give a row its label for one question, as it would be written in a file."""
        asked = self._question(question)
        written = labels.written(label)
        option = labels.read_column(asked, [written], prefers_names=True)[written]
        if option < 0:
            raise InvalidInput(labels.not_an_option(asked, written))
        self._write(_Entry(row._index, row._pick, question, option))

    def skip(self, row: RowToLabel) -> None:
        """Never offer this row again."""
        self._write(_Entry(row._index, SKIPPED))

    def undo(self) -> bool:
        """Take back this run's last answer or skip, and return whether there was one.

        A label that was added for that answer goes with it.
        """
        if not self._entries:
            return False
        self._save(self._entries[:-1])
        while self._additions and self._additions[-1][0] >= len(self._entries):
            _, before = self._additions.pop()
            self._questions[before.id] = before
        return True

    def add_label(self, question: str, label: str) -> None:
        """Give a choice one more label. It lasts for as long as a row has it."""
        asked = self._question(question)
        written = labels.written(label)
        meanings = labels.read_column(asked, [written], prefers_names=True, may_add_labels=True)
        option = meanings[written]
        if asked.type != "choice" or option == labels.NO_LABEL:
            raise InvalidInput("only a choice can get a new label, and it must be a word or more")
        if option == labels.NOT_AN_OPTION:
            self._additions.append((len(self._entries), asked))
            self._questions[question] = with_labels(asked, [written])

    def estimates(self) -> dict[str, Estimate]:
        """Return how good a model would be now, by question id."""
        return self.estimating()()

    def estimating(self) -> Callable[[], dict[str, Estimate]]:
        """Return a function, for any thread, that computes `estimates` for the present labels."""
        questions = list(self._question_labels())
        return lambda: {each.id: self._learner.estimate(each) for each in questions}

    def _question(self, key: str) -> Question:
        if key not in self._questions:
            raise InvalidInput(f"the questions are {', '.join(self._questions)}")
        return self._questions[key]

    def _question_labels(self) -> Iterator[QuestionLabels]:
        for key, question in self._questions.items():
            latest = {
                entry.text: GivenLabel(entry.text, entry.option, entry.pick != CHOSEN)
                for entry in [*self._earlier, *self._entries]
                if entry.question == key
            }
            yield QuestionLabels(key, len(question.options), list(latest.values()))

    def _spread(self) -> dict[str, Floats]:
        """Return every text's probabilities, by question id."""
        return {each.id: self._learner.probabilities(each) for each in self._question_labels()}

    def _labels_by_text(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {}
        for entry in *self._earlier, *self._entries:
            if entry.question:
                found.setdefault(entry.text, set()).add(entry.question)
        return found

    def _new_rows(self, spread: dict[str, Floats], count: int) -> list[tuple[int, str]]:
        """Return texts that are not in the file, with their picks. Every fifth is a random one."""
        taken = {entry.text for entry in [*self._earlier, *self._entries]}
        free = [i for i, text in enumerate(self._texts) if i not in taken and not text.name_of]
        places = range(len(taken) + 1, len(taken) + 1 + min(count, len(free)))
        picks = [CHOSEN if place % _RANDOM_EVERY else RANDOM for place in places]
        # The pool is in a random order.
        random = free[: picks.count(RANDOM)]
        chosen = self._learner.most_uncertain(spread, [*taken, *random], picks.count(CHOSEN))
        waiting = {RANDOM: iter(random), CHOSEN: iter(chosen)}
        return [(next(waiting[pick]), pick) for pick in picks]

    def _rows(self, picks: list[tuple[int, str]], spread: dict[str, Floats]) -> list[RowToLabel]:
        """Return these texts, with guesses for the questions that they have no label for."""
        known = self._labels_by_text()
        indexes = [index for index, _ in picks]
        ranked: dict[int, dict[str, list[str]]] = {index: {} for index in indexes}
        for question in self._question_labels():
            names = option_names(self._questions[question.id])
            guesses = self._learner.guesses(question, spread[question.id], indexes)
            for index, scores in zip(indexes, guesses, strict=True):
                if question.id not in known.get(index, ()):
                    order = (-scores).argsort() if scores.max() > scores.min() + 1e-4 else ()
                    ranked[index][question.id] = [names[option] for option in order]
        examples = [self._texts[index].rows[0] for index in indexes]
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

    def _write(self, *entries: _Entry) -> None:
        self._save([*self._entries, *entries])

    def _save(self, entries: list[_Entry]) -> None:
        rows: dict[tuple[int, bool], dict[str, str]] = {}
        for entry in entries:
            # A skip gets a line of its own, so that the row's answers keep the way it was picked.
            line = entry.text, entry.pick == SKIPPED
            row = rows.setdefault(line, dict(self._cells[self._texts[entry.text].key]))
            row[own_columns.PICK] = entry.pick
            if entry.question:
                row[entry.question] = option_names(self._questions[entry.question])[entry.option]
            for key, names in (entry.guesses or {}).items():
                row[own_columns.guess_column(key)] = names[0] if names else ""
        self._file.save(list(rows.values()))
        self._entries = entries
