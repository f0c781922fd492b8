"""The child process. Each task imports what it needs, and only that."""

import json
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ollaya.decision.jobs import Job
from ollaya.errors import (
    Abandoned,
    InferenceFailed,
    ModelLoadFailed,
    OllayaError,
    traceback_without_text,
)
from ollaya.jsontext import JsonObject
from ollaya.runner import children
from ollaya.store.manifest import BadDocument
from ollaya.store.progress import Progress

# Work advances if it uses the CPU, and also reaches its next chunk of rows in this time.
_LEAST_WORK_SECONDS, _LONGEST_STEP_SECONDS = 0.001, 900


class Parent(logging.Handler):
    """The other end of the pipes, which also gets this process's log."""

    def __init__(self) -> None:
        super().__init__()
        self._replies: BinaryIO = os.fdopen(os.dup(1), "wb")
        # What native libraries print may quote a prompt, and would break the replies.
        discard = os.open(os.devnull, os.O_WRONLY)
        os.dup2(discard, 1)
        os.dup2(discard, 2)
        self._requests: queue.SimpleQueue[tuple[bytes, Progress]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def answer(
        self, work: Callable[[JsonObject, Progress], object], failure: type[OllayaError]
    ) -> None:
        text, progress = self._requests.get()
        try:
            reply = {"result": work(json.loads(text), progress)}
        except Abandoned:
            reply = {"abandoned": True}
        except OllayaError as error:
            reply = error.to_json()
        except BadDocument as error:
            reply = failure(
                f"the model is damaged or was deleted: {error}; pull it again"
            ).to_json()
        except MemoryError:
            reply = failure("the model's process ran out of memory").to_json()
        except Exception as error:
            message = f"the model's process failed with {type(error).__name__}; see the log"
            reply = failure(message).to_json() | {"log": traceback_without_text(error)}
        self._send(reply)

    def emit(self, record: logging.LogRecord) -> None:
        self._send({"note": None, "log": record.getMessage()})

    def _send(self, message: JsonObject) -> None:
        self._replies.write(children.line(message))
        self._replies.flush()

    def _listen(self) -> None:
        progress, worked = Progress(), 0.0
        for text in sys.stdin.buffer:
            if text == children.CANCEL:
                progress.abandon()
            elif text == children.PING:
                before, worked = worked, time.process_time() - time.thread_time()
                is_stepping = time.monotonic() - progress.checked_at < _LONGEST_STEP_SECONDS
                if worked > before + _LEAST_WORK_SECONDS and is_stepping:
                    self._send({"note": None})
            else:
                progress = Progress(lambda line: self._send({"note": line["status"]}))
                self._requests.put((text, progress))
        os._exit(0)


class Tasks:
    def start(self, order: JsonObject, progress: Progress) -> object:
        return getattr(self, order["task"])(order, progress)

    def build(self, order: JsonObject, progress: Progress) -> object:
        from ollaya.engines.building import build_graph

        return str(build_graph(*children.ordered_model(order), order["precision"]))

    def describe_gguf(self, order: JsonObject, progress: Progress) -> object:
        from ollaya.engines.llama.description import describe

        return describe(Path(order["path"]))

    def probe(self, order: JsonObject, progress: Progress) -> object:
        from ollaya.engines.probe import why_unusable

        return why_unusable(order["device"], order["engine"])

    def load(self, order: JsonObject, progress: Progress) -> object:
        from ollaya.engines.loaded import LoadedModel

        self._model = LoadedModel(*children.ordered_model(order), progress)
        return self._model.placement._asdict()

    def evaluate(self, job: JsonObject, progress: Progress) -> object:
        return self._model.evaluate(Job.from_json(job), progress.check).to_json()


def main() -> None:
    # A service manager signals the whole group, and the parent decides when work ends.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    parent, tasks = Parent(), Tasks()
    children.log.addHandler(parent)
    parent.answer(tasks.start, ModelLoadFailed)
    while True:
        parent.answer(tasks.evaluate, InferenceFailed)


if __name__ == "__main__":
    main()
