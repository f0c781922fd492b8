"""Asks the server about a file's rows."""

import time
from collections.abc import Sequence
from typing import Any

from ollaya.cli.output import note
from ollaya.cli.run_context import RunContext
from ollaya.core.results import Decision
from ollaya.tables import photos
from ollaya.tables.answer_sheet import InputRow
from ollaya.util.errors import (
    DecideTimeout,
    InferenceFailed,
    InputTooLong,
    InvalidInput,
    InvalidJson,
    InvalidRequest,
    Location,
    NotReady,
    OllayaError,
    QueueFull,
    RemoteError,
    RequestTooLarge,
)

# A busy server asks for a second's wait.
_BUSY_SECONDS = 1
_BUSY_TRIES = 120


def ask_server(
    context: RunContext, rows: Sequence[InputRow], *, again: bool = True
) -> list[Decision | str]:
    """Return each row's decision, or why it has none.

    A batch that fails as a whole is halved, until the row that is to blame stands alone.
    """
    if not rows:
        return []
    try:
        images = [photos.encoded(rows[0].photo)] if rows[0].photo else []
    except InvalidInput as error:
        return [str(error)]
    try:
        results = _retry_while_busy(context, [row.state for row in rows], images)
    except (InvalidJson, RequestTooLarge, InferenceFailed, DecideTimeout, InvalidRequest) as error:
        if len(rows) > 1:
            half = len(rows) // 2
            return ask_server(context, rows[:half]) + ask_server(context, rows[half:])
        if isinstance(error, InferenceFailed) and again:
            # The next request gets a fresh runner, so only a row that kills two is blamed.
            return ask_server(context, rows, again=False)
        return [_own_fault(error, rows[0])]
    replies: list[Decision | str] = []
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, OllayaError):
            replies.append(_own_fault(result, row))
        elif context.found_nothing_to_read(row.state, result):
            replies.append("state: it has no visible text")
        else:
            replies.append(result)
    return replies


def _own_fault(error: OllayaError, row: InputRow) -> str:
    """Return the error's message if the row is to blame.

    A fault in the questions, or of a remote server, would fail every row alike, and is raised.
    """
    row_fields: set[Location] = {("state",), ("images",)}
    if row.photo:
        # An issue about an image names no field.
        row_fields.add(())
    is_about_the_row = all(issue.loc[:1] in row_fields for issue in error.issues)
    if isinstance(error, RemoteError) or not (is_about_the_row or isinstance(error, InputTooLong)):
        raise error
    return str(error)


def _retry_while_busy(
    context: RunContext, states: list[Any], images: list[str]
) -> list[Decision | OllayaError]:
    for attempt in range(1, _BUSY_TRIES):
        try:
            return context.decide_many(states, images)
        except (QueueFull, NotReady):
            if attempt == 1:
                note("the server is busy; waiting")
            time.sleep(_BUSY_SECONDS)
    return context.decide_many(states, images)
