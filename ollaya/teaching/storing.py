"""Writes a taught model: its readers' layers, and its own heads, questions and rows."""

from collections.abc import Sequence

from attrs import asdict, evolve

from ollaya.backends.onnx.graph_cache import parameter_count
from ollaya.core.names import ModelName
from ollaya.core.questions import Questions, to_json
from ollaya.layouts.taught.kernel import LAYOUT
from ollaya.models.compose import compose
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.sources.create import Changes, create_from_recipe
from ollaya.sources.importing.checkpoints import parameter_size
from ollaya.sources.recreate import license_text
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.teaching import rows_layer
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.features import Reader
from ollaya.teaching.fitting.heads import ModelFit
from ollaya.teaching.learning import Learnt
from ollaya.teaching.options import TeachRequest
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

_FAMILY = {"family": "taught", "layout": LAYOUT}


def store_model(
    store: ModelStore,
    request: TeachRequest,
    learnt: Learnt,
    earlier: EarlierModel | None,
    description: str,
) -> ModelName | None:
    """Store the model, and return the name that keeps any model which it replaces."""
    name = store.settings.name(request.name)
    settings = learnt.settings
    changes = Changes(
        model=request.name,
        description=description,
        parameters={"text": settings.text} if settings.text else {},
    )
    private_as = request.paths
    if earlier:
        parameters = earlier.model.documents.get(Kind.PARAMS, {}) | changes.parameters
        fallback = earlier.model.fallback.full if earlier.model.fallback else None
        changes = evolve(changes, parameters=parameters, fallback=fallback)
        private_as += map(store.blob_path, earlier.model.layers_from_rows)
    with store.writing(name), store.writing(name.previous):
        # Looked up again under the lock, which is what keeps their blobs from being collected.
        for origin in _origins(learnt.readers):
            if store.model(origin.name).digest != origin.digest:
                raise InvalidInput(f"{origin.name} changed while it was in use; teach again")
        rows = rows_layer.pack(learnt.fit, learnt.base_matrix, settings)
        recipe = _recipe(store, learnt.readers, learnt.fit, rows)
        recipe = evolve(recipe, sources=[path.stat() for path in private_as])
        create_from_recipe(store, recipe, changes, Progress(), keep_replaced=True)
        return name.previous if store.manifest_path(name.previous).exists() else None


def _recipe(store: ModelStore, readers: Sequence[Reader], fit: ModelFit, rows: bytes) -> Recipe:
    questions = to_json(Questions(tuple(fit.questions)))
    descriptions = [reader.description() for reader in readers]
    reader_fields = {key: value for each in descriptions for key, value in each.fields.items()}
    networks = {name: network for each in descriptions for name, network in each.networks.items()}
    arch, files = compose(networks)
    fitted = asdict(fit.fields)
    decision = {"engine": "onnx", **_FAMILY, **reader_fields, "questions": questions, **fitted}
    made: dict[Kind, JsonObject | bytes] = {
        Kind.DECISION: decision,
        Kind.QUESTIONS: questions,
        Kind.ARCH: arch,
        Kind.PARAMS: readers[0].model.documents[Kind.PARAMS],
    }
    origins = _origins(readers)
    if licences := [text for origin in origins if (text := license_text(store, origin))]:
        made[Kind.LICENSE] = "\n\n".join(licences).encode()
    return Recipe(_config(origins), files, made | {Kind.HEADS: fit.heads, Kind.ROWS: rows})


def _config(origins: Sequence[StoredModel]) -> JsonObject:
    """Return the encoder's config, with the size and the licences of all the models in it."""
    config = origins[0].documents[Kind.CONFIG] | _FAMILY | {"parent_model": ""}
    if len(origins) == 1:
        return config
    licences = (name for origin in origins for name in origin.config.license.split(" and "))
    return config | {
        "parameter_size": parameter_size(sum(map(parameter_count, origins))),
        "license": " and ".join(filter(None, dict.fromkeys(licences))),
    }


def _origins(readers: Sequence[Reader]) -> list[StoredModel]:
    return list({reader.origin.name: reader.origin for reader in readers}.values())
