"""The built-in library: one JSON file a model, whose tags pin files on the hub.

A tag is either an entry or the name of the tag that it repeats. An entry may start `from` another
and replace its keys. Tags of networks that we build also come as `-fp32`, `-fp16` and `-int8`.
"""

import json
from importlib.resources import files

from ollaya.hardware import Precision
from ollaya.jsontext import JsonObject
from ollaya.names import DEFAULT_NAMESPACE, DEFAULT_REGISTRY, ModelName
from ollaya.settings import HUB_URL
from ollaya.store.manifest import Kind, Layer
from ollaya.store.recipe import Recipe

_FOLDER = files(__name__)
_DOCUMENTS = (Kind.ROUTER, Kind.DECISION, Kind.CALIBRATION, Kind.ARCH)


def names() -> list[str]:
    models = sorted(file.name[:-5] for file in _FOLDER.iterdir() if file.name.endswith(".json"))
    return [f"{model}:{tag}" for model in models for tag in _tags(model)]


def entry(model: str, tag: str) -> JsonObject:
    found = _tags(model)[tag]
    if isinstance(found, str):
        return entry(model, found)
    return {**entry(model, found["from"]), **found} if "from" in found else dict(found)


def recipe(name: ModelName) -> Recipe | None:
    if (name.registry, name.namespace) != (DEFAULT_REGISTRY, DEFAULT_NAMESPACE):
        return None
    tags = _tags(name.model)
    if name.tag in tags:
        return _recipe(entry(name.model, name.tag))
    base, _, precision = name.tag.rpartition("-")
    if base in tags and precision in tuple(Precision) and "arch" in entry(name.model, base):
        return _recipe(entry(name.model, base), precision)
    return None


def _tags(model: str) -> JsonObject:
    file = _FOLDER / f"{model}.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _recipe(pins: JsonObject, precision: str | None = None) -> Recipe:
    config, layers = pins["config"], []
    if "repository" in pins:
        repository, commit = pins["repository"], pins["commit"]
        config = {**config, "source": f"huggingface.co/{repository}@{commit}"}
        layers = [
            Layer(
                Kind[file["kind"].upper()],
                f"sha256:{file['sha256']}",
                file["size"],
                [f"{HUB_URL}/{repository}/resolve/{commit}/{file['path']}"],
                file.get("annotations", {}),
            )
            for file in pins["files"]
        ]
    made = {kind: pins[kind.name.lower()] for kind in _DOCUMENTS if kind.name.lower() in pins}
    made[Kind.LICENSE] = pins["license"].encode()
    if precision:
        made[Kind.PARAMS] = {"precision": precision}
    return Recipe(config, layers, made)
