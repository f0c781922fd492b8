"""Reviewing a taught model: keeping the states that it was unsure of, and adding corrections."""

from contextlib import suppress

import trio
from attrs import field, frozen

from ollaya.core.questions import to_json
from ollaya.core.requests import NamedModel
from ollaya.models.stored import StoredModel
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.state import ServerState
from ollaya.store.kept_states import STATE_ID, KeptState, KeptStates
from ollaya.store.manifest import Kind
from ollaya.util import limits
from ollaya.util.durations import timestamp
from ollaya.util.errors import InvalidInput, InvalidRequest, Issue, NotFound, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import list_of, matching, validate, wire
from ollaya.worker import orders

_LABEL_CHARACTERS = 200
_state_id = matching(STATE_ID, "a kept state's id")


@frozen
class _Keep(NamedModel):
    keep: bool


@frozen
class _NamedState(NamedModel):
    id: str = field(metadata=wire(_state_id))


@frozen
class _Correct(_NamedState):
    labels: dict[str, str]


@frozen
class _Clear(NamedModel):
    ids: list[str] | None = field(default=None, metadata=wire(lambda raw: list_of(_state_id, raw)))


@frozen
class _Teach(NamedModel):
    stream: bool = True


async def show(server: ServerState, call: HttpCall) -> None:
    model = _taught(server, await call.parse(lambda body: validate(body, NamedModel)))
    is_on, states = await server.keeper.use(model.name, lambda kept: (kept.is_on, kept.all()))
    await call.reply_json(
        {
            "keep": is_on,
            "most_states": limits.KEPT_STATES,
            "questions": to_json(model.taught_questions),
            "can_add": bool(model.manifest.first(Kind.ROWS)),
            "previous": _previous(server, model),
            "states": [_state_json(each) for each in states if each.added_to != model.digest],
        }
    )


async def keep(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Keep))
    name = _taught(server, request).name if request.keep else server.settings.name(request.model)
    await server.keeper.use(name, KeptStates.turn_on if request.keep else KeptStates.turn_off)
    await call.reply()


async def photo(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _NamedState))

    def read(kept: KeptStates) -> bytes:
        if not kept.get(request.id).has_photo:
            raise NotFound("that state has no photo")
        return kept.photo_path(request.id).read_bytes()

    data = await server.keeper.use(server.settings.name(request.model), read)
    await call.reply(data, "application/octet-stream")


async def correct(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Correct))
    model = _taught(server, request)
    questions = {question.id: question for question in model.taught_questions}
    for key, label in request.labels.items():
        if key not in questions:
            raise InvalidRequest.of(Issue(("labels",), f"the questions are {', '.join(questions)}"))
        may_be_new = questions[key].type == "choice" and 0 < len(label.strip()) <= _LABEL_CHARACTERS
        if not (label in questions[key].options or may_be_new):
            message = "Input should be a label, a level's place, 'true' or 'false'"
            raise InvalidRequest.of(Issue(("labels", key), message))
    await server.keeper.use(model.name, lambda kept: kept.correct(request.id, request.labels))
    await call.reply()


async def clear(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Clear))
    await server.keeper.use(
        server.settings.name(request.model),
        lambda kept: kept.clear() if request.ids is None else kept.remove(request.ids),
    )
    await call.reply()


async def teach(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Teach))
    model = _taught(server, request)
    states = await server.keeper.use(model.name, KeptStates.all)
    learnt = [each.id for each in states if each.added_to == model.digest]
    corrected = [each for each in states if each.labels and each.id not in learnt]
    if not corrected:
        raise InvalidInput("no kept state has a correction; give some their right labels first")

    def note_added(kept: KeptStates) -> None:
        # The model that is now the previous one has those too, so they are never needed again.
        kept.remove(learnt)
        kept.mark_added(corrected, server.store.model(model.name).digest)

    async def work(on_line: OnLine) -> JsonObject:
        taught = await server.workers.run(orders.AddCorrections(request.model, corrected), on_line)
        with trio.CancelScope(shield=True):
            await server.keeper.use(model.name, note_added)
            await server.follow_store()
        return taught

    await call.reply_after(work, request.stream)


def _taught(server: ServerState, request: NamedModel) -> StoredModel:
    model = server.store.model(server.settings.name(request.model))
    if not model.taught_questions:
        raise InvalidInput(f"{model.name} is not a taught model, so it cannot be corrected")
    return model


def _previous(server: ServerState, model: StoredModel) -> str | None:
    """Return the name of the model that this one replaced, if that is another."""
    with suppress(OllayaError):
        if server.store.model(model.name.previous).digest != model.digest:
            return str(model.name.previous)
    return None


def _state_json(kept: KeptState) -> JsonObject:
    return {
        "id": kept.id,
        "state": kept.state,
        "has_photo": kept.has_photo,
        "kept_at": timestamp(kept.kept_at),
        "answers": kept.answers,
        "labels": kept.labels,
    }
