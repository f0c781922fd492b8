"""Reads a pool and its file of labels, and encodes them."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from ollaya.core.modes import TextMode
from ollaya.core.names import STARTER
from ollaya.core.questions import Question, Questions
from ollaya.datasets import labels, own_columns, pool
from ollaya.datasets.examples import Example, cleaned
from ollaya.datasets.new_labels import with_new_labels
from ollaya.datasets.rows import RowFile, RowId, RowSource
from ollaya.labeller.labels_file import LabelsFile, check_path, questions_path
from ollaya.labeller.starter import Starter
from ollaya.models.model_store import ModelStore
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import Progress
from ollaya.tables import photos
from ollaya.tables.names import fold
from ollaya.tables.records import Record
from ollaya.teaching import cautions, texts
from ollaya.teaching.choosing.comparison import has_few_options
from ollaya.teaching.choosing.offer import Offer
from ollaya.teaching.features import Extractor, Features
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.readers import encoder_reader
from ollaya.teaching.settings import TeachSettings, default_encoder, text_mode_for
from ollaya.teaching.texts import Text
from ollaya.util import jsontext
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.textfiles import read_text
from ollaya.util.validation import validate


@frozen(kw_only=True)
class Task:
    """The flags of `label`."""

    source: RowSource
    labels: RowFile
    columns: Sequence[str] = ()
    # None takes those that are saved beside the labels.
    questions: Questions | None = None
    encoding: str | None = None
    encoder: str | None = None
    text: TextMode | None = None
    seed: int = 1

    def teach_request(self, name: str, *, has_labels: bool) -> TeachRequest:
        """Return the request that teaches a model from these labels and the rest of the rows."""
        return TeachRequest(
            name=name,
            settings=TeachSettings(columns=self.columns, encoder=self.encoder, text=self.text),
            labelled=[self.labels] if has_labels else [],
            unlabelled=self.source,
            questions=_questions(self),
            encoding=self.encoding,
        )


class SessionInputs(NamedTuple):
    """The questions, features and earlier labels of a labelling session."""

    questions: list[Question]
    file: LabelsFile
    # The pool's texts in their random order, then any others of the file, then the options' names.
    features: Features
    # None where `teach` would not favour it.
    starter: Starter | None
    # The cells that stand for a text in the file, by its key.
    cells: dict[str, dict[str, str]]
    # The file's rows, each with how it was picked.
    written: list[tuple[Example, str]]
    notes: list[Message]


def open_task(store: ModelStore, task: Task, progress: Progress) -> SessionInputs:
    labels_path = task.labels.path
    source_path = task.source.path if isinstance(task.source, RowFile) else None
    check_path(labels_path, source_path)
    given = _questions(task)
    ids = [question.id for question in given]
    others = [*ids, *own_columns.of_labelling(ids)]
    if shared := set(map(fold, task.columns)) & set(map(fold, others)):
        raise BadFlags(
            f"{min(shared)} is both a column of text and a question's; rename the question"
        )
    found = pool.read(task.source, task.columns, others, task.encoding, task.seed)
    notes = found.notes
    columns = list(dict.fromkeys(name for row in found.rows for name in row.cells))
    file = LabelsFile(task.labels, columns, others, found.table, task.encoding)
    records = [record for record in file if record.state(columns)]
    questions = [with_new_labels(each, _outside(each, records), notes) for each in given]
    has_photos = bool(found.rows[0].example.photo)

    mode = text_mode_for(task.text, questions)
    rows = cleaned([row.example for row in found.rows], mode)
    written = cleaned(_examples(task.labels, records, columns, questions, has_photos), mode)
    all_cells = [_cells(row, labels_path) for row in found.rows]
    all_cells += (record.fields(columns) for record in records)
    cells: dict[str, dict[str, str]] = {}
    for example, own in zip([*rows, *written], all_cells, strict=True):
        cells.setdefault(example.key, own)

    pooled = encode(store, [*rows, *written], questions, task.encoder, source_path, progress)
    features, starter, more_notes = pooled
    notes += more_notes
    file.save_questions(given)
    picks = map(own_columns.pick_of, records)
    return SessionInputs(
        questions, file, features, starter, cells, list(zip(written, picks, strict=True)), notes
    )


class Encoded(NamedTuple):
    """A pool's texts and then the options' names, as the learner reads them."""

    features: Features
    starter: Starter | None
    notes: list[Message]


def encode(
    store: ModelStore,
    rows: Sequence[Example],
    questions: Sequence[Question],
    encoder: str | None,
    cache_for: Path | None,
    progress: Progress,
) -> Encoded:
    """Read the cleaned rows with the encoder, and any that have a label with the starter too."""
    has_photos = any(row.photo for row in rows)
    model = find_or_pull(store, encoder or default_encoder(has_photos), progress)
    reader = encoder_reader(model, has_photos)
    wanted = [*texts.of_rows(rows), *texts.of_options(() if has_photos else questions)]
    extractor = Extractor(store, progress, cache_for=cache_for)
    with closing(extractor):
        features = extractor.features([reader], wanted)
    if sum(not text.name_of for text in features.texts) < 2:
        cause = "there are fewer than two different rows"
        raise InvalidInput(Advice(cause, Remedy.CHECK_TEXT_COLUMN))
    warnings = cautions.language_warnings([reader], rows)
    notes = [*(w._replace(cause=f"Warning: {w.cause}") for w in warnings), *features.warnings]
    starter = None
    if not (encoder or has_photos) and any(map(has_few_options, questions)):
        offer = Offer(store, reader, questions, rows, progress)
        labelled = [text for text in features.texts if text.is_labelled]
        starter = _starter(offer, extractor, labelled or features.texts[:1])
        notes += (f"passed over {name}: {why}" for name, why in offer.passed_over.items())
    return Encoded(features, starter, notes)


def _starter(offer: Offer, extractor: Extractor, first: Sequence[Text]) -> Starter | None:
    """Return the starter, loaded and with the first texts read, if it can be had."""
    if reader := offer.starter:
        with offer.passing_over(STARTER):
            extractor.loaded(reader.model)
            # An option's words may be too long for it, which shows only when it reads.
            extractor.matrix(reader, first)
            # Rows are read between keystrokes from now on, where a bar would be in the way.
            extractor.progress = Progress()
            return Starter(extractor, reader)
    return None


def _questions(task: Task) -> Questions:
    if task.questions:
        return task.questions
    saved = questions_path(task.labels.path)
    if not saved.exists():
        raise BadFlags(Advice("nothing says what to ask", Remedy.GIVE_QUESTIONS))
    try:
        questions: Questions = validate(jsontext.parse_typed(read_text(saved)), Questions)
    except jsontext.JsonError as error:
        raise InvalidInput(f"{saved} is not valid JSON: {error}") from None
    return questions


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
    file: RowFile,
    records: Sequence[Record],
    columns: Sequence[str],
    questions: Sequence[Question],
    has_photos: bool,
) -> list[Example]:
    examples = []
    for number, record in enumerate(records):
        state = record.state(columns)
        photo = None
        where = f"{record.place} of {file.label}"
        if has_photos:
            state, photo = photos.take_photo(state, file.path.parent)
            if not (photo and photo.is_file()):
                raise InvalidInput(f"{where}: its photo is missing; put it back, or delete the row")
        examples.append(
            Example(RowId(str(file.path), number), where, state, Questions(()), {}, photo=photo)
        )
    for question in questions:
        for example, (label, option) in zip(examples, _meanings(question, records), strict=True):
            if option == labels.NOT_AN_OPTION:
                raise InvalidInput(f"{example.where}: {labels.not_an_option(question, label)}")
            if option != labels.NO_LABEL:
                example.labels[question.id] = option
    return examples


def _cells(row: pool.PoolRow, labels_path: Path) -> dict[str, str]:
    """Return a row's cells, with any photo's path as it is from the file of labels."""
    if not row.example.photo:
        return row.cells
    column = next(name for name, cell in row.cells.items() if photos.names_a_photo(cell))
    return row.cells | {column: os.path.relpath(row.example.photo, labels_path.absolute().parent)}
