"""Named sets of questions."""

import trio
from attrs import field, frozen

from ollaya.core.presets import Preset
from ollaya.core.questions import to_json
from ollaya.core.requests import preset_name
from ollaya.server.http.call import HttpCall
from ollaya.server.state import ServerState
from ollaya.util.durations import timestamp
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate, wire


@frozen
class NamedPreset:
    """A body that names a preset."""

    name: str = field(metadata=wire(preset_name))


async def list_all(server: ServerState, call: HttpCall) -> None:
    presets = await trio.to_thread.run_sync(server.presets.all)
    await call.reply_json({"presets": [_body(p, [q.id for q in p.questions]) for p in presets]})


async def show(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedPreset))
    preset = server.presets.get(request.name)
    await call.reply_json(_body(preset, to_json(preset.questions)))


async def create(server: ServerState, call: HttpCall) -> None:
    preset = await call.parse(lambda body: validate(body | {"modified_at": None}, Preset))
    await trio.to_thread.run_sync(server.presets.save, preset)
    await call.reply()


async def delete(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedPreset))
    await trio.to_thread.run_sync(server.presets.delete, request.name)
    await call.reply()


def _body(preset: Preset, questions: object) -> JsonObject:
    fields = {
        "name": preset.name,
        "builtin": preset.modified_at is None,
        "description": preset.description,
        "questions": questions,
        "modified_at": None if preset.modified_at is None else timestamp(preset.modified_at),
    }
    return {key: value for key, value in fields.items() if value is not None}
