"""Labelled rows: which columns are the text, which the labels, and what each label means."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

from attrs import evolve

from ollaya.core.questions import Content, Question, Questions, as_text
from ollaya.datasets import labels, own_columns, review_marks, rows, tags
from ollaya.datasets.examples import Example
from ollaya.datasets.label_columns import MULTI, LabelColumn
from ollaya.datasets.selection import Selection
from ollaya.tables import photos
from ollaya.tables.folders import FolderTable
from ollaya.tables.names import fold
from ollaya.tables.reading import Table, holds_files
from ollaya.util.advice import Message
from ollaya.util.errors import InvalidInput, InvalidRequest
from ollaya.util.imagefiles import open_images
from ollaya.util.phrases import count_of
from ollaya.util.validation import validate

_FOLDER_LABEL = "label"


class _Labelled(NamedTuple):
    id: rows.RowId
    where: str
    state: Content
    own_questions: Questions | None
    # As written, by question id.
    labels: dict[str, str]
    folder: Path
    photo: Path | None = None
    is_chosen: bool = False


class Dataset:
    """Labelled rows, and the questions that they answer."""

    def __init__(self, source: Iterable[rows.SourceRow], selection: Selection) -> None:
        # What the user should know of how the rows were read.
        self.notes: list[Message] = []
        source = self._accepted(source, selection)
        if any(column.type == MULTI for column in selection.labels):
            known = selection.questions or ()
            source, columns = tags.expand(source, selection.labels, known, self.notes)
            selection = evolve(selection, labels=columns)
        self._selection = selection
        # The columns of labels that hold a model's answers.
        self.answer_columns: set[str] = set()
        # Whether `ollaya label` wrote the rows.
        self.is_from_labelling = False
        # The columns of a table that the states were made of.
        self.text_columns: list[str] = []
        self._given = selection.questions_by_column()
        self._rows = self._with_photos(self._read(source))
        inferred = (
            question or column.question([row.labels.get(column.name, "") for row in self._shared])
            for column, question in self._given.items()
        )
        self.questions = Questions(tuple(inferred) if self._shared else ())

    @property
    def warnings(self) -> list[str]:
        return [
            f"{column} looks like the output of `ollaya run`; unless a person has checked it, it "
            "holds guesses and no labels, and the figures are only agreement with them"
            for column in sorted(self.answer_columns)
        ]

    @classmethod
    def of(
        cls, sources: Sequence[rows.RowSource], selection: Selection, encoding: str | None = None
    ) -> Self:
        """Read tables, rows in memory, or folders that have a folder of files for each label."""
        paths = [source.path for source in sources if isinstance(source, rows.RowFile)]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InvalidInput("the same file is named twice")
        folders = {path: FolderTable(path) for path in paths if holds_files(path)}
        for folder in folders.values():
            selection = _for_folder(folder, selection)
        needed = [*selection.columns, *(label.name for label in selection.labels)]
        ids = [question.id for question in selection.questions or ()]
        notes: list[Message] = []

        def read(source: rows.RowSource) -> Iterator[rows.SourceRow]:
            if isinstance(source, rows.RowsInMemory):
                return rows.from_memory(source.rows)
            folder = folders.get(source.path)
            if folder and _has_labels(folder):
                return rows.from_folder(folder, selection.labels[0].name, notes)
            table = folder or Table(source.path, [*needed, *ids], encoding, source.label)
            return rows.from_table(table, needed, notes)

        dataset = cls(chain.from_iterable(map(read, sources)), selection)
        dataset.notes[:0] = notes
        return dataset

    def examples(
        self,
        instead: Iterable[Question] = (),
        *,
        needs_labels: bool = True,
        may_add_labels: bool = False,
    ) -> list[Example]:
        """Return the rows with their labels read.

        `instead` replace the questions of their ids. `needs_labels` keeps only labelled ones.
        """
        by_id = {question.id: question for question in instead}
        shared = [by_id.get(question.id, question) for question in self.questions]
        asked = [row.own_questions or shared for row in self._rows]
        meanings = self._meanings(asked, may_add_labels)
        found = []
        blanks = Counter[tuple[str, str]]()
        for row, questions in zip(self._rows, asked, strict=True):
            indexes = {q.id: meanings[id(q)][row.labels[q.id]] for q in questions}
            blanks.update((q, row.labels[q]) for q in indexes if indexes[q] == labels.NO_LABEL)
            kept = [q for q in questions if indexes[q.id] != labels.NO_LABEL or not needs_labels]
            inside = {key: index for key, index in indexes.items() if index >= 0}
            outside = {q: row.labels[q] for q in indexes if indexes[q] == labels.NOT_AN_OPTION}
            if kept:
                own = Questions(tuple(kept))
                found.append(
                    Example(
                        row.id, row.where, row.state, own, inside, outside, row.photo, row.is_chosen
                    )
                )
        if not found:
            ids = ", ".join(question.id for question in shared)
            remedy = f"; name a column after a question: {ids}" if ids else ""
            raise InvalidInput(f"there are no labelled rows{remedy}")
        if needs_labels:
            self._note_blanks(blanks, {q.id for example in found for q in example.questions})
        return found

    @property
    def _shared(self) -> list[_Labelled]:
        return [row for row in self._rows if not row.own_questions]

    def _accepted(
        self, source: Iterable[rows.SourceRow], selection: Selection
    ) -> Iterator[rows.SourceRow]:
        """Yield the rows whose labels were not turned down, and note how many were."""
        names = [column.name for column in selection.labels]
        names += (question.id for question in selection.questions or ())
        rejected = []
        for row in source:
            if record := review_marks.accepted(row.record, names):
                yield row._replace(record=record)
            else:
                rejected.append(row.where)
        if rejected:
            self.notes.append(
                f"left out {count_of(len(rejected), 'row')} whose label was rejected or "
                f"cancelled, such as {rejected[0]}"
            )

    def _read(self, source: Iterable[rows.SourceRow]) -> list[_Labelled]:
        read: list[_Labelled] = []
        empty = []
        for given in source:
            where = given.where
            record = given.record
            try:
                row = self._labelled(given)
            except (InvalidInput, InvalidRequest) as error:
                raise InvalidInput(f"{where}: {error}") from None
            if not row:
                empty.append(where)
                continue
            if (
                not (read or self._selection.columns)
                and record.is_cells
                and isinstance(row.state, dict)
            ):
                self.notes.append(rows.several_columns(row.state))
            read.append(row)
        if not read:
            chosen = " and ".join(self._selection.columns)
            raise InvalidInput(
                f"no row has any text in {chosen}" if chosen else "no row has any text"
            )
        if empty:
            self.notes.append(
                f"skipped {count_of(len(empty), 'row')} with no text, such as {empty[0]}"
            )
        return read

    def _with_photos(self, read: list[_Labelled]) -> list[_Labelled]:
        """Return the rows with their photos' paths, leaving out and counting unreadable photos."""
        has_photos = self._selection.has_photos
        taken = [photos.take_photo(row.state, row.folder) for row in read]
        # A text may end in a file's name, and a table of texts may list their attachments.
        paths = sum(path is not None and (not rest or os.path.isfile(path)) for rest, path in taken)  # noqa: PTH113
        if has_photos is False or (not has_photos and paths <= len(read) / 2):
            return read
        if not any(path for _, path in taken):
            return read
        kept = []
        faults = []
        for row, (state, path) in zip(read, taken, strict=True):
            try:
                if not path:
                    raise InvalidInput("it names no JPEG, PNG or WebP file")
                open_images([photos.encoded(path)])
                kept.append(row._replace(state=state, photo=path))
            except (InvalidInput, InvalidRequest) as error:
                faults.append(f"{row.where}: {str(error).replace('image 1', 'it')}")
        if not kept:
            raise InvalidInput(f"no photo can be read; {faults[0]}")
        if faults:
            self.notes.append(f"skipped {count_of(len(faults), 'photo')}, such as {faults[0]}")
        return kept

    def _labelled(self, row: rows.SourceRow) -> _Labelled | None:
        record = row.record
        selection = self._selection
        if record.problem:
            raise InvalidInput(record.problem)
        own = None if record.is_cells else record.get("questions")
        questions = None if own is None else validate(own, Questions)
        nested = None if record.is_cells else record.get("labels")
        if any(fold(column.name) == "labels" for column in self._given):
            nested = None
        if nested is not None and not isinstance(nested, Mapping):
            raise InvalidInput("its labels must be an object, by question id")
        if questions and nested and (unknown := nested.keys() - {q.id for q in questions}):
            raise InvalidInput(
                f"it has a label for {min(unknown)!r}, which is not one of its questions"
            )
        if questions and selection.labels:
            named = {fold(column.name) for column in selection.labels}
            questions = Questions(tuple(q for q in questions if fold(q.id) in named))
        # The id of the question that each column answers.
        ids = {q.id: q.id for q in questions or ()} or {
            column.name: (question.id if question else column.name)
            for column, question in self._given.items()
        }
        if not ids:
            raise InvalidInput(
                "nothing says what it answers; name a column of labels with --label, "
                "or give --questions or --preset"
            )
        columns = selection.columns
        if not (columns or record.is_cells) and "state" in record.values:
            columns = ["state"]
        others = [*ids, *(q.id for q in selection.questions or ()), "labels", "questions"]
        others += own_columns.of_labelling(ids.values())
        self.answer_columns.update(each for each in ids if own_columns.holds_answers(record, each))
        state = record.state(columns, without=others)
        # R writes a missing text as it writes a missing label.
        if state is None or state == "NA":
            return None
        cells = record if nested is None else nested
        written = {key: labels.written(cells.get(column)) for column, key in ids.items()}
        self.is_from_labelling |= record.has(own_columns.PICK)
        if record.is_cells and not self.text_columns:
            self.text_columns = list(record.fields(columns, others))
        is_chosen = own_columns.pick_of(record) == own_columns.CHOSEN
        return _Labelled(
            row.id, row.where, state, questions or None, written, row.folder, is_chosen=is_chosen
        )

    def _meanings(
        self, asked: Sequence[Sequence[Question]], may_add_labels: bool
    ) -> dict[int, dict[str, int]]:
        """Return the option that each written label means.

        For each question, by its `id()`. Those of one id and options are read as one column.
        """
        columns: dict[str, tuple[Question, dict[str, int]]] = {}
        meanings: dict[int, dict[str, int]] = {}
        for row, questions in zip(self._rows, asked, strict=True):
            for question in questions:
                if id(question) not in meanings:
                    key = as_text([question.id, question.type, question.options])
                    meanings[id(question)] = columns.setdefault(key, (question, {}))[1]
                meanings[id(question)][row.labels[question.id]] = labels.NO_LABEL
        prefers_names = bool(self._selection.labels) or self.is_from_labelling
        for question, column in columns.values():
            column.update(
                labels.read_column(
                    question,
                    list(column),
                    prefers_names=prefers_names,
                    may_add_labels=may_add_labels or self.is_from_labelling,
                )
            )
        return meanings

    def _note_blanks(self, blanks: Counter[tuple[str, str]], asked: set[str]) -> None:
        notes = [
            f"{question} is {label or 'empty'} in {count_of(count, 'row')}, read as no label"
            for (question, label), count in blanks.items()
            if question in asked
        ]
        if skipped := [question.id for question in self.questions if question.id not in asked]:
            notes.append(f"left out, as no row has a label for them: {', '.join(skipped)}")
        self.notes += [note for note in notes if note not in self.notes]


