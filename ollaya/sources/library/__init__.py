"""The built-in library: one JSON file a model, whose tags pin files on the hub.

A tag is either an entry or the name of the tag that it repeats. An entry may start `from` another
and replace its keys, or `extend` one: objects are then merged at every depth, and null drops a key.
It may have further `networks`, each an entry or the name of one, and a file may name a `repository`
and `commit` of its own. Tags of networks that we build also come as `-fp32`, `-fp16` and `-int8`.
An entry that is `read_at_pull` takes its decision and arch layers from the configuration files at
its commit. One that is `fitted_as` a name takes the weights of its evidence from
`models/fitted.json`.
"""

import difflib
import json
import re
from collections.abc import Callable, Iterable
from importlib.resources import files

from ollaya.core.hardware import Precision
from ollaya.core.names import DEFAULT_NAMESPACE, DEFAULT_REGISTRY, ModelName
from ollaya.layouts.base import MAIN
from ollaya.models import fitted
from ollaya.models.compose import Component, compose
from ollaya.models.recipe import Recipe
from ollaya.settings import HUB_URL
from ollaya.store.manifest import Kind, Layer
from ollaya.util.errors import DigestMismatch
from ollaya.util.jsontext import JsonObject

# Gives the recipe for a repository on the hub, at a commit.
Describe = Callable[[str, str], Recipe]

_FOLDER = files(__name__)
_DOCUMENTS = (Kind.ROUTER, Kind.DECISION, Kind.CALIBRATION, Kind.ARCH)


def names() -> list[str]:
    models = sorted(
        file.name.removesuffix(".json") for file in _FOLDER.iterdir() if file.name.endswith(".json")
    )
    return [f"{model}:{tag}" for model in models for tag in _tags(model)]


def catalogue() -> list[JsonObject]:
    """Return each model's `name`, download `size`, `description`, and any `int8` form's name.

    Tags that repeat one are left out.
    """
    tags = (name.split(":") for name in names())
    return [
        {
            "name": f"{model}:{tag}".removesuffix(":latest"),
            "size": _download_size(entry(model, tag)),
            "description": entry(model, tag)["config"].get("description", ""),
            "int8": _int8_tag(model, tag),
        }
        for model, tag in tags
        if not isinstance(_tags(model)[tag], str)
    ]


def download_size(name: ModelName) -> int:
    """Return the bytes of a library model's files, or 0 for any other name."""
    return _download_size(pins) if (pins := _pins(name)) else 0


def _int8_tag(model: str, tag: str) -> str | None:
    pins = entry(model, tag)
    is_built_here = "arch" in pins or pins.get("read_at_pull")
    is_int8 = pins.get("params", {}).get("precision") == Precision.INT8
    return f"{model}:{tag}-{Precision.INT8}" if is_built_here and not is_int8 else None


def _download_size(pins: JsonObject) -> int:
    targets = pins.get("router", {}).get("routes", {}).values()
    routed = sum(_download_size(entry(*target.split(":"))) for target in targets)
    return routed + sum(layer.size for layer in _recipe(pins).files)


def entry(model: str, tag: str) -> JsonObject:
    found = _tags(model)[tag]
    if isinstance(found, str):
        return entry(model, found)
    own = {**entry(model, found["from"]), **found} if "from" in found else dict(found)
    if "extend" in found:
        own = _merged(entry(model, found["extend"]), found)
    if "networks" in own:
        own = _joined(own)
    if "fitted_as" in own:
        own["decision"] = fitted.with_weights(own["decision"], own["fitted_as"])
    return own


def name_of(layers: Iterable[Layer], family: str) -> str | None:
    """Return the tag of that family whose weights are those among the layers, if there is one."""
    wanted = _weights_among(layers)
    for name in names():
        model, tag = name.split(":")
        if wanted and not isinstance(_tags(model)[tag], str):
            pinned = _recipe(entry(model, tag))
            if (pinned.config["family"], _weights_among(pinned.files)) == (family, wanted):
                return name
    return None


def _weights_among(layers: Iterable[Layer]) -> set[str]:
    return {layer.digest for layer in layers if layer.kind in (Kind.WEIGHTS, Kind.GGUF)}


