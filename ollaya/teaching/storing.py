"""The layers of a taught model: its encoder's, any base's, and its own."""

import os
from collections.abc import Mapping, Sequence

from attrs import evolve, frozen

from ollaya.backends.onnx import graph_cache
from ollaya.core.modes import Overflow
from ollaya.core.names import ModelName
from ollaya.core.questions import Question, Questions, to_json
from ollaya.layouts.base import MAIN, Encoder
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.taught.kernel import BASE, as_base
from ollaya.models.compose import Component, compose
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.sources.checkpoints import parameter_size
from ollaya.sources.create import Changes, create_from_recipe
from ollaya.sources.recreate import license_text
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

_LAYOUT = "taught-kernel-v1"


@frozen
class Parts:
    """The encoder and any base that a model is taught on."""

    encoder: StoredModel
    base: StoredModel | None = None

    def __attrs_post_init__(self) -> None:
        main = self.encoder.networks.get(MAIN)
        if not (main and isinstance(main.layout, Encoder) and self.encoder.is_built_here):
            raise InvalidInput(
                f"{self.encoder.name} is not an encoder; use minilm, mpnet or dinov2, or import one"
            )
        for part in self.models:
            if part.fallback:
                raise InvalidInput(
                    f"{part.name} has a fallback, which a taught model cannot hold; teach on the "
                    "model that it was made from, then give the taught one a FALLBACK"
                )
        if self.base and (not self.base.is_built_here or self.base.config.family == "taught"):
            raise InvalidInput(
                f"{self.base.name} cannot be a base, as a router, a GGUF and a taught model "
                "cannot; use duo:en or duo:multilingual"
            )

    @property
    def models(self) -> list[StoredModel]:
        return [model for model in (self.encoder, self.base) if model]

    @property
    def has_token_table(self) -> bool:
        """Whether the encoder's engine can look a text's tokens up without running it."""
        network = self.encoder.networks[MAIN]
        assert network.architecture
        return isinstance(network.layout, Embedding) and not network.architecture.backbone.is_causal

    def as_they_will_run(self) -> tuple[StoredModel, StoredModel | None]:
        """Return the encoder and the base, with the settings that they have in the taught model."""

        def adjusted(model: StoredModel, decision: JsonObject) -> StoredModel:
            layers = {Kind.DECISION.value: decision, Kind.PARAMS.value: self._parameters}
            return evolve(model, documents=model.documents | layers)

        base = adjusted(self.base, as_base(self.base.decision)) if self.base else None
        return adjusted(self.encoder, _encoder_layer(self.encoder)), base

    @property
    def _parameters(self) -> JsonObject:
        parameters: JsonObject = {"overflow": Overflow.SELECT.value}
        if precision := self.encoder.parameters.precision:
            parameters["precision"] = precision
        return parameters

    def save(
        self,
        store: ModelStore,
        changes: Changes,
        questions: Sequence[Question],
        fitted: JsonObject,
        arrays: Mapping[Kind, bytes],
        sources: Sequence[os.stat_result],
    ) -> ModelName | None:
        """Store the taught model, and return the name that keeps any model which it replaces.

        `fitted` are fields of its decision layer.
        """
        name = store.settings.name(changes.model)
        with store.writing(name), store.writing(name.previous):
            # Looked up again under the lock, which is what keeps their blobs from being collected.
            for part in self.models:
                if store.model(part.name).digest != part.digest:
                    raise InvalidInput(f"{part.name} changed while it was in use; teach again")
            recipe = evolve(self._recipe(store, questions, fitted), sources=sources)
            recipe.made.update(arrays)
            create_from_recipe(store, recipe, changes, Progress(), keep_replaced=True)
            return name.previous if store.manifest_path(name.previous).exists() else None

    def are_those_of(self, taught: StoredModel) -> bool:
        weights = [
            {layer.digest for model in group for layer in model.manifest.all(Kind.WEIGHTS)}
            for group in (self.models, [taught])
        ]
        layers = _encoder_layer(self.encoder), self.base and self.base.decision
        return weights[0] == weights[1] and layers == (
            taught.decision["encoder"],
            taught.decision.get("base"),
        )

    def _recipe(
        self, store: ModelStore, questions: Sequence[Question], fitted: JsonObject
    ) -> Recipe:
        encoder = self.encoder
        names = {"family": "taught", "layout": _LAYOUT}
        asked = to_json(Questions(tuple(questions)))
        decision: JsonObject = {"engine": "onnx", **names, "encoder": _encoder_layer(encoder)}
        decision |= {"questions": asked, **fitted}
        config = encoder.documents[Kind.CONFIG] | names | {"parent_model": ""}
        networks = {MAIN: Component.of(encoder.networks[MAIN])}
        if self.base:
            decision["base"] = self.base.decision
            networks |= {
                BASE + name: Component.of(each) for name, each in self.base.networks.items()
            }
            config |= {
                "parameter_size": parameter_size(
                    sum(map(graph_cache.parameter_count, self.models))
                ),
                "license": " and ".join(
                    dict.fromkeys(
                        name
                        for part in self.models
                        for name in part.config.license.split(" and ")
                        if name
                    )
                ),
            }
        arch, files = compose(networks)
        made: dict[Kind, JsonObject | bytes] = {
            Kind.DECISION: decision,
            Kind.QUESTIONS: asked,
            Kind.ARCH: arch,
            Kind.PARAMS: self._parameters,
        }
        if licences := [text for part in self.models if (text := license_text(store, part))]:
            made[Kind.LICENSE] = "\n\n".join(licences).encode()
        return Recipe(config, files, made)


def _encoder_layer(encoder: StoredModel) -> JsonObject:
    """Return the encoder's decision layer. A taught model lends the one that it was taught on."""
    layer = encoder.decision
    if layer["layout"] == "taught-heads-v1":
        return {"layout": "embedding-v1"} | {k: layer[k] for k in ("max_len", "special_tokens")}
    return dict(layer["encoder"]) if layer["layout"] == _LAYOUT else layer
