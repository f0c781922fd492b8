"""Reviewing a taught model: the states that it was unsure of, its rows, and their corrections."""

import re
from contextlib import suppress

import trio
from attrs import Factory, field, frozen

from ollaya.core.questions import Question
from ollaya.core.requests import NamedModel
from ollaya.datasets import stored_labels
from ollaya.datasets.own_columns import CHOSEN
from ollaya.models.stored import StoredModel
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.routes.row_lists import RowQuery, page_json
from ollaya.server.state import ServerState
from ollaya.store.manifest import Kind
from ollaya.store.rows import listing
from ollaya.store.rows.collection import Origin
from ollaya.store.rows.kept_states import KeptState, KeptStates
from ollaya.store.rows.owners import project_of
from ollaya.util import limits
from ollaya.util.durations import timestamp
from ollaya.util.errors import InvalidInput, InvalidRequest, Issue, NotFound, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import each, expect, list_of, matching, validate, wire
from ollaya.worker import orders

_state_id = matching(re.compile(r"[0-9a-f]{32}"), "a kept state's id")


def _state_ids(raw: object) -> list[str]:
    return list_of(_state_id, raw)


def _labels(raw: object) -> dict[str, str | None]:
    return each(expect(dict, raw).items(), lambda _, it: None if it is None else expect(str, it))


@frozen
class _Show(NamedModel):
    # The states that the caller has on its screen.
    hold: list[str] = field(factory=list, metadata=wire(_state_ids))


@frozen
class _Keep(NamedModel):
    keep: bool
    corrections: bool | None = None


@frozen
class _NamedState(NamedModel):
    id: str = field(metadata=wire(_state_id))


@frozen
class _Correct(NamedModel):
    labels: dict[str, str | None] = field(metadata=wire(_labels))
    id: str | None = field(default=None, metadata=wire(_state_id))
    ids: list[str] = field(default=Factory(list), metadata=wire(_state_ids))
    # False from a caller that picked from a list, which may be from before a rename.
    new: bool = True


@frozen
class _Clear(NamedModel):
    ids: list[str] | None = field(default=None, metadata=wire(_state_ids))
    corrections: bool | None = None


@frozen
class _Teach(NamedModel):
    stream: bool = True


async def show(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Show))
    model = _taught(server, request)
    server.keeper.hold(model.name, request.hold)

    def read(kept: KeptStates) -> JsonObject:
        questions = _questions(kept, model)
        return {
            "questions": {key: question.source for key, question in questions.items()},
            "states": [_state_json(each) for each in kept.to_review(model.digest, questions)],
            "waiting": listing.count_waiting(kept.collection, model.digest, questions),
            "corrections": kept.count_corrected(),
            "project": project_of(kept.collection),
        }

    about = {
        "keep": server.keeper.is_on(model.name),
        "most_states": limits.KEPT_STATES,
        "can_add": bool(model.manifest.first(Kind.ROWS)),
        "previous": _previous(server, model),
    }
    await call.reply_json(about | await server.keeper.use(model.name, read))


async def rows(server: ServerState, call: HttpCall) -> None:
    request, query = await call.parse(lambda b: (validate(b, NamedModel), validate(b, RowQuery)))
    model = _taught(server, request)

    def read(kept: KeptStates) -> JsonObject:
        return page_json(kept.collection, query, _questions(kept, model), lambda q: list(q.options))

    await call.reply_json(await server.keeper.use(model.name, read))


async def groups(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedModel))
    await server.keeper.use(_taught(server, request).name, lambda kept: None)
    async with call.while_connected():
        found = await server.workers.survey(orders.GroupStates(request.model))
    await call.reply_json(found)


async def keep(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Keep))
    name = _taught(server, request).name if request.keep else server.settings.name(request.model)
    if not request.keep:
        # This also moves any of the first format out of the folder, which is about to go.
        await server.keeper.use(name, lambda kept: None)
    await server.keeper.turn(name, on=request.keep)
    if not request.keep:
        await _clear_all(server, request, request.corrections)
    await call.reply()


async def photo(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _NamedState))

    def read(kept: KeptStates) -> bytes:
        if not listing.by_id(kept.collection, _row(kept, request.id)).has_photo:
            raise NotFound("that state has no photo")
        return kept.collection.photo_path(request.id).read_bytes()

    data = await server.keeper.use(server.settings.name(request.model), read)
    await call.reply(data, "application/octet-stream")


