"""Labelling a project's rows. The daemon keeps each label, and a worker picks and measures."""

import re
from collections.abc import Callable
from functools import partial

import trio
from attrs import field, frozen

from ollaya.core.levels import option_names
from ollaya.datasets import stored_labels
from ollaya.datasets.own_columns import CHOSEN, RANDOM, SKIPPED
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.routes.projects import NamedProject, ready_project
from ollaya.server.routes.row_lists import RowQuery, page_json, row_count, standing_json
from ollaya.server.state import ServerState
from ollaya.store.rows import listing
from ollaya.store.rows.collection import SKIP, Collection
from ollaya.store.rows.owners import project_owner
from ollaya.util.errors import InvalidInput, NotFound
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import matching, non_empty, validate, wire
from ollaya.worker import orders

_client = matching(re.compile(r"[\w-]{0,64}"), "up to 64 letters and digits")


@frozen
class _FromClient(NamedProject):
    # Any name that a tab or a device gives itself.
    client: str = field(default="", metadata=wire(_client), kw_only=True)


@frozen
class _Next(_FromClient):
    count: int = field(default=10, metadata=wire(row_count))
    stream: bool = False


@frozen
class _NamedRow(_FromClient):
    row: str


@frozen
class _Unlabel(_NamedRow):
    question: str


@frozen
class _Label(_Unlabel):
    label: str = field(metadata=wire(non_empty))
    new: bool = False


@frozen
class _Rename(_FromClient):
    question: str
    old: str = field(metadata=wire(non_empty, "from"))
    new: str = field(metadata=wire(non_empty, "to"))


async def next_rows(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Next))
    project = await ready_project(server, request)

    async def work(on_line: OnLine) -> JsonObject:
        order = orders.Next(request.count, request.client)
        found = await server.workers.label(project, order, on_line)
        return found | await _in_collection(server, request, lambda _: {}, writes=False)

    await call.reply_after(work, request.stream)


async def rows(server: ServerState, call: HttpCall) -> None:
    request, query = await call.parse(lambda b: (validate(b, _FromClient), validate(b, RowQuery)))
    await ready_project(server, request)

    def read(collection: Collection) -> JsonObject:
        return page_json(collection, query, stored_labels.questions_in(collection), option_names)

    await call.reply_json(await _in_collection(server, request, read, writes=False))


async def label(server: ServerState, call: HttpCall) -> None:
    def parse(body: JsonObject) -> _Unlabel:
        return validate(body, _Unlabel if body.get("label", "") is None else _Label)

    request = await call.parse(parse)

    def write(collection: Collection) -> JsonObject:
        questions = stored_labels.questions_in(collection)
        question = stored_labels.question_named(questions, request.question)
        value = None
        if isinstance(request, _Label):
            value = stored_labels.stored_value(question, request.label, may_be_new=request.new)
        collection.take_step(_row(collection, request.row), question.id, value, request.client)
        names = dict(zip(question.options, option_names(question), strict=True))
        return {"label": value and names.get(value, value)}

    await _change(server, call, request, write)


async def skip(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _NamedRow))

    def write(collection: Collection) -> JsonObject:
        collection.take_step(_row(collection, request.row), SKIP, SKIPPED, request.client)
        return {}

    await _change(server, call, request, write)


async def undo(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _FromClient))

    def write(collection: Collection) -> JsonObject:
        if not (undone := collection.undo(request.client)):
            return {"undone": None}
        row = listing.by_id(collection, undone[0])
        lacking = [key for key in stored_labels.questions_in(collection) if key not in row.values]
        guesses: JsonObject = {key: [] for key in lacking}
        described = {"id": f"{row.pick}-{row.key}", "state": row.state, "guesses": guesses}
        return {"undone": {"row": described, "question": undone[1] or None}}

    await _change(server, call, request, write)


async def rename(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Rename))

    def write(collection: Collection) -> JsonObject:
        questions = stored_labels.questions_in(collection)
        old = stored_labels.question_named(questions, request.question)
        questions[old.id], values = stored_labels.renamed(old, request.old, request.new)
        collection.relabel(old.id, values)
        sources = {key: question.source for key, question in questions.items()}
        collection.describe(collection.about | {"questions": sources})
        return {}

    await ready_project(server, request)
    # Its worker has read the answers' names.
    async with server.workers.closed(request.project):
        reply = await _in_collection(server, request, write, writes=True)
    await call.reply_json(reply)


async def estimates(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedProject))
    project = await ready_project(server, request)
    await call.reply_json(await server.workers.label(project, orders.GetEstimates()))


def _row(collection: Collection, row_id: str) -> int:
    """Return the row that an id names, and keep the pick that `next` put in front of its key."""
    pick, has_pick, key = row_id.rpartition("-")
    if pick not in (CHOSEN, RANDOM, ""):
        raise InvalidInput("there is no such row; take the next ones again")
    row = collection.require(key)
    # A row that a person looked for is no random one.
    collection.note_pick(row, pick if has_pick else CHOSEN)
    return row


async def _change(
    server: ServerState,
    call: HttpCall,
    request: _FromClient,
    write: Callable[[Collection], JsonObject],
) -> None:
    """Reply once the change is on disk. It is made even if the client leaves."""
    await ready_project(server, request)
    await call.reply_json(await _in_collection(server, request, write, writes=True))


async def _in_collection(
    server: ServerState,
    request: _FromClient,
    work: Callable[[Collection], JsonObject],
    *,
    writes: bool,
) -> JsonObject:
    """Return the work's result, with how the project's labelling then stands."""
    rows = server.store.rows
    opening = partial(rows.writing if writes else rows.reading, project_owner(request.project))

    def in_transaction() -> JsonObject:
        with opening() as collection:
            if not collection.id:
                raise NotFound("there is no such project; it may have been deleted")
            result = work(collection)
            questions = stored_labels.questions_in(collection)
            standing = standing_json(collection, questions, option_names)
            return standing | {"can_undo": collection.can_undo(request.client)} | result

    return await trio.to_thread.run_sync(in_transaction)
