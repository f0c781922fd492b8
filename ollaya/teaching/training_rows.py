"""Reads the rows that a request names, and raises now for what would stop teaching later."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ollaya.core.questions import Question
from ollaya.datasets import own_columns, pool, votes
from ollaya.datasets.dataset import Dataset, require_options
from ollaya.datasets.examples import Example, cleaned
from ollaya.datasets.new_labels import with_new_labels
from ollaya.datasets.selection import Selection
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.settings import TeachSettings, text_mode_for
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import BadFlags, InvalidInput


@frozen
class TrainingRows:
    """The questions to teach, and the rows to teach them from."""

    questions: Sequence[Question]
    # With a teacher, these have no labels yet.
    labelled: Sequence[Example] = ()
    unlabelled: Sequence[Example] = ()
    # The columns of a table that the states were made of.
    columns: Sequence[str] = ()
    notes: Sequence[Message] = ()
    warnings: Sequence[Message] = ()

    @property
    def all(self) -> list[Example]:
        return [*self.labelled, *self.unlabelled]

    @property
    def has_photos(self) -> bool:
        return bool(self.all[0].photo)

    @property
    def distinct_texts(self) -> int:
        return len({row.key for row in self.all})


def read_rows(
    request: TeachRequest, settings: TeachSettings, earlier: EarlierModel | None
) -> TrainingRows:
    """Return the rows, with their states cleaned as the model will read them."""
    if stored := request.stored:
        rows = TrainingRows(stored.questions, stored.examples)
        rows = _with_unlabelled(rows, request, Selection(settings.columns))
    else:
        rows = _from_sources(request, settings, earlier)
    if not rows.all:
        raise InvalidInput("there are no labelled rows")
    mode = text_mode_for(settings.text, rows.questions)
    return evolve(
        rows, labelled=cleaned(rows.labelled, mode), unlabelled=cleaned(rows.unlabelled, mode)
    )


def require_enough(
    rows: Sequence[tuple[str, Example]], questions: Sequence[Question], fewest: int = FEWEST_ROWS
) -> None:
    """Raise unless each question has enough labelled rows, which come with their texts' keys."""
    for question in questions:
        keys = [key for key, row in rows if question.id in row.labels]
        if len(keys) < fewest:
            cause = f"{question.id} has {len(keys)} labelled rows and needs at least {fewest}"
            raise InvalidInput(Advice(cause, Remedy.LABEL_OR_ADD_UNLABELLED))
        if len(set(keys)) < 2:
            cause = f"every row for {question.id} has the same text"
            raise InvalidInput(Advice(cause, Remedy.CHECK_TEXT_COLUMN))


def _from_sources(
    request: TeachRequest, settings: TeachSettings, earlier: EarlierModel | None
) -> TrainingRows:
    questions = earlier.questions if earlier else request.questions
    selection = Selection.of(
        settings.columns, settings.labels, questions, earlier.model if earlier else None
    )
    if not request.reads_photos:
        selection = evolve(selection, has_photos=False)
    rows = TrainingRows(selection.questions or ())
    if request.labelled:
        rows = _labelled(
            Dataset.of(request.labelled, selection, request.encoding), request, earlier
        )
    if not rows.questions:
        raise BadFlags(Advice("nothing says what it answers", Remedy.GIVE_QUESTIONS))
    return _with_unlabelled(rows, request, selection)


def _labelled(
    dataset: Dataset, request: TeachRequest, earlier: EarlierModel | None
) -> TrainingRows:
    has_teacher = bool(request.settings.teacher)
    needs_labels = not (has_teacher or request.unlabelled)
    examples = dataset.examples(needs_labels=needs_labels, may_add_labels=bool(earlier))
    questions = list(earlier.questions) if earlier else _questions_of(examples)
    if earlier or dataset.is_from_labelling:
        questions = [with_new_labels(q, _outside(q, examples), dataset.notes) for q in questions]
        examples = dataset.examples(questions, needs_labels=needs_labels)
    if not has_teacher:
        require_options(examples)
        examples = [example for example in examples if example.labels]
        # Among added rows, a later label is a correction and no vote.
        if not earlier:
            examples = votes.by_majority(examples, dataset.notes)
    if needs_labels and not earlier:
        # A model that starts from a base's answers has something to say before it is measured.
        has_prior = request.settings.base or not (request.settings.encoder or examples[0].photo)
        fewest = 2 if has_prior and not request.settings.precision else FEWEST_ROWS
        require_enough([(example.key, example) for example in examples], questions, fewest)
    return TrainingRows(
        questions,
        examples,
        columns=dataset.text_columns,
        notes=dataset.notes,
        warnings=[] if has_teacher else dataset.warnings,
    )


def _with_unlabelled(
    rows: TrainingRows, request: TeachRequest, selection: Selection
) -> TrainingRows:
    if not request.unlabelled:
        return rows
    ids = [question.id for question in rows.questions]
    left_out = [*ids, *(label.name for label in selection.labels), *own_columns.of_labelling(ids)]
    found = pool.read(
        request.unlabelled,
        selection.columns,
        left_out,
        request.encoding,
        reads_photos=request.reads_photos,
    )
    unlabelled = [row.example for row in found.rows]
    if rows.labelled and bool(unlabelled[0].photo) != rows.has_photos:
        raise InvalidInput(
            "the labelled and the unlabelled rows must both be photos, or both texts"
        )
    return evolve(
        rows,
        unlabelled=unlabelled,
        columns=rows.columns or list(found.rows[0].cells),
        notes=list(dict.fromkeys([*rows.notes, *found.notes])),
    )


def _outside(question: Question, examples: Sequence[Example]) -> list[str]:
    return [each.outside[question.id] for each in examples if question.id in each.outside]


def _questions_of(examples: Sequence[Example]) -> list[Question]:
    first: dict[str, Question] = {}
    for example in examples:
        for question in example.questions:
            known = first.setdefault(question.id, question)
            if known is not question and (
                known != question or list(known.options) != list(question.options)
            ):
                raise InvalidInput(
                    f"{example.where} asks {question.id} differently from earlier rows; "
                    "a taught question is the same in all"
                )
    return list(first.values())
