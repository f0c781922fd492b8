"""The test double as a model in the store."""

import time
from functools import cached_property

from attrs import frozen

from ollaya.core.names import ModelName
from ollaya.core.questions import to_json
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.server.scripted.script import SCRIPTED, Double, Script
from ollaya.settings import Settings
from ollaya.store.manifest import Kind
from ollaya.util import limits
from ollaya.util.errors import (
    Forbidden,
)


@frozen(slots=False)
class ScriptedModel(StoredModel):
    """A model that has no networks, and takes whatever a real one might."""

    @cached_property
    def max_images(self) -> int:
        return limits.IMAGES

    @property
    def capabilities(self) -> list[str]:
        return ["choice", "score", "noul", "vision"]


class StoreWithScripted(ModelStore):
    """Lists the doubles without writing them, so that none outlives its server."""

    def __init__(self, settings: Settings, script: Script) -> None:
        super().__init__(settings)
        self._script = script
        self._started = time.time()

    def model(self, name: ModelName) -> StoredModel:
        if not (double := self._doubles.get(name)):
            return super().model(name)
        config = {
            "model_format": SCRIPTED,
            "family": "taught" if double.taught and double.questions else SCRIPTED,
            "description": "A test double with scripted answers",
        }
        made = {Kind.QUESTIONS: to_json(double.questions)} if double.questions else {}
        built, blobs = Recipe(config, [], {**made}).build(name)
        return ScriptedModel.parse(
            name, built.manifest_bytes, lambda layer: blobs[layer.digest], self._started
        )

    def copy(self, source: ModelName, destination: ModelName) -> None:
        if self._doubles.keys() & {source, destination}:
            raise Forbidden(
                "the test double cannot be copied or replaced; a script's models can name it"
            )
        super().copy(source, destination)

    def names(self) -> list[ModelName]:
        return list(dict.fromkeys([*super().names(), *self._doubles]))

    @property
    def _doubles(self) -> dict[ModelName, Double]:
        by_name = {self.settings.name(double.name): double for double in self._script.doubles}
        return {
            name: double
            for name, double in by_name.items()
            if not (double.unless_stored and self.manifest_path(name).exists())
        }
