"""Makes a model from another, or from a checkpoint on this machine's disk."""

from pathlib import Path
from typing import Any

from attrs import Factory, field, frozen

from ollaya.backends.registry import check_runnable, require_format
from ollaya.core import questions as question_forms
from ollaya.core.calibration import checked_calibration
from ollaya.core.hardware import Precision
from ollaya.core.questions import Questions
from ollaya.core.requests import model_name, writable_name
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.networks.tensors import Tensor, index_tensors
from ollaya.runner import preparing
from ollaya.sources.importing import checkpoints, gguf
from ollaya.sources.parameters import checked_parameters
from ollaya.store.manifest import BadDocument, Kind, Layer, parse_document
from ollaya.store.progress import Progress
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput, InvalidRequest, Issue, UnsupportedModel
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import expect, list_of, wire


def _license(raw: object) -> str:
    if isinstance(raw, list):
        return "\n\n".join(list_of(lambda text: expect(str, text), raw))
    return expect(str, raw)


@frozen(kw_only=True)
class Changes:
    """What a new model changes in its base. What is not given is inherited."""

    model: str = field(metadata=wire(writable_name))
    questions: Questions | None = None
    calibration: Any = field(default=None, metadata=wire(checked_calibration))
    parameters: JsonObject = field(default=Factory(dict), metadata=wire(checked_parameters))
    license: str | None = field(default=None, metadata=wire(_license))
    description: str | None = None
    fallback: str | None = field(default=None, metadata=wire(model_name))


def create(store: ModelStore, base_name: str, changes: Changes, progress: Progress) -> None:
    with store.writing(store.settings.name(changes.model)):
        base = store.model(store.settings.name(base_name))
        model = _derive(store, base, {"parent_model": str(base.name)}, changes, progress)
        _finish(store, model, progress)


def create_remote(
    store: ModelStore, remote_name: str, changes: Changes, progress: Progress
) -> None:
    """Make a model that the server of `OLLAYA_REMOTE_URL` answers, under that name."""
    description = f"{remote_name} on another server"
    config = {"model_format": "remote", "family": "remote", "description": description}
    recipe = Recipe(config, made={Kind.REMOTE: {"model": remote_name}})
    with store.writing(store.settings.name(changes.model)):
        create_from_recipe(store, recipe, changes, progress)
    if not store.settings.remote_address:
        progress.warn("it cannot answer until the server is started with OLLAYA_REMOTE_URL")


def create_from_files(
    store: ModelStore,
    source: Path,
    projector: Path | None,
    changes: Changes,
    progress: Progress,
) -> None:
    """Make a model from a checkpoint's folder or a GGUF file.

    Only the CLI calls this: no request may name a path on the server's disk.
    """
    name = store.settings.name(changes.model)
    with store.writing(name):
        if source.is_dir():
            if projector:
                raise InvalidInput("PROJECTOR goes with a GGUF file, and FROM names a folder")
            recipe = checkpoints.describe(_Folder(source, store, progress))
        else:
            files = {Kind.GGUF: source, **({Kind.PROJECTOR: projector} if projector else {})}
            for path in files.values():
                _require_gguf(path)
            require_format(name, "gguf")
            progress.status(f"copying {source.name}")
            layers = [store.add_file(kind, path) for kind, path in files.items()]
            recipe = gguf.undescribed(layers, _decider_config(source))
            recipe = gguf.described(recipe, store, progress)
        create_from_recipe(store, recipe, changes, progress)


def create_from_recipe(
    store: ModelStore,
    recipe: Recipe,
    changes: Changes,
    progress: Progress,
    *,
    keep_replaced: bool = False,
) -> None:
    """Make a model from a recipe, for a caller that holds its name's lock.

    With `keep_replaced`, another model of that name stays under the name's `previous`.
    """
    name = store.settings.name(changes.model)
    try:
        base = store.add_recipe(name, recipe)
    except BadDocument as error:
        raise UnsupportedModel(f"{name} cannot be made: {error}") from None
    model = _derive(store, base, {}, changes, progress)
    path = store.manifest_path(name)
    if keep_replaced and path.exists() and (replaced := path.read_bytes()) != model.manifest_bytes:
        store.write_manifest(name.previous, replaced)
    _finish(store, model, progress)


