"""What every backend offers.

The daemon calls all but `why_unusable` and `open`, so only those two may import a native library.
"""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Protocol

from ollaya.backends.engine import Engine
from ollaya.core.hardware import Device, Precision
from ollaya.core.names import ModelName
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel

# Returns the folder of a network's graph. Building takes memory, so another process does it.
GraphFolder = Callable[[Network, Precision], Path]


class Backend(Protocol):
    """A library that runs networks, such as ONNX Runtime, on the models of one store."""

    # What a model's config has as its `engine` and its `model_format`.
    name: ClassVar[str]
    model_format: ClassVar[str]

    def __init__(self, store: ModelStore) -> None: ...

    @staticmethod
    def runs(model: StoredModel) -> bool:
        """Whether the model is one for this backend."""

    @staticmethod
    def require_installed(name: ModelName) -> None:
        """Raise `UnsupportedModel`, with the remedy, if its library is missing."""

    @staticmethod
    def why_unusable(device: Device) -> str | None:
        """Return why it cannot use that GPU, or None if it can."""

    def check(self, model: StoredModel) -> None:
        """Raise `UnsupportedModel` if the model lacks something that it needs to run."""

    def device_to_try(self, model: StoredModel) -> Device:
        """Return the device that the settings and the install suggest. It may not work."""

    def memory(self, model: StoredModel, device: Device) -> int:
        """Return how many bytes of this machine's memory the loaded model will take."""

    def quantisation(self, model: StoredModel, device: Device) -> str:
        """Return the kind of number that it runs the model in, as `/api/ps` shows it."""

    def open(
        self, model: StoredModel, network: Network, device: Device, graph_folder: GraphFolder
    ) -> Engine:
        """Load one of the model's networks. Raise `ModelLoadFailed`."""
