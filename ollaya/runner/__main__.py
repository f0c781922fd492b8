"""The child process. Each order imports what it needs, and only that."""

import logging
import os
import queue
import sys
import threading
import time
from pathlib import Path

from ollaya.core.hardware import Precision
from ollaya.core.jobs import EmbedJob
from ollaya.models.network import Network
from ollaya.runner import children, messages
from ollaya.runner.codec import Failed, Log, Stopped
from ollaya.runner.messages import Message, Reply
from ollaya.store.manifest import BadDocument
from ollaya.store.progress import Progress
from ollaya.util.errors import (
    Abandoned,
    InferenceFailed,
    ModelLoadFailed,
    OllayaError,
    traceback_without_text,
)

# Work advances if it uses the CPU, and also reaches its next chunk of rows in this time.
_LEAST_WORK_SECONDS = 0.001
_LONGEST_STEP_SECONDS = 900
_CANCEL = messages.codec.encode(messages.Cancel())
_PING = messages.codec.encode(messages.Ping())


class Parent(logging.Handler):
    """The other end of the pipes, which also gets this process's log."""

    def __init__(self) -> None:
        super().__init__()
        self._replies = children.take_output()
        self._requests: queue.SimpleQueue[tuple[bytes, Progress]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def next_order(self) -> tuple[Message, Progress]:
        line, progress = self._requests.get()
        return messages.codec.decode(line), progress

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Log(record.getMessage()))

    def send(self, message: Message) -> None:
        self._replies.write(messages.codec.encode(message))
        self._replies.flush()

    def _listen(self) -> None:
        progress = Progress()
        worked = 0.0
        for text in sys.stdin.buffer:
            if text == _CANCEL:
                progress.abandon()
            elif text == _PING:
                before = worked
                worked = time.process_time() - time.thread_time()
                is_stepping = time.monotonic() - progress.checked_at < _LONGEST_STEP_SECONDS
                if worked > before + _LEAST_WORK_SECONDS and is_stepping:
                    self.send(messages.Pulse())
            else:
                progress = Progress()
                self._requests.put((text, progress))
        os._exit(0)


class Child:
    """Carries out the parent's orders, one at a time."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent

    def serve_next(self) -> None:
        failure: type[OllayaError] = ModelLoadFailed
        reply: Message
        try:
            order, progress = self._parent.next_order()
            if isinstance(order, messages.Evaluate):
                failure = InferenceFailed
            reply = self._carry_out(order, progress)
        except Abandoned:
            reply = Stopped()
        except OllayaError as error:
            reply = Failed(error.to_json())
        except BadDocument as error:
            problem = f"the model is damaged or was deleted: {error}; pull it again"
            reply = Failed(failure(problem).to_json())
        except MemoryError:
            reply = Failed(failure("the model's process ran out of memory").to_json())
        except Exception as error:
            self._parent.send(Log(traceback_without_text(error)))
            problem = f"the model's process failed with {type(error).__name__}; see the log"
            reply = Failed(failure(problem).to_json())
        self._parent.send(reply)

    def _carry_out(self, order: Message, progress: Progress) -> Reply:
        match order:
            case messages.Evaluate():
                return self._evaluate(order, progress)
            case messages.Load(stored):
                return self._load(stored, progress)
            case messages.Rehearse(stored, jobs):
                self._load(stored, progress)
                return messages.Evaluated.of(self._model.evaluate_many(jobs, progress.check))
            case messages.Look(stored, images):
                self._load(stored, progress)
                return messages.Seen([self._vector(stored.name, image) for image in images])
            case messages.Build(stored, network, precision):
                from ollaya.backends.onnx.building import build_graph

                store, model = stored.open()
                return messages.Built(build_graph(store, model, model.networks[network], precision))
            case messages.DescribeGguf(path, decider_config):
                from ollaya.backends.llama.description import describe

                return messages.Described(describe(path, decider_config))
            case messages.Probe(device, backend):
                from ollaya.backends.registry import BACKENDS

                return messages.Probed(BACKENDS[backend].why_unusable(device))
        raise AssertionError("that message is no order")

    def _evaluate(self, order: messages.Evaluate, progress: Progress) -> Reply:
        before = self._model.placement
        try:
            jobs = order.jobs(self._stored)
            results = self._model.evaluate_many(jobs, progress.check, is_one_request=True)
        finally:
            if self._model.placement != before:
                self._parent.send(messages.Loaded(self._model.placement))
        return messages.Evaluated.of(results)

    def _vector(self, model: str, image: str) -> list[float]:
        (result,) = self._model.embed_many([EmbedJob(model, "", [image])])
        if isinstance(result, OllayaError):
            raise result
        return list(result.vector)

    def _load(self, stored: messages.ModelRef, progress: Progress) -> Reply:
        from ollaya.backends.loaded import LoadedModel
        from ollaya.runner.preparing import built_graph

        store, model = stored.open()

        def graph_folder(network: Network, precision: Precision) -> Path:
            self._parent.send(messages.Building(True))
            try:
                return built_graph(store, model, network, precision, progress)
            finally:
                self._parent.send(messages.Building(False))

        self._stored = model
        self._model = LoadedModel(store, model, graph_folder)
        return messages.Loaded(self._model.placement)


def main() -> None:
    children.ignore_signals()
    parent = Parent()
    children.log.addHandler(parent)
    child = Child(parent)
    while True:
        child.serve_next()


if __name__ == "__main__":
    main()
