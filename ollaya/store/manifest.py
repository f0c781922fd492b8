"""Manifests and the config layer, as the registry serves them. Their content is untrusted."""

import hashlib
import re
from enum import StrEnum
from typing import Any, Self

from attrs import Factory, evolve, field, frozen

from ollaya.core.hardware import Precision
from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidRequest
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, at_most, converter, expect, validate, wire

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


class Kind(StrEnum):
    """A layer's media type."""

    CONFIG = "application/vnd.ollaya.config.v1+json"
    GRAPH = "application/vnd.ollaya.graph.onnx"
    WEIGHTS = "application/vnd.ollaya.weights"
    GGUF = "application/vnd.ollaya.weights.gguf"
    PROJECTOR = "application/vnd.ollaya.projector.gguf"
    TOKENIZER = "application/vnd.ollaya.tokenizer"
    DECISION = "application/vnd.ollaya.decision"
    CALIBRATION = "application/vnd.ollaya.calibration"
    ROUTER = "application/vnd.ollaya.router"
    FALLBACK = "application/vnd.ollaya.fallback"
    REMOTE = "application/vnd.ollaya.remote"
    QUESTIONS = "application/vnd.ollaya.questions"
    PARAMS = "application/vnd.ollaya.params"
    LICENSE = "application/vnd.ollaya.license"
    ARCH = "application/vnd.ollaya.arch"
    # A taught model's arrays, which only its runner reads.
    HEADS = "application/vnd.ollaya.heads"
    # What a taught model keeps of its rows, which only `teach --add` reads.
    ROWS = "application/vnd.ollaya.rows"


# The small layers that say what a model is, which are read whole.
DOCUMENTS = frozenset(
    {
        Kind.CONFIG,
        Kind.DECISION,
        Kind.CALIBRATION,
        Kind.ROUTER,
        Kind.FALLBACK,
        Kind.REMOTE,
        Kind.QUESTIONS,
        Kind.PARAMS,
        Kind.ARCH,
    }
)


class BadDocument(ValueError):
    """A manifest or one of its JSON layers is malformed."""


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def parse_json(data: bytes, what: str) -> object:
    try:
        return jsontext.parse(data)
    except jsontext.JsonError as error:
        raise BadDocument(f"its {what} is not JSON: {error}") from None


def parse_document(data: bytes, what: str) -> JsonObject:
    document = parse_json(data, what)
    if not isinstance(document, dict):
        raise BadDocument(f"its {what} is not a JSON object")
    return document


def structure(raw: object, shape: Any, what: str) -> Any:
    try:
        return validate(raw, shape)
    except InvalidRequest as error:
        raise BadDocument(f"its {what} is malformed: {error.issues[0]}") from None


def _digest(raw: object) -> str:
    if not DIGEST.fullmatch(digest := expect(str, raw)):
        raise Fault("expected sha256: and 64 hex digits")
    return digest


def _size(raw: object) -> int:
    if not 0 <= (size := expect(int, raw)) < 2**50:
        raise Fault("expected a size in bytes")
    return size


@frozen
class Layer:
    """One blob of a model."""

    kind: str = field(metadata=wire(name="mediaType"))
    digest: str = field(metadata=wire(_digest))
    size: int = field(metadata=wire(_size))
    urls: list[str] = Factory(list)
    annotations: dict[str, str] = Factory(dict)

    @classmethod
    def of(cls, kind: str, data: bytes) -> Self:
        return cls(kind, digest_of(data), len(data))

    @property
    def hex(self) -> str:
        return self.digest.removeprefix("sha256:")

    @property
    def precision(self) -> Precision:
        """The precision of a published graph."""
        is_fp16 = self.annotations.get("org.ollaya.precision") == Precision.FP16
        return Precision.FP16 if is_fp16 else Precision.FP32

    def to_json(self) -> JsonObject:
        body: JsonObject = {"mediaType": self.kind, "digest": self.digest, "size": self.size}
        optional = {"urls": self.urls, "annotations": self.annotations}
        return body | {key: value for key, value in optional.items() if value}


def _layers(raw: object) -> list[Layer]:
    at_most(limits.MANIFEST_LAYERS, len(expect(list, raw)), "List")
    return converter.structure(raw, list[Layer])


@frozen
class Manifest:
    """The list of a model's blobs."""

    config: Layer
    layers: list[Layer] = field(metadata=wire(_layers))

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if len(data) > limits.MANIFEST_BYTES:
            raise BadDocument(f"its manifest is larger than {limits.MANIFEST_BYTES:,} bytes")
        manifest: Self = structure(parse_document(data, "manifest"), cls, "manifest")
        sizes = {layer.digest: layer.size for layer in manifest.blobs}
        if any(sizes[layer.digest] != layer.size for layer in manifest.blobs):
            raise BadDocument("its manifest gives one blob two sizes")
        if sum(layer.size for layer in manifest.documents) > limits.DOCUMENT_BYTES:
            raise BadDocument(f"its JSON layers are larger than {limits.DOCUMENT_BYTES:,} bytes")
        return manifest

    def to_bytes(self) -> bytes:
        return jsontext.indented(
            {
                "schemaVersion": 2,
                "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
                "config": self.config.to_json(),
                "layers": [layer.to_json() for layer in self.layers],
            }
        )

    @property
    def blobs(self) -> list[Layer]:
        return [self.config, *self.layers]

    @property
    def documents(self) -> list[Layer]:
        return [self.config, *(layer for layer in self.layers if layer.kind in DOCUMENTS)]

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.blobs)

    def all(self, kind: Kind) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind == kind]

    def first(self, kind: Kind) -> Layer | None:
        return next(iter(self.all(kind)), None)

    def replacing(self, layer: Layer) -> Self:
        if layer.kind == Kind.CONFIG:
            return evolve(self, config=layer)
        return evolve(self, layers=[*(old for old in self.layers if old.kind != layer.kind), layer])


@frozen(kw_only=True)
class Config:
    """The config layer, which describes a model to people."""

    model_format: str
    family: str
    parameter_size: str = ""
    description: str = ""
    license: str = ""
    context_length: int = 0
    languages: list[str] = Factory(list)
    source: str = ""
    release_date: str | None = None
    engine: str | None = None
    layout: str | None = None
    parent_model: str = ""
