"""Reads a pool and its file of labels, and encodes them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import frozen

from ollaya.core.modes import TextMode
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Question, Questions
from ollaya.datasets import labels, own_columns, pool
from ollaya.datasets.dataset import Selection
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowId
from ollaya.evaluation.outcomes import OnProgress
from ollaya.labeller.labels_file import LabelsFile, check_path, questions_path
from ollaya.models.model_store import ModelStore
from ollaya.tables import photos
from ollaya.tables.names import fold
from ollaya.tables.reading import Record
from ollaya.teaching import cautions, teach, texts
from ollaya.teaching import feature_cache as embeddings
from ollaya.teaching.adding import with_new_labels
from ollaya.teaching.storing import Parts
from ollaya.teaching.texts import Text
from ollaya.util import jsontext
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.phrases import count_of
from ollaya.util.textfiles import read_text


@frozen(kw_only=True)
class Task:
    """The flags of `label`."""

    # A path, or rows in memory.
    source: Any
    labels: Path
    columns: Sequence[str] = ()
    questions: object = None
    preset: str | None = None
    encoding: str | None = None
    encoder: str | None = None
    text: TextMode | None = None
    seed: int = 1
    # Whether a cell may name a photo on this machine. One that was uploaded may not.
    reads_photos: bool = True


class Opened(NamedTuple):
    """All that labelling starts from."""

    questions: list[Question]
    file: LabelsFile
    # The pool's texts in their random order, then any others of the file, then the options' words.
    texts: list[Text]
    # The cells that stand for a text in the file, by its key.
    cells: dict[str, dict[str, str]]
    # The file's rows, each with how it was picked.
    written: list[tuple[Example, str]]
    notes: list[str]


def open_task(store: ModelStore, task: Task, find: teach.Find, on_progress: OnProgress) -> Opened:
    check_path(task.labels, task.source)
    given = questions = _questions(store, task)
    ids = [question.id for question in questions]
    others = [*ids, *own_columns.of_labelling(ids)]
    if shared := set(map(fold, task.columns)) & set(map(fold, others)):
        raise BadFlags(
            f"{min(shared)} is both a column of text and a question's; rename the question"
        )
    found = pool.read(
        task.source, task.columns, others, task.encoding, task.seed, reads_photos=task.reads_photos
    )
    columns = list(dict.fromkeys(name for row in found.rows for name in row.cells))
    file = LabelsFile(task.labels, columns, others, found.table, task.encoding)
    records, notes = [each for each in file if each.state(columns)], found.notes
    questions = [with_new_labels(each, _outside(each, records), notes) for each in questions]
    first = found.rows[0].example
    written = _examples(task.labels, records, columns, questions, bool(first.photo))

    mode = task.text or (TextMode.RAW if any(map(looks_for_hidden_text, questions)) else None)
    rows, written = (
        teach.cleaned(each, mode) for each in ([r.example for r in found.rows], written)
    )
    all_cells = [_cells(row, task.labels) for row in found.rows]
    all_cells += (record.fields(columns) for record in records)
    cells: dict[str, dict[str, str]] = {}
    for example, own in zip([*rows, *written], all_cells, strict=True):
        cells.setdefault(example.key, own)

    parts = Parts(find(task.encoder or teach.default_encoder(first)))
    teach.require_suited(parts, first)
    notes += (f"Warning: {text}" for text in cautions.of_language(parts, rows))
    wanted = [
        *texts.of_rows([*rows, *written]),
        *texts.of_options(() if first.photo else questions),
    ]
    source = task.source if isinstance(task.source, Path) else None
    read, skipped = embeddings.embed(
        store, parts.as_they_will_run()[0], wanted, source, on_progress
    )
    if skipped:
        notes.append(f"skipped {count_of(len(skipped), 'row')}, such as {skipped[0]}")
    if sum(not text.names for text in read) < 2:
        raise InvalidInput("there are fewer than two different rows; check --column")
    file.save_questions(given)
    picks = map(own_columns.pick_of, records)
    return Opened(questions, file, read, cells, list(zip(written, picks, strict=True)), notes)


def _questions(store: ModelStore, task: Task) -> list[Question]:
    given, saved = task.questions, questions_path(task.labels)
    if not (given or task.preset):
        if not saved.exists():
            raise BadFlags("nothing says what to ask; give --questions, --ask or --preset")
        try:
            given = jsontext.parse_typed(read_text(saved))
        except jsontext.JsonError as error:
            raise InvalidInput(f"{saved} is not valid JSON: {error}") from None
    return list(Selection.of(store, (), (), given, task.preset, None).questions or ())


def _meanings(question: Question, records: Sequence[Record]) -> list[tuple[str, int]]:
    """Return each row's label as it is written, with its option."""
    written = [labels.written(record.get(question.id)) for record in records]
    meanings = labels.read_column(question, set(written), prefers_names=True, may_add_labels=True)
    return [(label, meanings[label]) for label in written]


def _outside(question: Question, records: Sequence[Record]) -> list[str]:
    """Return the file's labels that are none of the question's options."""
    meanings = _meanings(question, records)
    return [label for label, option in meanings if option == labels.NOT_AN_OPTION]


def _examples(
    path: Path,
    records: Sequence[Record],
    columns: Sequence[str],
    questions: Sequence[Question],
    has_photos: bool,
) -> list[Example]:
    examples = []
    for number, record in enumerate(records):
        state, photo, where = record.state(columns), None, f"{record.place} of {path}"
        if has_photos:
            state, photo = photos.take_photo(state, path.parent)
            if not (photo and photo.is_file()):
                raise InvalidInput(f"{where}: its photo is missing; put it back, or delete the row")
        examples.append(
            Example(RowId(str(path), number), where, state, Questions(()), {}, photo=photo)
        )
    for question in questions:
        for example, (label, option) in zip(examples, _meanings(question, records), strict=True):
            if option == labels.NOT_AN_OPTION:
                raise InvalidInput(f"{example.where}: {labels.not_an_option(question, label)}")
            if option != labels.NO_LABEL:
                example.labels[question.id] = option
    return examples


def _cells(row: pool.Row, labels_path: Path) -> dict[str, str]:
    """Return a row's cells, with any photo's path as it is from the file of labels."""
    if not row.example.photo:
        return row.cells
    column = next(name for name, cell in row.cells.items() if photos.names_a_photo(cell))
    return row.cells | {column: os.path.relpath(row.example.photo, labels_path.absolute().parent)}