def near_match(name: str, stored: Iterable[str]) -> str | None:
    """Return a note if a name that is not in the store is close to a known one."""
    typed = name.lower().removesuffix(":latest")
    offered = [each.removesuffix(":latest") for each in names()]
    if "/" in typed or re.sub(r"-(int8|fp16|fp32)$", "", typed) in offered:
        return None
    known = [*(each.removesuffix(":latest") for each in stored), *offered]
    near = difflib.get_close_matches(typed, known, 1, 0.7)
    return (
        f"there is no {name} here; did you mean {near[0]}? Looking in the registry"
        if near
        else None
    )


def has(name: ModelName) -> bool:
    return _pins(name) is not None


def pinned_recipe(name: ModelName) -> Recipe | None:
    """Return what the library knows of a name without asking the hub."""
    return _recipe(pins) if (pins := _pins(name)) else None


def complete_recipe(name: ModelName) -> Recipe | None:
    """Return the recipe of a library model that a pull would take as it is, with no describing."""
    pins = _pins(name)
    is_complete = pins and not pins.get("read_at_pull") and "decision" in pins
    return _recipe(pins) if pins and is_complete else None


def recipe(name: ModelName, describe: Describe | None = None) -> Recipe | None:
    """Return the library's recipe for a name, if any.

    One that is `read_at_pull` needs `describe`.
    """
    if not (pins := _pins(name)):
        return None
    pinned = _recipe(pins)
    if not pins.get("read_at_pull"):
        return pinned
    assert describe
    found = describe(pins["repository"], pins["commit"])
    if {layer.digest for layer in found.files} != {layer.digest for layer in pinned.files}:
        raise DigestMismatch(f"the hub lists other files for {name} than those that are pinned")
    return Recipe(found.config | pinned.config, pinned.files, found.made | pinned.made)


def _pins(name: ModelName) -> JsonObject | None:
    if (name.registry, name.namespace) != (DEFAULT_REGISTRY, DEFAULT_NAMESPACE):
        return None
    tags = _tags(name.model)
    if name.tag in tags:
        return entry(name.model, name.tag)
    base, _, precision = name.tag.rpartition("-")
    if base in tags and precision in tuple(Precision):
        pins = entry(name.model, base)
        if "arch" in pins or pins.get("read_at_pull"):
            return pins | {"params": pins.get("params", {}) | {"precision": precision}}
    return None


def _tags(model: str) -> JsonObject:
    file = _FOLDER / f"{model}.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _merged(base: JsonObject, changes: JsonObject) -> JsonObject:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged


def _joined(own: JsonObject) -> JsonObject:
    """Return an entry of several networks, with what it takes from each of them filled in."""
    others = {
        name: entry(*part.split(":")) if isinstance(part, str) else part
        for name, part in own["networks"].items()
    }
    parts = {MAIN: own, **others} if "repository" in own else others
    arch, _ = compose({name: _component(part) for name, part in parts.items()})
    return own | {
        "parts": parts,
        "decision": own["decision"]
        | {name: part["decision"] for name, part in others.items() if "decision" in part},
        "arch": arch,
        "license": "\n\n".join(part["license"] for part in parts.values() if "license" in part),
    }


def _component(pins: JsonObject) -> Component:
    layers = [
        Layer(
            Kind[file["kind"].upper()],
            f"sha256:{file['sha256']}",
            file["size"],
            [_url(pins | file)],
            file.get("annotations", {}),
        )
        for file in pins.get("files", ())
    ]
    return Component(pins.get("arch", {}), layers)


def _url(file: JsonObject) -> str:
    return f"{HUB_URL}/{file['repository']}/resolve/{file['commit']}/{file['path']}"


def _recipe(pins: JsonObject) -> Recipe:
    parts = pins.get("parts", {MAIN: pins})
    config = pins["config"]
    pinned = [part for part in parts.values() if "repository" in part]
    if sources := [f"huggingface.co/{part['repository']}@{part['commit']}" for part in pinned]:
        config = config | {"source": ", ".join(sources)}
    _, layers = compose({name: _component(part) for name, part in parts.items()})
    made = {kind: pins[kind.name.lower()] for kind in _DOCUMENTS if kind.name.lower() in pins}
    made[Kind.LICENSE] = pins["license"].encode()
    if "params" in pins:
        made[Kind.PARAMS] = pins["params"]
    return Recipe(config, layers, made)
