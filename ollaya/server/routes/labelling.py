"""Labelling a project's rows."""

from functools import partial

from attrs import field, frozen

from ollaya.server.http.call import HttpCall
from ollaya.server.routes.projects import NamedProject, require_questions
from ollaya.server.state import ServerState
from ollaya.util.validation import Fault, expect, non_empty, validate, wire
from ollaya.worker import orders

_MOST_ROWS = 100


def _count(raw: object) -> int:
    if not 1 <= (count := expect(int, raw)) <= _MOST_ROWS:
        raise Fault(f"Input should be a number from 1 to {_MOST_ROWS}")
    return count


@frozen
class _Next(NamedProject):
    count: int = field(default=10, metadata=wire(_count))
    stream: bool = False


@frozen
class _NamedRow(NamedProject):
    row: str


@frozen
class _Label(_NamedRow):
    question: str
    label: str = field(metadata=wire(non_empty))
    new: bool = False


async def next_rows(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Next))
    project = require_questions(server, request)
    order = orders.Next(request.count)
    await call.reply_after(partial(server.workers.label, project, order), request.stream)


async def label(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Label))
    order = orders.SetLabel(request.row, request.question, request.label, request.new)
    await _carry_out(server, call, request, order)


async def skip(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _NamedRow))
    await _carry_out(server, call, request, orders.Skip(request.row))


async def undo(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedProject))
    await _carry_out(server, call, request, orders.Undo())


async def estimates(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedProject))
    await _carry_out(server, call, request, orders.GetEstimates())


async def _carry_out(
    server: ServerState, call: HttpCall, request: NamedProject, order: orders.LabellingOrder
) -> None:
    """Reply with the order's result. It goes on if the client leaves, so that a label is kept."""
    await call.reply_json(await server.workers.label(require_questions(server, request), order))
