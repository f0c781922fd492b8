"""A model that we describe ourselves: a library entry, or a checkpoint being imported."""

import os
from collections.abc import Sequence

from attrs import Factory, frozen

from ollaya.core.names import ModelName
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind, Layer, Manifest
from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject


@frozen
class Recipe:
    """A model's config and layers, before they are stored."""

    config: JsonObject
    # Layers whose bytes are elsewhere: at their URL, or in the store already.
    files: list[Layer] = Factory(list)
    # Layers made here. JSON is written out, and bytes are kept as they are.
    made: dict[Kind, JsonObject | bytes] = Factory(dict)
    # The files of rows that a taught model is made from.
    sources: Sequence[os.stat_result] = ()

    def build(self, name: ModelName) -> tuple[StoredModel, dict[str, bytes]]:
        """Return the model, and the bytes of the layers made here by digest."""
        layers = []
        blobs = {}
        for kind, content in {Kind.CONFIG: self.config, **self.made}.items():
            data = content if isinstance(content, bytes) else jsontext.indented(content)
            layers.append(Layer.of(kind, data))
            blobs[layers[-1].digest] = data
        manifest = Manifest(layers[0], [*self.files, *layers[1:]])
        return StoredModel.parse(
            name, manifest.to_bytes(), lambda layer: blobs[layer.digest]
        ), blobs
