"""From a name to the stored model, and from a router to its targets."""

from ollaya.core.names import ModelName
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.store import damaged
from ollaya.util.errors import ModelNotFound


def find(store: ModelStore, text: str) -> StoredModel:
    """Return the stored model of that name.

    A `jev-*` name that is not in the store means the default model: it is the SDK's default.
    """
    name, default = store.settings.name(text), store.settings.default_model
    try:
        return store.model(name)
    except ModelNotFound as error:
        if not str(name).startswith("jev-") or "/" in str(name):
            raise
        if default:
            return store.model(store.settings.name(default))
        raise ModelNotFound(
            f"{error}; to answer this name with a local model, set OLLAYA_DEFAULT_MODEL or run "
            f"`ollaya cp MODEL {name.model}`"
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


def missing_targets(store: ModelStore, model: StoredModel) -> list[ModelName]:
    return [
        name
        for name in dict.fromkeys(model.targets.values())
        if not store.manifest_path(name).exists()
    ]