async def correct(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Correct))
    model = _taught(server, request)
    if not (keys := [*filter(None, [request.id]), *request.ids]):
        raise InvalidRequest.of(Issue(("id",), "Field required", "missing"))

    def write(kept: KeptStates) -> JsonObject:
        questions = _questions(kept, model)
        given = request.labels or dict.fromkeys(questions)
        values = {key: _value(questions, key, label, request.new) for key, label in given.items()}
        for row in [_row(kept, key) for key in keys]:
            kept.collection.note_pick(row, CHOSEN)
            for key, value in values.items():
                kept.collection.set_label(row, key, value, Origin.REVIEW)
        return {"labels": values}

    await call.reply_json(await server.keeper.use(model.name, write, writes=True))


async def clear(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Clear))
    if (keys := request.ids) is None:
        await _clear_all(server, request, request.corrections)
    else:
        name = server.settings.name(request.model)
        await server.keeper.use(name, lambda kept: kept.remove(keys), writes=True)
    await call.reply()


async def teach(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Teach))
    model = _taught(server, request)

    def count(kept: KeptStates) -> int:
        return listing.count_waiting(kept.collection, model.digest, _questions(kept, model))

    if not await server.keeper.use(model.name, count):
        raise InvalidInput("no kept state has a correction; give some their right labels first")

    async def work(on_line: OnLine) -> JsonObject:
        taught = await server.workers.run(orders.AddCorrections(request.model), on_line)
        with trio.CancelScope(shield=True):
            await server.follow_store()
        return taught

    await call.reply_after(work, request.stream)


async def _clear_all(server: ServerState, request: NamedModel, corrections: bool | None) -> None:
    """Delete the kept states. By default a correction goes only if the model has not learnt it."""
    name = server.settings.name(request.model)

    def write(kept: KeptStates) -> None:
        if corrections is None:
            with suppress(OllayaError):
                model = server.store.model(name)
                questions = _questions(kept, model)
                waiting = listing.waiting(kept.collection, model.digest, questions)
                listed = {each.row.key for each in kept.to_review(model.digest, questions)}
                kept.remove(row.key for row in waiting if row.key in listed)
        kept.clear(corrections=bool(corrections))

    await server.keeper.use(name, write, writes=True)


def _taught(server: ServerState, request: NamedModel) -> StoredModel:
    model = server.store.model(server.settings.name(request.model))
    if not model.taught_questions:
        raise InvalidInput(f"{model.name} is not a taught model, so it cannot be corrected")
    return model


def _questions(kept: KeptStates, model: StoredModel) -> dict[str, Question]:
    return stored_labels.questions_in(kept.collection, model.taught_questions)


def _row(kept: KeptStates, key: str) -> int:
    if (row := kept.collection.find(key)) is None:
        raise NotFound("that state is no longer kept")
    return row


def _value(
    questions: dict[str, Question], key: str, label: str | None, may_be_new: bool
) -> str | None:
    """Return the stored label for a correction, in which a score's levels go by their places."""
    if key not in questions:
        raise InvalidRequest.of(Issue(("labels",), f"the questions are {', '.join(questions)}"))
    if label is None or label in questions[key].options:
        return label
    message = "Input should be a label, a level's place, 'true' or 'false'"
    if questions[key].type == "choice":
        try:
            return stored_labels.stored_value(questions[key], label, may_be_new=may_be_new)
        except InvalidInput as error:
            message = str(error)
    raise InvalidRequest.of(Issue(("labels", key), message))


def _previous(server: ServerState, model: StoredModel) -> str | None:
    """Return the name of the model that this one replaced, if that is another."""
    with suppress(OllayaError):
        if server.store.model(model.name.previous).digest != model.digest:
            return str(model.name.previous)
    return None


def _state_json(kept: KeptState) -> JsonObject:
    row = kept.row
    return {
        "id": row.key,
        "state": row.state,
        "has_photo": row.has_photo,
        "kept_at": timestamp(kept.kept_at),
        "answers": kept.answers,
        "labels": row.values,
        "still_wrong": {each.question: each.answer for each in row.doubts if each.is_still_wrong},
    }
