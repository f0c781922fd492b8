"""What a user asks of `teach`, and the rows and questions that it comes to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve, frozen

from ollaya.core.modes import TextMode
from ollaya.core.questions import Question
from ollaya.datasets import own_columns, pool, votes
from ollaya.datasets.dataset import Dataset, Selection, require_options
from ollaya.datasets.examples import Example
from ollaya.models.model_store import ModelStore
from ollaya.sources import library
from ollaya.store.manifest import Kind
from ollaya.teaching.adding import Earlier, with_new_labels
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.util.errors import BadFlags, InvalidInput, ModelNotFound
from ollaya.util.jsontext import JsonObject


@frozen(kw_only=True)
class Lesson:
    """The flags of `teach`."""

    name: str
    # A list of paths, or rows in memory.
    data: Any = None
    # A path, or rows in memory.
    unlabelled: Any = None
    add: bool = False
    columns: Sequence[str] = ()
    labels: Sequence[str] = ()
    questions: object = None
    preset: str | None = None
    encoding: str | None = None
    encoder: str | None = None
    base: str | None = None
    teacher: str | None = None
    precision: float | None = None
    seed: int | None = None
    text: TextMode | None = None
    # In place of `data`: rows that have their questions and labels already.
    examples: Sequence[Example] = ()
    examples_folder: Path | None = None
    # Whether a cell may name a photo on this machine. One that was uploaded may not.
    reads_photos: bool = True

    def __attrs_post_init__(self) -> None:
        if self.data is None and self.unlabelled is None and not self.examples:
            raise BadFlags("give a file of labelled rows, or --unlabelled with the questions")
        if self.unlabelled is not None and (self.base or self.teacher):
            raise BadFlags("--unlabelled goes with neither --base nor --teacher; leave one out")

    @property
    def files(self) -> list[Path]:
        """The files and folders that its rows come from."""
        data = self.data if isinstance(self.data, list) else []
        given = [*data, self.unlabelled, self.examples_folder]
        return [each for each in given if isinstance(each, Path)]

    @property
    def settings(self) -> JsonObject:
        """Those that a later `--add` goes on with."""
        return {
            "columns": list(self.columns),
            "labels": list(self.labels),
            "encoder": self.encoder,
            "base": self.base,
            "precision": self.precision,
            "seed": self.seed,
            "text": self.text,
        }

    def after(self, earlier: Earlier, store: ModelStore) -> "Lesson":
        """Return the lesson with the model's own settings where it gives none."""
        kept = earlier.settings
        if self.text and self.text != (kept["text"] or TextMode.PLAIN):
            raise BadFlags("--add keeps the model's own --text; teach all rows to change it")
        for flag, given in ("encoder", self.encoder), ("base", self.base):
            if given and not (kept[flag] and _is_same_model(store, given, kept[flag])):
                raise BadFlags(f"--add keeps the model's own --{flag}; teach all rows to change it")
        if self.questions or self.preset:
            raise BadFlags("--add keeps the model's own questions; teach all rows to change them")
        return evolve(
            self,
            columns=self.columns or kept["columns"],
            labels=self.labels or kept["labels"],
            encoder=kept["encoder"],
            base=kept["base"],
            precision=self.precision or kept["precision"],
            seed=self.seed or kept["seed"],
            text=kept["text"] and TextMode(kept["text"]),
        )


def _is_same_model(store: ModelStore, one: str, other: str) -> bool:
    """Whether two names stand for the same networks at the same precision, as a copy's do."""
    names = [store.settings.name(each) for each in (one, other)]
    if names[0] == names[1]:
        return True
    found = []
    for name in names:
        try:
            model = store.model(name)
        except ModelNotFound:
            if not (recipe := library.pinned_recipe(name)):
                return False
            model, _ = recipe.build(name)
        weights = [layer.digest for layer in model.manifest.all(Kind.WEIGHTS)]
        found.append((weights, model.decision, model.pinned_precision))
    return found[0] == found[1]


