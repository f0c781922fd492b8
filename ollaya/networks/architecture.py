"""The arch layer: enough about a network to build its graph from the weights."""

from typing import Self

from attrs import field, frozen

from ollaya.networks.families import FAMILIES
from ollaya.networks.families.base import Family
from ollaya.networks.heads import HEADS
from ollaya.networks.heads.base import Head
from ollaya.networks.tensors import Tensor
from ollaya.util.errors import InvalidRequest, Issue
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import only, validate


class BadArchitecture(ValueError):
    """The arch layer does not describe a network that we build. The text names the field."""


@frozen
class _Typed:
    type: str


@frozen(kw_only=True)
class _Weights:
    format: str = "safetensors"
    tensors: dict[str, Tensor] | None = None


@frozen(kw_only=True)
class _Outline:
    schema: int = field(metadata=only(1))
    backbone: _Typed
    head: _Typed
    weights: _Weights = _Weights()


@frozen
class Architecture:
    """A network's family and head."""

    backbone: Family
    head: Head
    # Where each tensor lies, for weights that are not safetensors and so have no header.
    tensors: dict[str, Tensor] | None = None

    @classmethod
    def from_json(cls, raw: JsonObject) -> Self:
        part: tuple[str, ...] = ()
        try:
            outline = validate(raw, _Outline)
            if outline.weights.format != "safetensors" and not outline.weights.tensors:
                raise BadArchitecture("weights.format: only safetensors is read")
            for name, known in ("backbone", FAMILIES), ("head", HEADS):
                if raw[name]["type"] not in known:
                    raise BadArchitecture(f"{name}.type: expected one of {', '.join(known)}")
            part = ("backbone",)
            backbone = validate(raw["backbone"], FAMILIES[outline.backbone.type])
            part = ("head",)
            head = validate(raw["head"], HEADS[outline.head.type])
        except InvalidRequest as error:
            first = error.issues[0]
            raise BadArchitecture(str(Issue((*part, *first.loc), first.msg))) from None
        return cls(backbone, head, outline.weights.tensors)
