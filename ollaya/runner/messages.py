"""What crosses a runner's pipes.

The parent sends an order. The child sends any number of notices, then that order's own reply,
`Failed` or `Stopped`. After a `Load` it takes one `Evaluate` after another. It ends when its input
closes, so a parent that is killed leaves none behind.
"""

import json
from array import array
from base64 import b64decode, b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import cattrs
from attrs import Factory, evolve, frozen
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from ollaya.core.hardware import Device, Placement, Precision
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.names import Registry
from ollaya.core.questions import Content, Options, Question
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner.codec import Codec, Failed, Log, Stopped
from ollaya.settings import Settings
from ollaya.util.errors import OllayaError, error_from_json
from ollaya.util.jsontext import JsonObject


@frozen(kw_only=True)
class ModelRef:
    """What a child needs to open a model.

    The manifest travels too: its name may be unwritten yet, or rewritten by now.
    """

    models: Path
    cache: Path | None
    device: Device
    threads: int
    home_registry: str
    name: str
    manifest: str

    @classmethod
    def of(cls, store: ModelStore, model: StoredModel) -> Self:
        return cls(
            models=store.settings.models,
            cache=store.settings.cache,
            device=store.settings.device,
            threads=store.settings.threads,
            home_registry=model.name.home.host,
            name=model.name.full,
            manifest=model.manifest_bytes.decode(),
        )

    def open(self) -> tuple[ModelStore, StoredModel]:
        settings = Settings(
            models=self.models,
            cache=self.cache,
            device=self.device,
            threads=self.threads,
            registry=Registry(self.home_registry),
        )
        store = ModelStore(settings)
        return store, StoredModel.parse(
            settings.name(self.name), self.manifest.encode(), store.read_blob
        )


@frozen
class Build:
    """Build a network's graph. The reply is `Built`."""

    model: ModelRef
    network: str
    precision: Precision


@frozen
class DescribeGguf:
    """Find out how to ask a GGUF. The reply is `Described`."""

    path: Path
    # The authors' decider_config.json, if the file is one of their models.
    decider_config: dict[str, Any] | None = None


@frozen
class Probe:
    """Check that a backend can use a device. The reply is `Probed`."""

    device: Device
    backend: str


@frozen
class Rehearse:
    """Load a model and run these jobs on it. The reply is `Evaluated`."""

    model: ModelRef
    jobs: list[Job]


@frozen
class Look:
    """Load an encoder of photos and run it on these images. The reply is `Seen`."""

    model: ModelRef
    images: list[str]


@frozen
class Load:
    """Load a model. The reply is `Loaded`."""

    model: ModelRef


@frozen
class Evaluate:
    """Run the job on each of the states. The reply is `Evaluated`."""

    # First, so that they can be read without the rest. None of them means the model's own.
    questions: list[Question]
    # It has no questions or state of its own.
    job: Job
    states: list[Content]

    def jobs(self, model: StoredModel) -> list[Job]:
        questions = self.questions or model.questions or ()
        return [evolve(self.job, state=state, questions=questions) for state in self.states]


@frozen
class Cancel:
    """Nobody waits for the current order any more."""


@frozen
class Ping:
    """Gets a `Pulse`, but only from a child whose work has advanced since the last one."""


@frozen
class Pulse:
    """The child's work has advanced."""


@frozen
class Building:
    """A load has begun, or finished, waiting for a graph to be built."""

    is_building: bool


@frozen
class Built:
    """A graph is in the cache."""

    folder: Path


@frozen
class Described:
    """What was found out about a GGUF."""

    # The file's `decision` layer, any `calibration`, and its number of `parameters`.
    facts: JsonObject


@frozen
class Probed:
    """Whether a device can be used."""

    # Why the device cannot be used, or None if it can.
    reason: str | None


@frozen
class Seen:
    """A vector for each image."""

    vectors: list[list[float]]


@frozen
class Loaded:
    """The model is ready. It is sent again if the model moves to another device."""

    placement: Placement


@frozen
class Evaluated:
    """A result or an error for each state."""

    evaluations: list[RawResult] = Factory(list)
    # The errors' bodies, by the indexes of their states.
    errors: dict[int, JsonObject] = Factory(dict)

    @classmethod
    def of(cls, results: Sequence[RawResult | OllayaError]) -> Self:
        return cls(
            evaluations=[each for each in results if isinstance(each, RawResult)],
            errors={i: r.to_json() for i, r in enumerate(results) if isinstance(r, OllayaError)},
        )

    @property
    def results(self) -> list[RawResult | OllayaError]:
        found: list[RawResult | OllayaError] = list(self.evaluations)
        for index, body in self.errors.items():
            found.insert(index, error_from_json(body))
        return found


OneShot = Build | DescribeGguf | Probe | Rehearse | Look
Order = OneShot | Load | Evaluate
Reply = Built | Described | Probed | Seen | Loaded | Evaluated
Message = Order | Cancel | Ping | Pulse | Building | Log | Reply | Failed | Stopped

# Both ends are ours, so nothing is validated, and users' JSON passes through uncopied.
_converter = cattrs.Converter(detailed_validation=False, omit_if_default=True)
_PLAIN_JSON = (Content, Options, JsonObject)
_converter.register_structure_hook_func(_PLAIN_JSON.__contains__, lambda raw, _: raw)
_converter.register_unstructure_hook_func(_PLAIN_JSON.__contains__, lambda raw: raw)
_converter.register_unstructure_hook(
    Question, make_dict_unstructure_fn(Question, _converter, source=override(omit=True))
)

# As text, a question's many logits would take longer to write and to read than to compute.
_converter.register_unstructure_hook(
    Logits,
    make_dict_unstructure_fn(
        Logits,
        _converter,
        _cattrs_omit_if_default=True,
        values=override(unstruct_hook=lambda values: b64encode(array("d", values)).decode()),
    ),
)
_converter.register_structure_hook(
    Logits,
    make_dict_structure_fn(
        Logits,
        _converter,
        values=override(struct_hook=lambda text, _: array("d", b64decode(text)).tolist()),
    ),
)


codec = Codec[Message](Message, _converter)


def decode_jobs(line: bytes, model: StoredModel) -> list[Job]:
    order = codec.decode(line)
    assert isinstance(order, Evaluate)
    return order.jobs(model)


def decode_questions(line: bytes, model: StoredModel) -> Sequence[Question]:
    """Return the questions of an encoded `Evaluate`, without parsing its states and images."""
    start = line.index(b":") + 1
    if line.startswith(b"[]", start):
        return model.questions or ()
    raw, _ = json.JSONDecoder().raw_decode(line.decode(), start)
    return _converter.structure(raw, list[Question])
