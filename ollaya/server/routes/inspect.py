"""What is in the store, and what is loaded."""

import re
from contextlib import suppress

import trio
from attrs import asdict, frozen

from ollaya.core.questions import Questions
from ollaya.core.requests import NamedModel
from ollaya.models import resolve
from ollaya.models.stored import StoredModel
from ollaya.server.http.call import HttpCall
from ollaya.server.named_fields import fields_json
from ollaya.server.state import ServerState
from ollaya.sources import library
from ollaya.sources.recreate import license_text, modelfile
from ollaya.store.manifest import Kind
from ollaya.util.durations import timestamp
from ollaya.util.errors import ModelNotFound, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate


@frozen(kw_only=True)
class _ShowRequest(NamedModel):
    # With these, the reply says which of them the model cannot answer, and what each reads.
    questions: Questions | None = None


async def tags(server: ServerState, call: HttpCall) -> None:
    models = await trio.to_thread.run_sync(server.store.models)
    models.sort(key=lambda model: -model.modified_at)
    listed = [
        _identity(model)
        | {
            "modified_at": timestamp(model.modified_at),
            "size": model.manifest.size,
            "digest": model.digest,
            "details": _details(model),
        }
        | _remote(server, model)
        for model in models
    ]
    await call.reply_json({"models": listed})


async def pullable(server: ServerState, call: HttpCall) -> None:
    await call.reply_json({"models": await trio.to_thread.run_sync(library.catalogue)})


async def typesafe_models(server: ServerState, call: HttpCall) -> None:
    models = await trio.to_thread.run_sync(server.store.models)
    listed = [
        {
            "name": str(model.name),
            "description": model.config.description,
            "release_date": _release_date(model),
        }
        for model in sorted(models, key=lambda model: str(model.name))
    ]
    await call.reply_json({"models": listed})


async def running(server: ServerState, call: HttpCall) -> None:
    await server.follow_store()
    listed = []
    for slot in sorted(server.scheduler.slots.values(), key=lambda slot: str(slot.model.name)):
        model = slot.model
        runner = slot.runner
        expiry = slot.expires_at
        if runner:
            placement = runner.placement
            listed.append(
                _identity(model)
                | {
                    "size": (await runner.memory()).resident + placement.vram,
                    "digest": model.digest,
                    "details": _details(model) | {"quantization_level": placement.quantisation},
                    "expires_at": None if expiry is None else timestamp(expiry),
                    "size_vram": placement.vram,
                    "context_length": model.context_length,
                    "device": str(placement.device),
                }
            )
    await call.reply_json({"models": listed})


async def show(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _ShowRequest))
    model = resolve.find(server.store, request.model)
    config = model.config
    await call.reply_json(
        {
            "license": license_text(server.store, model),
            "modelfile": modelfile(server.store, model),
            "parameters": "\n".join(
                f"{k} {v}" for k, v in model.documents.get(Kind.PARAMS, {}).items()
            ),
            "questions": model.documents.get(Kind.QUESTIONS),
            "router": model.router
            and asdict(model.router, filter=lambda _, value: value is not None)
            | {"routes": {key: str(model.targets[key]) for key in model.router.routes}},
            "details": _details(model),
            "model_info": {
                "general.architecture": config.family,
                "general.description": config.description,
                "general.languages": config.languages,
                "general.license": config.license,
                "general.source": config.source,
                f"{config.family}.context_length": model.context_length,
                f"{config.family}.layout": model.decision.get("layout"),
            },
            "capabilities": _capabilities(server, model),
            "modified_at": timestamp(model.modified_at),
            "digest": model.digest,
        }
        | ({"fallback": str(model.fallback)} if model.fallback else {})
        | _remote(server, model)
        | (await _of_questions(server, model, request.questions) if request.questions else {})
    )


async def _of_questions(
    server: ServerState, model: StoredModel, questions: Questions
) -> JsonObject:
    causes = {
        key: {"cause": cause.name.lower(), "message": cause.value}
        for key, cause in resolve.unanswerable(server.store, model, questions).items()
    }
    return {"unanswerable": causes, "fields": await fields_json(server, model, questions)}


def _remote(server: ServerState, model: StoredModel) -> JsonObject:
    """Return the field that marks a model whose states may leave this machine, or nothing."""
    with suppress(OllayaError):
        if stage := resolve.remote_stage(server.store, model):
            address = server.settings.remote_address
            return {"remote": {"model": stage.remote_name, "url": address and address.url}}
    return {}


def _identity(model: StoredModel) -> JsonObject:
    return {"name": str(model.name), "model": str(model.name)}


def _details(model: StoredModel) -> JsonObject:
    config = model.config
    return {
        "parent_model": config.parent_model,
        "format": model.format,
        "family": config.family,
        "families": [config.family],
        "parameter_size": "" if model.router else config.parameter_size,
        "quantization_level": model.quantisation,
    }


def _release_date(model: StoredModel) -> str:
    stated = model.config.release_date or ""
    return stated if re.fullmatch(r"\d{4}-\d\d-\d\d", stated) else timestamp(model.modified_at)[:10]


def _capabilities(server: ServerState, model: StoredModel) -> list[str]:
    """Return what any of its stages can do. A router can do what all its targets can."""
    found: dict[str, None] = {}
    with suppress(ModelNotFound):
        for stage in server.store.stages(model, skip_missing=True):
            first, *others = resolve.answering_models(server.store, stage)
            for ability in first.capabilities:
                if all(ability in each.capabilities for each in others):
                    found[ability] = None
    return list(found)
