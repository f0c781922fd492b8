"""What a user asks of `teach`. Every clash between its options is refused here."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import Factory, evolve, frozen

from ollaya.core.modes import TextMode
from ollaya.core.questions import Question, Questions
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowFile, RowSource
from ollaya.models.model_store import ModelStore
from ollaya.sources import library
from ollaya.sources.create import Changes
from ollaya.store.manifest import Kind
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.settings import TeachSettings
from ollaya.util.advice import Advice, Remedy
from ollaya.util.errors import BadFlags, ModelNotFound
from ollaya.util.validation import validate


class StoredRows(NamedTuple):
    """Rows from the row store, which have their questions and labels already."""

    questions: Sequence[Question]
    examples: Sequence[Example]
    # The collection's serial when they were read.
    through: int
    # A folder that is as private as they are.
    folder: Path
    # The owner whose collection a new model shares.
    project: str | None = None


@frozen(kw_only=True)
class TeachRequest:
    """A model's name, the rows to teach it, and how."""

    name: str
    settings: TeachSettings = Factory(TeachSettings)
    # Whether the rows are added to those that the model of this name was taught.
    add: bool = False
    labelled: Sequence[RowSource] = ()
    unlabelled: RowSource | None = None
    stored: StoredRows | None = None
    # Without these, the questions are made from the columns of labels.
    questions: Questions | None = None
    encoding: str | None = None
    # Whether a cell may name a photo on this machine. One that was uploaded may not.
    reads_photos: bool = True

    def __attrs_post_init__(self) -> None:
        validate({"model": self.name}, Changes)
        if not (self.labelled or self.unlabelled or self.stored):
            raise BadFlags("give a file of labelled rows, or --unlabelled with the questions")

    @property
    def pool_file(self) -> Path | None:
        """The file of unlabelled rows, whose embeddings are cached."""
        return self.unlabelled.path if isinstance(self.unlabelled, RowFile) else None

    @property
    def paths(self) -> list[Path]:
        """The files and folders that its rows come from."""
        files = [each for each in (*self.labelled, self.unlabelled) if isinstance(each, RowFile)]
        folders = [self.stored.folder] if self.stored else []
        return [*(file.path for file in files), *folders]


def settings_for(
    store: ModelStore, request: TeachRequest, earlier: EarlierModel | None
) -> TeachSettings:
    """Return the request's settings, over those of any model that it adds to."""
    settings = request.settings
    if earlier:
        _require_no_change(store, request, earlier.settings)
        settings = evolve(
            earlier.settings,
            columns=settings.columns or earlier.settings.columns,
            labels=settings.labels or earlier.settings.labels,
            precision=settings.precision or earlier.settings.precision,
            seed=earlier.settings.seed if settings.seed is None else settings.seed,
            teacher=settings.teacher or earlier.settings.teacher,
        )
    if request.unlabelled and request.settings.teacher:
        raise BadFlags("--unlabelled does not go with --teacher; leave one out")
    return evolve(settings, teacher=settings.teacher and str(store.settings.name(settings.teacher)))


def _require_no_change(store: ModelStore, request: TeachRequest, kept: TeachSettings) -> None:
    """Raise for an option that would make the earlier rows' features or labels meaningless."""
    given = request.settings
    is_changed = {
        "encoder": given.encoder and not _is_same_model(store, given.encoder, kept.encoder),
        "base": given.base and not _is_same_model(store, given.base, kept.base),
        "text mode": given.text and given.text != (kept.text or TextMode.PLAIN),
        "set of questions": request.questions,
    }
    if changed := [setting for setting in is_changed if is_changed[setting]]:
        cause = f"adding rows keeps the model's own {changed[0]}"
        raise BadFlags(Advice(cause, Remedy.TEACH_ALL_ROWS))


def _is_same_model(store: ModelStore, one: str, other: str | None) -> bool:
    """Whether two names stand for the same networks at the same precision, as a copy's do."""
    if not other:
        return False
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