def _has_labels(folder: FolderTable) -> bool:
    return not folder.holds_mails or any(entry.label for entry in folder.entries)


def _for_folder(folder: FolderTable, selection: Selection) -> Selection:
    """Return the selection with what follows from the rows being photos or mails."""
    if not folder.holds_mails and selection.has_photos is False:
        raise InvalidInput("a folder holds photos, and that model takes none; name a file")
    if not folder.holds_mails and selection.columns:
        raise InvalidInput("a folder of photos has no columns")
    for column in selection.columns:
        folder.require(column)
    selection = evolve(selection, has_photos=not folder.holds_mails)
    if not _has_labels(folder):
        return selection
    if len(selection.labels) > 1:
        raise InvalidInput(f"each file in {folder.label} has one label: its folder's name")
    return evolve(selection, labels=selection.labels or [LabelColumn(_FOLDER_LABEL)])


def require_options(*readings: Sequence[Example], remedy: str = "") -> None:
    """Raise for a label that is an option in none of these readings of the same rows."""
    known = {(e.id, key) for examples in readings for e in examples for key in e.labels}
    for example in readings[0]:
        for question in example.questions:
            if question.id in example.outside and (example.id, question.id) not in known:
                problem = labels.not_an_option(question, example.outside[question.id])
                raise InvalidInput(f"{example.where}: {problem}{remedy}")
