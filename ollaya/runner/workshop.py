"""One-off work in a child process, which takes its memory and its crashes with it."""

import queue
import subprocess
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ollaya.engines import devices
from ollaya.errors import InvalidInput, ModelLoadFailed
from ollaya.jsontext import JsonObject
from ollaya.runner import children
from ollaya.store import graphs
from ollaya.store.model import Model
from ollaya.store.progress import Progress
from ollaya.store.store import Store

BUILDING, BUILT = "building graph", "built graph"


def _forward(output: IO[bytes], lines: "queue.SimpleQueue[bytes]") -> None:
    for text in output:
        lines.put(text)
    lines.put(b"")


def run_child(order: JsonObject, progress: Progress) -> Any:
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        children.COMMAND, stdin=pipe, stdout=pipe, env=children.environment(), bufsize=0
    ) as child:
        assert child.stdin and child.stdout
        reader = threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True)
        reader.start()
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(children.line(order))
            while True:
                progress.check()
                with suppress(queue.Empty):
                    if not (text := lines.get(timeout=0.1)).endswith(b"\n"):
                        raise ModelLoadFailed(
                            f"the {order['task']} process {children.ending(child.wait())}"
                        )
                    if "result" in (reply := children.read_reply(text)):
                        return reply["result"]
        finally:
            child.kill()
            reader.join()


class ProcessWorkshop:
    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def has_gpu(self) -> bool:
        device = devices.onnx_gpu(self._store.settings.device)
        return device is not None and self._why_unusable(device, "onnx") is None

    def require_device(self) -> None:
        """A device that was asked for by name must be there, for at least one engine."""
        device = self._store.settings.device
        if device not in ("auto", "cpu"):
            reasons = [self._why_unusable(device, engine) for engine in ("onnx", "llama")]
            if all(reasons):
                raise InvalidInput(
                    f"OLLAYA_DEVICE is {device}, but {', and '.join(map(str, reasons))}"
                )

    def precision(self, model: Model) -> str:
        return devices.precision(self._store, model, on_gpu=self.has_gpu)

    def memory_needed(self, model: Model) -> int:
        """On a GPU the weights are not in this machine's memory, and the engine judges the fit."""
        on_gpu = self.has_gpu or self._store.settings.device not in ("auto", "cpu")
        return 0 if on_gpu else devices.expected_memory(self._store, model)

    def graph_bytes(self, model: Model) -> int:
        if not model.architecture or graphs.find(self._store, model, self.precision(model)):
            return 0
        return graphs.expected_bytes(model, self.precision(model))

    def prepare(self, model: Model, progress: Progress) -> None:
        if model.architecture and not model.router:
            self.built_graph(model, self.precision(model), progress)

    def built_graph(self, model: Model, precision: str, progress: Progress) -> Path:
        if folder := graphs.find(self._store, model, precision):
            return folder
        progress.status(BUILDING)
        return Path(
            run_child(children.order("build", self._store, model, precision=precision), progress)
        )

    def describe_gguf(self, path: Path, progress: Progress) -> JsonObject:
        facts: JsonObject = run_child({"task": "describe_gguf", "path": str(path)}, progress)
        return facts

    def _why_unusable(self, device: str, engine: str) -> str | None:
        try:
            reason: str | None = run_child(
                {"task": "probe", "device": device, "engine": engine}, Progress()
            )
        except ModelLoadFailed as error:
            return str(error)
        return reason
