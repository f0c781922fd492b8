"""`teach`, step by step: from a user's rows to a stored model, and a summary of how good it is.

Each step is a function in a module of its own, and takes and returns frozen values.
"""

from collections.abc import Callable, Sequence
from contextlib import closing

from attrs import evolve
from threadpoolctl import threadpool_limits

from ollaya.models.model_store import ModelStore
from ollaya.store.progress import Progress
from ollaya.teaching.adding import EarlierModel, compare_with_earlier
from ollaya.teaching.features import Extractor
from ollaya.teaching.fitting.heads import require_memory
from ollaya.teaching.learning import given_readers, learn
from ollaya.teaching.options import TeachRequest, settings_for
from ollaya.teaching.recording import record
from ollaya.teaching.storing import store_model
from ollaya.teaching.summary import TeachSummary, summarise
from ollaya.teaching.teacher import Teacher
from ollaya.teaching.training_rows import read_rows
from ollaya.teaching.training_set import training_set
from ollaya.util.advice import Message
from ollaya.util.errors import StorageError


def teach(
    store: ModelStore,
    request: TeachRequest,
    progress: Progress,
    on_notes: Callable[[Sequence[Message]], None],
) -> TeachSummary:
    """Fit and store the requested model. `on_notes` is told early how its rows were read."""
    earlier = EarlierModel.of(store, request.name) if request.add else None
    settings = settings_for(store, request, earlier)

    # Files to labelled rows and their questions. Whatever is wrong with them is raised here.
    rows = read_rows(request, settings, earlier)
    on_notes(rows.notes)
    settings = settings.with_defaults(rows.questions, rows.columns, rows.has_photos)

    # The networks that are sure to read the states, pulled if need be.
    given = given_readers(store, settings, rows, earlier, progress)
    require_memory(rows.distinct_texts + len(earlier.texts if earlier else ()), rows.questions)
    teacher = None
    if request.settings.teacher:
        teacher = Teacher(store, request.settings.teacher, request.name, progress)
        rows = teacher.labelled(rows, keeps_questions=request.add)

    # Rows to distinct texts, and those to a head for each question, with its held-out predictions.
    training = training_set(rows, earlier)
    extractor = Extractor(store, progress, known=training.known, cache_for=request.pool_file)
    # BLAS threads spin while they wait for each other, which crawls on a busy machine.
    with closing(extractor), threadpool_limits(1):
        learnt = learn(
            store, extractor, given, training.texts, rows, settings, progress, is_adding=request.add
        )

    summary = summarise(store, request, rows, training, learnt, earlier)
    kept = store_model(store, request, learnt, earlier, summary.description)
    if teacher:
        teacher.forget()
    added = compare_with_earlier(store, earlier, learnt.fit, progress) if earlier else None
    try:
        record(store, request, rows, learnt.fit, earlier, added or {})
    except StorageError as error:
        # The model is stored, and another user's row store must not make it look as if it were not.
        summary = evolve(
            summary, warnings=[*summary.warnings, f"Review will lack its rows: {error}"]
        )
    return summary.once_stored(kept, added, training.changed_labels)
