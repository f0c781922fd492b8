"""`teach`, step by step: from a user's rows to a stored model, and a summary of how good it is.

Each step is a function in a module of its own, and takes and returns frozen values.
"""

from collections.abc import Callable, Sequence

from ollaya.models.model_store import ModelStore
from ollaya.store.progress import Progress
from ollaya.teaching.adding import EarlierModel, compare_with_earlier
from ollaya.teaching.features import extract
from ollaya.teaching.fitting.heads import fit_heads, require_memory
from ollaya.teaching.options import TeachRequest, settings_for
from ollaya.teaching.pseudo_labels import with_pseudo_labels, with_teachers_labels
from ollaya.teaching.readers import choose_readers
from ollaya.teaching.storing import store_model
from ollaya.teaching.summary import TeachSummary, summarise
from ollaya.teaching.training_rows import read_rows
from ollaya.teaching.training_set import training_set
from ollaya.util.advice import Message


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

    # The networks that turn a state into numbers, pulled if need be.
    readers = choose_readers(store, settings, rows.questions, rows.has_photos, earlier, progress)
    require_memory(rows.distinct_texts + len(earlier.texts if earlier else ()), rows.questions)
    if teacher := request.settings.teacher:
        rows = with_teachers_labels(store, teacher, rows, progress, keeps_questions=request.add)

    # Rows to distinct texts, and those to one matrix for each reader.
    training = training_set(rows, earlier, has_base=bool(settings.base))
    features = extract(
        store, readers, training.texts, progress, known=training.known, cache_for=request.pool_file
    )
    features = with_pseudo_labels(store, features, rows.questions, readers, settings, progress)

    # A head for each question, with its held-out predictions.
    fit = fit_heads(features, rows.questions, settings.precision, settings.seed, progress)

    summary = summarise(store, request, settings, rows, training, readers, features, fit, earlier)
    kept = store_model(
        store, request, settings, readers, features, fit, earlier, summary.description
    )
    added = compare_with_earlier(store, earlier, features, fit, progress) if earlier else None
    return summary.once_stored(kept, added, training.changed_labels)
