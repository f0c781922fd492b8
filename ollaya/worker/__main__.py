"""The worker's process. Each order imports what it needs, and only that."""

import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ollaya.runner import children
from ollaya.runner.codec import Failed, Log
from ollaya.util.advice import Interface
from ollaya.util.errors import InferenceFailed, OllayaError, StorageError, traceback_without_text
from ollaya.util.jsontext import JsonObject
from ollaya.worker import orders
from ollaya.worker.context import Context

if TYPE_CHECKING:
    from ollaya.worker.labelling import OpenProject


class Worker:
    """Carries out the daemon's orders, one at a time."""

    def __init__(self) -> None:
        self._replies = children.take_output()
        self._context = Context(lambda line: self._send(orders.ProgressLine(line)))
        self._project: OpenProject | None = None

    def serve(self, line: bytes) -> None:
        failure: OllayaError
        try:
            self._send(orders.Done(self._carry_out(orders.codec.decode(line))))
            return
        except OllayaError as error:
            failure = error
        except OSError as error:
            failure = StorageError(f"cannot read or write the store: {error}")
        except MemoryError:
            failure = InferenceFailed("the work ran out of memory; unload a model and try again")
        except Exception as error:
            self._send(Log(traceback_without_text(error)))
            failure = OllayaError(f"the work failed with {type(error).__name__}; see the log")
        failure.word_for(Interface.PAGE)
        self._send(Failed(failure.to_json()))

    def _carry_out(self, order: orders.Message) -> JsonObject:
        match order:
            case orders.DescribeUpload():
                from ollaya.worker.uploads import describe

                return describe(order)
            case orders.ImportRows():
                from ollaya.worker.project_files import import_rows

                return import_rows(self._context, order)
            case orders.WriteLabels():
                from ollaya.worker.project_files import write_labels

                return write_labels(self._context, order)
            case orders.GroupStates():
                from ollaya.worker.grouping import group_states

                return group_states(self._context, order)
            case orders.Open(project):
                from ollaya.worker.labelling import OpenProject

                self._project = OpenProject(self._context, project)
                return {}
            case orders.Teach():
                from ollaya.worker.teaching import teach_project

                return teach_project(self._context, order)
            case orders.AddCorrections():
                from ollaya.worker.teaching import add_corrections

                return add_corrections(self._context, order)
            case orders.AnswerRows():
                from ollaya.worker.answering import answer_project

                return answer_project(self._context, order)
        assert self._project
        assert isinstance(order, orders.LabellingOrder)
        return self._project.carry_out(order)

    def _send(self, message: orders.Message) -> None:
        self._replies.write(orders.codec.encode(message))
        self._replies.flush()


def _listen(lines: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        lines.put(line)
    os._exit(0)


def _yield_to_decisions() -> None:
    """Take only the CPU time that is spare, and be the first to go if memory runs out."""
    os.nice(19)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    children.ignore_signals()
    _yield_to_decisions()
    worker = Worker()
    lines = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    while True:
        worker.serve(lines.get())


if __name__ == "__main__":
    main()
