"""Asks about live rows until they are answered, through restarts and changes of the model."""

import threading
import time
from collections.abc import Callable, Sequence

from ollaya.cli.files.row_answers import ask_server
from ollaya.cli.output import note
from ollaya.cli.run_context import ModelReplaced, RunContext
from ollaya.core.results import Decision
from ollaya.tables.answer_sheet import InputRow
from ollaya.util.errors import (
    InvalidInput,
    InvalidRequest,
    ModelNotFound,
    NoServer,
    NotReady,
    QueueFull,
    RemoteError,
)
from ollaya.util.jsontext import JsonObject

_RETRY_SECONDS = 0.5


class Outlasting:
    """Asks for any number of threads."""

    def __init__(self, context: RunContext, table_columns: Callable[[], object] | None) -> None:
        """`table_columns` returns the columns of answers, if the output cannot get others."""
        self._context = context
        self._table_columns = table_columns
        self._first_columns = table_columns and table_columns()
        self._lock = threading.Lock()
        self._is_waiting = False
        # A server of our own would take the port from the one that is restarting.
        context.client.start_no_server()

    def ask(self, rows: Sequence[InputRow]) -> list[Decision | str]:
        while True:
            try:
                replies = self._ask_the_latest_model(rows)
            except (NoServer, NotReady, QueueFull, ModelNotFound, RemoteError) as error:
                self._set_waiting(True, f"waiting, and no row is lost: {error}")
                time.sleep(_RETRY_SECONDS)
            else:
                if rows:
                    self._set_waiting(False, "the model answers again")
                return replies

    def _ask_the_latest_model(self, rows: Sequence[InputRow]) -> list[Decision | str]:
        while True:
            with self._lock:
                known = self._context.shown
                self._require_the_same_columns()
            try:
                replies = ask_server(self._context, rows)
            except (ModelReplaced, InvalidRequest):
                if not self._follow_the_model(known):
                    raise
            else:
                # Another thread may have gone on to a new model in mid-request.
                if self._context.shown is known:
                    return replies

    def _follow_the_model(self, known: list[JsonObject]) -> bool:
        """Take up the model that has the name now, and return whether that is another."""
        with self._lock:
            if self._context.shown is not known:
                return True
            is_new = self._context.take_up_replacement()
            if is_new:
                note(f"{self._context.request['model']} has changed; going on with the new model")
            return is_new

    def _require_the_same_columns(self) -> None:
        if self._table_columns and self._table_columns() != self._first_columns:
            raise InvalidInput(
                "the new model's answers need other columns; choose another --output, "
                "best a .jsonl file"
            )

    def _set_waiting(self, is_waiting: bool, text: str) -> None:
        with self._lock:
            if is_waiting != self._is_waiting:
                self._is_waiting = is_waiting
                note(text)
