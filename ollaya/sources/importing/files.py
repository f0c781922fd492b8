"""A checkpoint's files, whether they are in a folder or on the hub."""

from typing import Any, Protocol

from attrs import Factory, define

from ollaya.networks.tensors import Tensor
from ollaya.store.manifest import BadDocument, Kind, Layer, parse_document, parse_json
from ollaya.util.jsontext import JsonObject


class Checkpoint(Protocol):
    """A checkpoint's files."""

    label: str
    paths: list[str]

    def read(self, path: str) -> bytes: ...

    def tensors(self, path: str) -> dict[str, Tensor]: ...

    def layer(self, kind: Kind, path: str) -> Layer:
        """Return the file as a layer. For a folder, this copies it into the store."""


@define
class Description:
    """What its configuration files say of a checkpoint."""

    family: str
    decision: JsonObject
    backbone: JsonObject
    head: JsonObject
    calibration: JsonObject = Factory(dict)
    questions: JsonObject | None = None
    # Files of weights beside the network's own, in the order of the head's `dense`.
    dense_files: list[str] = Factory(list)
    # Tensors that it must have, each with the length of its first axis if that is known.
    needs: dict[str, int | None] = Factory(dict)
    # Its config.json, if transformers is what its authors run it with.
    transformers_config: JsonObject = Factory(dict)


def document(checkpoint: Checkpoint, path: str) -> JsonObject:
    """Return a JSON file's object, or an empty one if there is no such file."""
    return parse_document(checkpoint.read(path), path) if path in checkpoint.paths else {}


def listing(checkpoint: Checkpoint, path: str) -> list[Any]:
    found = parse_json(checkpoint.read(path), path) if path in checkpoint.paths else []
    if not isinstance(found, list):
        raise BadDocument(f"its {path} is not a list")
    return found