class Material(NamedTuple):
    """A lesson's rows and questions."""

    questions: list[Question]
    # With a teacher, these have no labels yet.
    labelled: list[Example]
    unlabelled: list[Example]
    notes: list[str]
    warnings: list[str]
    # The columns of a table that the states were made of.
    columns: Sequence[str] = ()


def read(store: ModelStore, lesson: Lesson, earlier: Earlier | None) -> Material:
    """Return the rows. Raise now for what would stop teaching, before a model is downloaded."""
    if lesson.examples:
        questions = _questions_of(lesson.examples)
        _require_same_labels_for_a_base(lesson, earlier, questions)
        return Material(questions, list(lesson.examples), [], [], [])
    selection = Selection.of(
        store,
        lesson.columns,
        lesson.labels,
        lesson.questions,
        lesson.preset,
        earlier and earlier.model,
    )
    if earlier:
        selection = evolve(selection, questions=earlier.questions)
    if not lesson.reads_photos:
        selection = evolve(selection, has_photos=False)
    material = Material(list(selection.questions or ()), [], [], [], [])
    if lesson.data is not None:
        material = _labelled(Dataset.of(lesson.data, selection, lesson.encoding), lesson, earlier)
    if not material.questions:
        raise BadFlags("nothing says what it answers; give --questions, --ask or --preset")
    if lesson.unlabelled is None:
        return material
    ids = [question.id for question in material.questions]
    left_out = [*ids, *(label.name for label in selection.labels), *own_columns.of_labelling(ids)]
    found = pool.read(
        lesson.unlabelled,
        lesson.columns,
        left_out,
        lesson.encoding,
        reads_photos=lesson.reads_photos,
    )
    rows = [row.example for row in found.rows]
    if material.labelled and bool(rows[0].photo) != bool(material.labelled[0].photo):
        raise InvalidInput(
            "the labelled and the unlabelled rows must both be photos, or both texts"
        )
    notes = list(dict.fromkeys([*material.notes, *found.notes]))
    return material._replace(
        unlabelled=rows, notes=notes, columns=material.columns or list(found.rows[0].cells)
    )


def _labelled(dataset: Dataset, lesson: Lesson, earlier: Earlier | None) -> Material:
    may_lack_labels = bool(lesson.teacher) or lesson.unlabelled is not None
    examples = dataset.examples(needs_labels=not may_lack_labels, may_add_labels=bool(earlier))
    questions = list(earlier.questions) if earlier else _questions_of(examples)
    if earlier or dataset.is_from_labelling:
        questions = [with_new_labels(q, _outside(q, examples), dataset.notes) for q in questions]
        examples = dataset.examples(questions, needs_labels=not may_lack_labels)
    _require_same_labels_for_a_base(lesson, earlier, questions)
    if not lesson.teacher:
        require_options(examples)
        examples = [example for example in examples if example.labels]
        if not earlier:
            examples = votes.by_majority(examples, dataset.notes)
    if not (may_lack_labels or earlier):
        require_enough([(example.key, example) for example in examples], questions)
    warnings = [] if lesson.teacher else dataset.warnings
    return Material(questions, examples, [], dataset.notes, warnings, dataset.text_columns)


def _require_same_labels_for_a_base(
    lesson: Lesson, earlier: Earlier | None, questions: list[Question]
) -> None:
    if earlier and lesson.base and questions != list(earlier.questions):
        raise InvalidInput("a model with a base cannot be given a new label; teach all rows again")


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


def require_enough(rows: Sequence[tuple[str, Example]], questions: Sequence[Question]) -> None:
    """Raise unless each question has enough labelled rows, which come with their texts' keys."""
    for question in questions:
        keys = [key for key, row in rows if question.id in row.labels]
        if len(keys) < FEWEST_ROWS:
            raise InvalidInput(
                f"{question.id} has {len(keys)} labelled rows and needs at least {FEWEST_ROWS}; "
                "`ollaya label` helps to get them. Only texts that are taught with --unlabelled, "
                "and without --precision, need none"
            )
        if len(set(keys)) < 2:
            raise InvalidInput(
                f"every row for {question.id} has the same text; check which column --column names"
            )