def _derive(
    store: ModelStore,
    base: StoredModel,
    config: JsonObject,
    changes: Changes,
    progress: Progress,
) -> StoredModel:
    """Return the changed model, with its layers and graphs in the store, but not yet listed."""
    name = store.settings.name(changes.model)
    check_runnable(store, base)
    _check_fit(store, base, changes)
    if changes.description is not None:
        config = {**config, "description": changes.description}
    made: dict[Kind, JsonObject | None] = {
        Kind.CONFIG: base.documents[Kind.CONFIG] | config,
        Kind.QUESTIONS: question_forms.to_json(changes.questions) if changes.questions else None,
        Kind.CALIBRATION: changes.calibration,
        Kind.PARAMS: base.documents.get(Kind.PARAMS, {}) | changes.parameters
        if changes.parameters
        else None,
        Kind.ROUTER: base.router_layer_for(name),
        Kind.FALLBACK: {"model": store.settings.name(changes.fallback).full}
        if changes.fallback
        else None,
    }
    contents = {kind: jsontext.indented(made[kind]) for kind in made if made[kind] is not None}
    if changes.license is not None:
        contents[Kind.LICENSE] = changes.license.encode()

    manifest = base.manifest
    for kind, data in contents.items():
        manifest = manifest.replacing(store.add_blob(kind, data))
    inherited = {layer.digest for layer in base.manifest.blobs}
    for layer in manifest.layers:
        is_old = layer.digest in inherited
        progress.status(f"{'using existing' if is_old else 'creating new'} layer {layer.digest}")
    model = StoredModel.parse(name, manifest.to_bytes(), store.read_blob)
    store.stages(model)
    if warning := resolve.fallback_warning(store, model, model.questions or ()):
        progress.warn(warning)
    preparing.prepare(store, model, progress)
    return model


def _finish(store: ModelStore, model: StoredModel, progress: Progress) -> None:
    progress.status("writing manifest")
    store.write_manifest(model.name, model.manifest_bytes)


def _check_fit(store: ModelStore, base: StoredModel, changes: Changes) -> None:
    if changes.questions and base.known_layout:
        base.known_layout.check_questions(str(base.name), changes.questions)
    issues = []
    if base.router:
        given = {
            "calibration": changes.calibration is not None,
            "parameter": bool(changes.parameters),
        }
        issues = [
            Issue((field,), f"{base.name} is a router; set this on its targets", kind)
            for field, kind in (("calibration", "calibration"), ("parameters", "parameter"))
            if given[kind]
        ]
    elif base.remote_name and (own := changes.parameters.keys() - {"min_confidence", "text"}):
        message = f"{min(own)} is set on the server that runs the model"
        issues = [Issue(("parameters", min(own)), message, "parameter")]
    elif "tiling" in changes.parameters and not base.manifest.first(Kind.PROJECTOR):
        message = f"tiling is for a GGUF with a projector, which {base.name} is not"
        issues = [Issue(("parameters", "tiling"), message, "parameter")]
    elif precision := changes.parameters.get("precision"):
        graph = base.graph(Precision(precision))
        if not base.is_built_here and not (graph and store.has_blob(graph)):
            message = (
                f"{base.name} has no {precision} graph in this store, "
                "and Ollaya does not build its network"
            )
            issues = [Issue(("parameters", "precision"), message, "parameter")]
    if issues:
        raise InvalidRequest.of(*issues)


def _decider_config(weights: Path) -> JsonObject | None:
    """Return the config beside a file that is named as decider's are. A folder may hold others."""
    path = weights.with_name(gguf.DECIDER_CONFIG)
    if "decider" not in weights.name.lower() or not path.is_file():
        return None
    try:
        return parse_document(path.read_bytes(), path.name)
    except BadDocument as error:
        raise UnsupportedModel(f"{weights} cannot be used: {error}") from None


def _require_gguf(path: Path) -> None:
    if not path.is_file():
        raise InvalidInput(f"{path} does not exist")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UnsupportedModel(
                f"{path} is not a GGUF file; for safetensors, give the checkpoint's folder"
            )


class _Folder:
    def __init__(self, folder: Path, store: ModelStore, progress: Progress) -> None:
        self._folder = folder
        self._store = store
        self._progress = progress
        self.label = str(folder)
        found = [*folder.glob("*"), *folder.glob("*/*")]
        self.paths = [path.relative_to(folder).as_posix() for path in found if path.is_file()]

    def read(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    def tensors(self, path: str) -> dict[str, Tensor]:
        return index_tensors([self._folder / path])

    def layer(self, kind: Kind, path: str) -> Layer:
        self._progress.status(f"copying {path}")
        return self._store.add_file(kind, self._folder / path)
