"""From a name to the stored model, and from a router or a cascade to the models that answer."""

from collections.abc import Sequence
from contextlib import suppress

from ollaya.core.comparisons import is_explicit_comparison
from ollaya.core.names import STARTER, ModelName
from ollaya.core.questions import Question
from ollaya.core.results import Unanswerable
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.store import damaged
from ollaya.util.errors import ModelNotFound, UnsupportedModel


def find(store: ModelStore, text: str) -> StoredModel:
    """Return the stored model of that name.

    A `jev-*` name that is not in the store means the default model, or else the starter: it is
    the default of TypeSafe's clients.
    """
    name = store.settings.name(text)
    default = store.settings.default_model
    try:
        return store.model(name)
    except ModelNotFound as error:
        if not str(name).startswith("jev-") or "/" in str(name):
            raise
        if default:
            return store.model(store.settings.name(default))
        with suppress(ModelNotFound):
            return store.model(store.settings.name(STARTER))
        raise ModelNotFound(
            f"{error}; to answer this name with a local model, run `ollaya pull {STARTER}`, set "
            f"OLLAYA_DEFAULT_MODEL or run `ollaya cp MODEL {name.model}`"
        ) from None


def target(store: ModelStore, router: StoredModel, route: str) -> StoredModel:
    try:
        model = store.model(router.targets[route])
    except ModelNotFound as error:
        raise ModelNotFound(f'{error} (routed from "{router.name}")') from None
    if model.router:
        raise damaged(router.name, f"it routes to {model.name}, which is a router too")
    return model


def answering_models(
    store: ModelStore, model: StoredModel, *, skip_missing: bool = False
) -> list[StoredModel]:
    """Return the model itself, or a router's targets."""
    if not model.router:
        return [model]
    missing = missing_targets(store, model) if skip_missing else []
    return [
        target(store, model, route) for route, name in model.targets.items() if name not in missing
    ]


def all_answering_models(
    store: ModelStore, model: StoredModel, *, skip_missing: bool = False
) -> list[StoredModel]:
    """Return the answering models of the model and of each of its fallbacks, in order."""
    return [
        each
        for stage in store.stages(model, skip_missing=skip_missing)
        for each in answering_models(store, stage, skip_missing=skip_missing)
    ]


def with_all_it_needs(store: ModelStore, model: StoredModel) -> list[StoredModel]:
    """Return the model last, after all that it names: its targets, its fallbacks and theirs."""
    needed = {
        each.name: each
        for stage in reversed(store.stages(model))
        for each in (*answering_models(store, stage), stage)
    }
    return list(needed.values())


def unanswerable(
    store: ModelStore, model: StoredModel, questions: Sequence[Question]
) -> dict[str, Unanswerable]:
    """Return the questions that one of its models may abstain from and no stage answers, by id.

    From a comparison it abstains only about a state that has the values.
    """
    causes: dict[str, Unanswerable] = {}
    for stage in store.stages(model, skip_missing=True):
        models = answering_models(store, stage, skip_missing=True)
        own: dict[str, Unanswerable] = {}
        for each in models:
            if each.known_layout and not each.known_layout.can_compare:
                comparing = filter(is_explicit_comparison, questions)
                own |= {question.id: Unanswerable.COMPARISON for question in comparing}
            own |= each.unanswerable(questions)
        causes |= own
        questions = [
            q for q in questions if q.id in own or not all(each.can_answer(q) for each in models)
        ]
    return {question.id: causes[question.id] for question in questions if question.id in causes}


def fallback_warning(
    store: ModelStore, model: StoredModel, questions: Sequence[Question]
) -> str | None:
    """Return a warning if none of the model's fallbacks can answer some of these questions."""
    if not model.fallback:
        return None
    later = all_answering_models(store, store.stages(model)[1], skip_missing=True)
    stuck = ", ".join(q.id for q in questions if not any(each.can_answer(q) for each in later))
    remedy = "if that is a taught model, teach it the same labels"
    return (
        f"{model.fallback} cannot answer {stuck}, so it never gets it; {remedy}" if stuck else None
    )


def missing_parts(store: ModelStore, model: StoredModel) -> list[ModelName]:
    """Return the targets and the fallback that it needs and the store lacks, as far as is known."""
    stages = store.stages(model, skip_missing=True)
    missing = [name for stage in stages for name in missing_targets(store, stage)]
    return [*missing, *filter(None, [stages[-1].fallback])]


def missing_targets(store: ModelStore, model: StoredModel) -> list[ModelName]:
    return [
        name
        for name in dict.fromkeys(model.targets.values())
        if not store.manifest_path(name).exists()
    ]


def remote_stage(
    store: ModelStore, model: StoredModel, arriving: Sequence[StoredModel] = ()
) -> StoredModel | None:
    """Return a remote model that this one's states may reach, itself included.

    The models that are `arriving` count as if they were in the store already.
    """
    known = {each.name: each for each in arriving}
    reached = [model]
    for each in reached:
        if each.remote_name is not None:
            return each
        for name in filter(None, (*each.targets.values(), each.fallback)):
            if name not in (earlier.name for earlier in reached):
                with suppress(ModelNotFound):
                    reached.append(known.get(name) or store.model(name))
    return None


def require_local(store: ModelStore, models: Sequence[StoredModel], verb: str) -> None:
    """Raise if one of these models, which travel between stores, would send states away."""
    for model in models:
        if remote := remote_stage(store, model, models):
            through = "" if remote is model else f" through {remote.name}"
            raise UnsupportedModel(
                f"cannot {verb} {model.name}: it sends states to another server{through}, which "
                "only a Modelfile on the machine itself may ask for"
            )
