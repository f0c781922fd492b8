"""Finds which fields a model would read for some questions, by asking it about a made-up state."""

from collections.abc import Sequence

from ollaya.core.paths import explicit_paths
from ollaya.core.questions import Question, Questions, as_text
from ollaya.core.requests import DecideRequest
from ollaya.core.results import FieldsRead, Unanswerable
from ollaya.models import resolve
from ollaya.models.stored import StoredModel
from ollaya.pipeline.plan import Planner
from ollaya.server import serving
from ollaya.server.scripted.doubles import ScriptedModel
from ollaya.server.state import ServerState
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject

_SOME_TEXT = "This is a text."


async def fields_json(
    server: ServerState, model: StoredModel, questions: Sequence[Question]
) -> JsonObject:
    """Return the `fields` of `/api/show`. Only the model can tell a relation, so this loads it."""
    paths = {question.id: _paths(question) for question in questions}
    naming = Questions(tuple(question for question in questions if paths[question.id]))
    layout = model.known_layout
    if not naming or isinstance(model, ScriptedModel) or (layout and not layout.reads_fields):
        return {}
    if model.remote_name:
        return {}
    if resolve.remote_stage(server.store, model):
        # Describing a model sends nothing away.
        model = model.without_fallback()
    state = {path: _SOME_TEXT for own in paths.values() for path in own}
    request = DecideRequest(model=str(model.name), state=state, questions=naming, draft=True)
    try:
        plan = Planner(server.store, request, model).plan(state)
        prepared = serving.prepare(server, {}, [plan], request)
        reply = await serving.carry_out(server, prepared, lambda _: None)
    except OllayaError:
        # The rest of the description does not need a model that can be loaded now.
        return {}
    return {key: _json(read) for key, read in reply.fields.items()}


def _paths(question: Question) -> list[str]:
    texts = map(as_text, (question.instructions, *question.options.values()))
    return [path for text in texts for path in explicit_paths(text)]


def _json(read: FieldsRead) -> JsonObject:
    is_unknown = read.unanswerable is Unanswerable.NO_RELATION
    relation = "unknown" if is_unknown else read.relation
    return {"paths": read.paths, "relation": relation, "negated": read.is_negated}
