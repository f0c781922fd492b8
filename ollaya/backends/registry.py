"""The list of backends, and the one place that says which of them runs a model."""

from ollaya.backends.backend import Backend
from ollaya.backends.llama.backend import LlamaBackend
from ollaya.backends.onnx.backend import OnnxBackend
from ollaya.core.names import ModelName
from ollaya.layouts import LAYOUTS
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel, unsupported_layout
from ollaya.models.strategies import require_known_strategy
from ollaya.store.manifest import Config
from ollaya.util.errors import UnsupportedModel

# By name. The last that runs a model is taken, so the most general comes first.
BACKENDS: dict[str, type[Backend]] = {
    OnnxBackend.name: OnnxBackend,
    LlamaBackend.name: LlamaBackend,
}


def backend_for(store: ModelStore, model: StoredModel) -> Backend:
    return next(each for each in reversed(BACKENDS.values()) if each.runs(model))(store)


def check_runnable(store: ModelStore, model: StoredModel) -> None:
    """Raise `UnsupportedModel` unless this install can run the model."""
    if model.remote_name:
        return
    if model.router:
        require_known_strategy(model)
        return
    check_config(model.name, model.config)
    if not model.known_layout:
        raise unsupported_layout(model.name, model.decision.get("layout"))
    backend_for(store, model).check(model)


def check_config(name: ModelName, config: Config) -> None:
    """Raise `UnsupportedModel` if the config alone shows that this install cannot run it."""
    formats = [backend.model_format for backend in BACKENDS.values()]
    if config.model_format not in (*formats, "router") or config.engine not in (None, *BACKENDS):
        raise UnsupportedModel(
            f"{name} has the format {config.model_format!r} and the engine {config.engine!r}; "
            f"Ollaya runs {' and '.join(formats)} models"
        )
    if config.layout is not None and config.layout not in LAYOUTS:
        raise unsupported_layout(name, config.layout)
    require_format(name, config.model_format)


def require_format(name: ModelName, model_format: str) -> None:
    """Raise `UnsupportedModel` if the backend for that format is not installed."""
    for backend in BACKENDS.values():
        if backend.model_format == model_format:
            backend.require_installed(name)
