"""Joins networks into one model. `Network.of` takes them apart again."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from attrs import evolve

from ollaya.layouts.base import MAIN
from ollaya.models.network import NETWORK_ANNOTATION, Network
from ollaya.store.manifest import Layer
from ollaya.util.jsontext import JsonObject


class Component(NamedTuple):
    """An arch layer and the files that go with it."""

    arch: JsonObject
    # Weights and tokenizers. A network without weights of its own uses the main one's.
    files: list[Layer]

    @classmethod
    def of(cls, network: Network) -> Self:
        """Return a network as it would stand alone, whatever name it had in its model."""
        files = []
        for layer in *network.weights, *network.tokenizers:
            kept = {
                key: text for key, text in layer.annotations.items() if key != NETWORK_ANNOTATION
            }
            files.append(evolve(layer, annotations=kept))
        return cls(network.arch or {}, files)


def compose(networks: Mapping[str, Component]) -> Component:
    """Return the arch layer and the files of a model that has these networks, by name."""
    main = networks.get(MAIN, Component({"schema": 1}, []))
    others = {name: network for name, network in networks.items() if name != MAIN}
    if not others:
        return main
    named_files = [
        evolve(layer, annotations={NETWORK_ANNOTATION: name})
        for name, network in others.items()
        for layer in network.files
    ]
    arch = main.arch | {"networks": {name: network.arch for name, network in others.items()}}
    return Component(arch, [*main.files, *named_files])
