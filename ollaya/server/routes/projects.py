"""Labelling projects: uploading a file, saying what to ask, teaching, and downloading."""

import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from attrs import Factory, asdict, evolve, field, frozen

from ollaya.core.modes import TextMode
from ollaya.core.questions import Questions, to_json
from ollaya.core.requests import member_of, model_name, writable_name
from ollaya.datasets import stored_labels
from ollaya.datasets.own_columns import PICK
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.state import ServerState
from ollaya.sources import library
from ollaya.store import files
from ollaya.store.projects import PROJECT_ID, Project, ProjectFolder
from ollaya.store.rows import listing
from ollaya.store.rows.collection import Totals
from ollaya.store.rows.owners import project_owner
from ollaya.tables.names import fold
from ollaya.tables.parsing import Format
from ollaya.tables.reading import format_by_suffix, is_workbook
from ollaya.util import limits
from ollaya.util.durations import timestamp
from ollaya.util.errors import (
    Forbidden,
    InvalidInput,
    NotFound,
    OllayaError,
    RequestTooLarge,
    storage_errors,
)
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
    header: str = field(default="true", metadata=only("true", "false"))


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
    # By question id: a column of the file whose labels are taken.
    label_columns: dict[str, str] = Factory(dict)


@frozen
class _Header(NamedProject):
    header: bool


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
    await _reply_with(server, call, request.project)


async def create(server: ServerState, call: HttpCall) -> None:
    upload = validate(call.query, _Upload)
    _require_small_enough(call.declared_length)
    name = upload.name[-_NAME_CHARACTERS:]
    with server.projects.new_folder(_suffix_for(name), call.declared_length) as folder:
        await _receive(call, folder)
        async with call.while_connected():
            adds_header = upload.header == "false"
            order = orders.DescribeUpload(
                folder.rows, name, upload.encoding, upload.column, adds_header
            )
            found = await server.workers.survey(order)
        project = Project(
            id=folder.path.name, name=name, suffix=folder.suffix, created_at=time.time(), **found
        )
        await trio.to_thread.run_sync(server.projects.save, project)
    await _reply_with(server, call, project.id)


async def header(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Header))
    async with server.workers.closed(request.project):
        project = await _project(server, request.project)
        if project.questions:
            raise InvalidInput("the project has questions already; upload the file again")
        if request.header != project.has_header:
            await _read_again(server, project)
    await _reply_with(server, call, project.id)


async def update(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Update))
    project = await _project(server, request.project)
    encoder = server.settings.name(request.encoder or project.encoder)
    if not library.has(encoder) and request.encoder not in (None, project.encoder):
        # Labelling pulls its encoder, which must not be a way to reach any other host.
        server.store.model(encoder)
    _check_names(request)
    if project.questions:
        await ready_project(server, request)
    about = {"questions": to_json(request.questions), "text_columns": request.text_columns}
    async with server.workers.closed(project.id):
        needs_rows = await trio.to_thread.run_sync(_change_questions, server, request, about)
        if needs_rows:
            await server.workers.survey(orders.ImportRows(project.id, about, request.label_columns))
        project = evolve(
            await _project(server, project.id),
            encoder=request.encoder or project.encoder,
            text=request.text or project.text,
        )
        await trio.to_thread.run_sync(server.projects.save, project)
    await _reply_with(server, call, project.id)


async def teach(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _WithModel))
    project = await ready_project(server, request)

    async def work(on_line: OnLine) -> JsonObject:
        started = time.time()
        taught = await server.workers.run(orders.Teach(project.id, request.model), on_line)
        with trio.CancelScope(shield=True):
            latest = evolve(
                await _project(server, project.id),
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
    order = orders.AnswerRows((await ready_project(server, request)).id, request.model)
    await call.reply_after(partial(server.workers.run, order), request.stream)


async def download(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, _Download))
    project = await _project(server, request.project)
    folder = server.projects.folder(project)
    path = folder.answers
    if request.file == "labels":
        path = folder.labels
        if server.settings.read_only:
            # It cannot write the file, but may have one from before.
            path = path if path.exists() else folder.first_labels
        elif project.questions:
            await ready_project(server, request)
            await server.workers.survey(orders.WriteLabels(project.id))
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


