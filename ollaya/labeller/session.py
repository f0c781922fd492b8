"""One run of labelling: hands out rows, and keeps their answers."""

from collections.abc import Callable
from typing import NamedTuple

from ollaya.core.levels import option_names
from ollaya.core.questions import Question
from ollaya.datasets import labels, own_columns
from ollaya.datasets.new_labels import with_labels
from ollaya.datasets.own_columns import CHOSEN, RANDOM, SKIPPED
from ollaya.datasets.stored_labels import question_named
from ollaya.labeller.learner import Estimate, GivenLabel, QuestionLabels
from ollaya.labeller.opening import SessionInputs
from ollaya.labeller.picker import Picker, RowToLabel, Standing
from ollaya.util.advice import Interface, worded
from ollaya.util.errors import InvalidInput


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
        self._picker = Picker(opened.features, opened.starter)
        # What the user should know of how the files were read.
        self.notes = [worded(note, Interface.PYTHON) for note in opened.notes]
        self._entries: list[_Entry] = []
        # For each added label: how many entries there were then, and the question before it.
        self._additions: list[tuple[int, Question]] = []
        self._indexes = self._picker.indexes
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
        return len(self._standing().answered())

    def row(self, row_id: str) -> RowToLabel:
        """Return the row that has this `id`."""
        pick, _, key = row_id.rpartition("-")
        if not key or key not in self._indexes or pick not in (CHOSEN, RANDOM, ""):
            raise InvalidInput("there is no such row; take the next ones again")
        return self._picker.row(self._standing(), self._indexes[key], pick)

    def next(self, count: int = 10) -> list[RowToLabel]:
        """Return rows to label: first any that the file has with empty cells, then new ones."""
        return self._picker.next(self._standing(), count)

    def write_next(self, count: int) -> int:
        """Add new rows to the file with empty cells for their labels, and return how many."""
        rows = self._picker.new_rows(self._standing(), count)
        self._write(*(_Entry(row._index, row._pick, guesses=row.guesses) for row in rows))
        return len(rows)

    def answer(self, row: RowToLabel, question: str, label: object) -> None:
        """Give a row its label for one question, as it would be written in a file."""
        asked = question_named(self._questions, question)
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
        asked = question_named(self._questions, question)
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
        questions = self._standing().labels
        return lambda: {each.id: self._picker.learner.estimate(each) for each in questions}

    def _standing(self) -> Standing:
        entries = [*self._earlier, *self._entries]
        given = []
        for key, question in self._questions.items():
            latest = {
                entry.text: GivenLabel(entry.text, entry.option, entry.pick != CHOSEN)
                for entry in entries
                if entry.question == key
            }
            given.append(QuestionLabels(key, len(question.options), list(latest.values())))
        return Standing(self._questions, given, {entry.text: entry.pick for entry in entries})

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
