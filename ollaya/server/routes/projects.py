"""Labelling projects: uploading a file, saying what to ask, teaching, and downloading."""

import time
from functools import partial
from pathlib import Path

import trio
from attrs import asdict, evolve, field, frozen

from ollaya.core.modes import TextMode
from ollaya.core.questions import Questions, to_json
from ollaya.core.requests import member_of, model_name, writable_name
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.state import ServerState
from ollaya.sources import library
from ollaya.store import files
from ollaya.store.projects import PROJECT_ID, Project, ProjectFolder
from ollaya.tables.reading import Format, format_by_suffix, is_workbook
from ollaya.util import limits
from ollaya.util.durations import timestamp
from ollaya.util.errors import InvalidInput, NotFound, RequestTooLarge, storage_errors
from ollaya.util.jsontext import JsonObject
from ollaya.util.userfiles import open_privately
from ollaya.util.validation import (
    Fault,
    at_least,
    list_of,
    matching,
    non_empty,
    only,
    validate,
    wire,
)
from ollaya.worker import orders

_NAME_CHARACTERS = 200


def _encoding(raw: object) -> str:
    try:
        "".encode(name := non_empty(raw))
    except (LookupError, ValueError):
        raise Fault("Input should be an encoding, such as cp1252 or utf-16") from None
    return name


def _columns(raw: object) -> list[str]:
    at_least(1, len(names := list_of(non_empty, raw)), "List")
    return names


@frozen
class _Upload:
    name: str = field(metadata=wire(non_empty))
    encoding: str | None = field(default=None, metadata=wire(_encoding))
    column: str | None = None


@frozen
class NamedProject:
    """A body that names a project."""

    project: str = field(metadata=wire(matching(PROJECT_ID, "a project's id")))


@frozen
class _Update(NamedProject):
    text_columns: list[str] = field(metadata=wire(_columns))
    questions: Questions
    encoder: str | None = field(default=None, metadata=wire(model_name))
    text: TextMode | None = field(default=None, metadata=wire(member_of(TextMode)))


@frozen
class _WithModel(NamedProject):
    model: str = field(metadata=wire(writable_name))
    stream: bool = True


@frozen
class _Download(NamedProject):
    file: str = field(metadata=only("labels", "answers"))


async def list_all(server: ServerState, call: HttpCall) -> None:
    def described() -> list[JsonObject]:
        brief = ("id", "name", "created_at", "rows", "labelled", "model")
        whole = (_described(server, project) for project in server.projects.all())
        return [{key: each[key] for key in brief} for each in whole]

    await call.reply_json({"projects": await trio.to_thread.run_sync(described)})


async def show(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedProject))
    await call.reply_json(_described(server, server.projects.get(request.project)))


async def create(server: ServerState, call: HttpCall) -> None:
    upload = validate(call.query, _Upload)
    _require_small_enough(call.declared_length)
    name = upload.name[-_NAME_CHARACTERS:]
    with server.projects.new_folder(_suffix_for(name), call.declared_length) as folder:
        await _receive(call, folder)
        async with call.while_connected():
            order = orders.DescribeUpload(folder.rows, name, upload.encoding, upload.column)
            found = await server.workers.survey(order)
        project = Project(
            id=folder.path.name, name=name, suffix=folder.suffix, created_at=time.time(), **found
        )
        await trio.to_thread.run_sync(server.projects.save, project)
    await call.reply_json(_described(server, project))


async def update(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Update))
    project = server.projects.get(request.project)
    encoder = server.settings.name(request.encoder or project.encoder)
    if not library.has(encoder) and request.encoder not in (None, project.encoder):
        # Labelling pulls its encoder, which must not be a way to reach any other host.
        server.store.model(encoder)
    async with server.workers.closed(project.id):
        if server.projects.folder(project).labels.exists():
            raise InvalidInput("the project has labels; start another to ask other questions")
        project = evolve(
            project,
            text_columns=request.text_columns,
            questions=to_json(request.questions),
            encoder=request.encoder or project.encoder,
            text=request.text or project.text,
        )
        await trio.to_thread.run_sync(server.projects.save, project)
    await call.reply_json(_described(server, project))


async def teach(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _WithModel))
    project = require_questions(server, request)

    async def work(on_line: OnLine) -> JsonObject:
        started = time.time()
        taught = await server.workers.run(orders.Teach(project.id, request.model), on_line)
        with trio.CancelScope(shield=True):
            latest = evolve(
                server.projects.get(project.id),
                model=taught["model"],
                model_digest=server.store.model(server.settings.name(taught["model"])).digest,
                taught_at=started,
            )
            await trio.to_thread.run_sync(server.projects.save, latest)
            await server.follow_store()
        return taught

    await call.reply_after(work, request.stream)


async def answer(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _WithModel))
    order = orders.AnswerRows(require_questions(server, request).id, request.model)
    await call.reply_after(partial(server.workers.run, order), request.stream)


async def download(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Download))
    folder = server.projects.folder(server.projects.get(request.project))
    path = folder.labels if request.file == "labels" else folder.answers
    if not path.exists():
        raise NotFound(f"the project has no {request.file} yet")
    call.reply_headers["content-disposition"] = f'attachment; filename="{path.name}"'
    with storage_errors("read the project"), path.open("rb") as file:
        await call.reply_file(file, "application/octet-stream")


async def delete(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedProject))
    async with server.workers.closed(request.project):
        await trio.to_thread.run_sync(server.projects.delete, request.project)
    await call.reply()


def require_questions(server: ServerState, request: NamedProject) -> Project:
    """Return the project, or raise if it has no questions."""
    if not (project := server.projects.get(request.project)).questions:
        raise InvalidInput("the project has no questions yet; give them to /api/projects/update")
    return project


def _described(server: ServerState, project: Project) -> JsonObject:
    folder = server.projects.folder(project)
    fields = asdict(project)
    has_labels = folder.labels.exists()
    taught_at = fields.pop("taught_at")
    return fields | {
        "created_at": timestamp(project.created_at),
        "labelled": folder.read_progress()["labelled"],
        "has_labels": has_labels,
        "has_new_labels": has_labels and folder.labels.stat().st_mtime > taught_at,
    }


def _suffix_for(name: str) -> str:
    path = Path(name)
    if is_workbook(path):
        raise InvalidInput(f"{name} is a workbook; save its sheet as CSV UTF-8")
    declared = format_by_suffix(path)
    if declared is Format.JSON:
        return ".jsonl"
    if declared is Format.LINES:
        return ".txt"
    # One mail is not enough to label, and a name without a suffix is the caller's own label.
    if declared is Format.MAIL or (path.suffix and not declared):
        raise InvalidInput(f"cannot tell how {name} holds its rows; upload CSV, JSON or .txt")
    return ".tsv" if path.suffix.lower() == ".tsv" else ".csv"


def _require_small_enough(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise RequestTooLarge(
            f"the file is larger than {limits.UPLOAD_BYTES // limits.MIB} MiB; upload a part of "
            "it, as labelling needs at most 10,000 rows"
        )


async def _receive(call: HttpCall, folder: ProjectFolder) -> None:
    with open_privately(folder.rows, "xb", [folder.path.stat()]) as file:

        async def write(piece: bytes) -> None:
            _require_small_enough(file.tell() + len(piece))
            await trio.to_thread.run_sync(file.write, piece)

        await call.pass_body_to(write)
    await trio.to_thread.run_sync(files.sync, folder.rows)