async def ready_project(server: ServerState, request: NamedProject) -> Project:
    """Return the project once its rows are in its collection. Raise if it has no questions."""

    def look() -> tuple[Project, bool]:
        with server.store.rows.reading(project_owner(request.project)) as collection:
            has_rows = bool(collection.id)
        return server.projects.get(request.project), has_rows

    project, has_rows = await trio.to_thread.run_sync(look)
    if not project.questions:
        raise InvalidInput("the project has no questions yet; give them to /api/projects/update")
    if not has_rows:
        if server.settings.read_only:
            raise Forbidden("the project is from an earlier release, and this server is read-only")
        await server.workers.survey(orders.ImportRows(project.id, None, {}))
    return project


async def _project(server: ServerState, project_id: str) -> Project:
    # In a thread, as an import may hold the database for seconds.
    return await trio.to_thread.run_sync(server.projects.get, project_id)


async def _reply_with(server: ServerState, call: HttpCall, project_id: str) -> None:
    project = await _project(server, project_id)
    await call.reply_json(await trio.to_thread.run_sync(_described, server, project))


async def _read_again(server: ServerState, project: Project) -> None:
    """Read the file with its first line taken the other way. A failure changes nothing."""
    rows = server.projects.folder(project).rows
    draft = rows.with_stem("draft")
    order = orders.DescribeUpload(
        draft, project.name, None, None, project.has_header, not project.has_header
    )
    with storage_errors("read the file again"):
        try:
            await trio.to_thread.run_sync(shutil.copy, rows, draft)
            found = await server.workers.survey(order)
            await trio.to_thread.run_sync(files.commit, draft, rows)
        finally:
            draft.unlink(missing_ok=True)
    await trio.to_thread.run_sync(server.projects.save, evolve(project, **found))


def _check_names(request: _Update) -> None:
    ids = [question.id for question in request.questions]
    taken = {*map(fold, request.text_columns), PICK}
    if clashes := [key for key in ids if fold(key) in taken or not key]:
        raise InvalidInput(f"a question cannot have the name of the column {clashes[0]!r}")
    if unknown := request.label_columns.keys() - ids:
        raise InvalidInput(f"labels are to be taken for {min(unknown)!r}, which is no question")


def _change_questions(server: ServerState, request: _Update, about: JsonObject) -> bool:
    """Give a project's rows other questions. Return True if the rows must be read in instead."""
    with server.store.rows.writing(project_owner(request.project)) as collection:
        has_same_rows = collection.about.get("text_columns") == request.text_columns
        if not has_same_rows or request.label_columns:
            if collection.totals.labelled:
                raise InvalidInput(
                    "the project has labels, so its columns stay as they are; start another"
                )
            return True
        old = stored_labels.questions_in(collection)
        tallies = collection.tallies()
        for new in request.questions:
            values = stored_labels.carried_over(old.get(new.id), new, tallies.get(new.id, {}))
            collection.relabel(new.id, values)
        collection.describe(about)
    return False


def _described(server: ServerState, project: Project) -> JsonObject:
    folder = server.projects.folder(project)
    model = None
    with suppress(OllayaError):
        model = server.store.model(server.settings.name(project.model)) if project.model else None
    with server.store.rows.reading(project_owner(project.id)) as collection:
        totals = collection.totals
        if not collection.id and folder.first_labels.exists():
            labelled = folder.read_progress().get("labelled", 0)
            totals = Totals(labelled, changed_at=folder.first_labels.stat().st_mtime)
        has_new_labels = totals.labelled > 0 and totals.changed_at > project.taught_at
        if not model:
            project = evolve(project, model=None, model_digest=None)
        elif collection.learnt_through(model.digest):
            # The model learnt from these rows, whether here, in Review or by `teach --add`.
            project = evolve(project, model_digest=model.digest)
            questions = stored_labels.questions_in(collection)
            is_waiting = listing.count_waiting(collection, model.digest, questions) > 0
            has_new_labels = is_waiting or list(questions.values()) != list(model.taught_questions)
    fields = asdict(project)
    del fields["taught_at"]
    return fields | {
        "created_at": timestamp(project.created_at),
        "labelled": totals.labelled,
        "has_labels": totals.labelled > 0,
        "has_new_labels": has_new_labels,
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
