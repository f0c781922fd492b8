"""The routes that label and teach, on a tiny encoder."""

import csv
import io
import json
import os
import signal
import stat
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import h11
import pytest
import trio
from PIL import Image

from ollaya.server import workers
from ollaya.util import limits, machine
from ollaya.util.errors import ModelLoadFailed
from ollaya.worker import orders
from tests.support import openapi
from tests.support.servers import Wire, is_running, wait_until
from tests.support.stores import QUESTIONS, ticket_rows

TEAMS = {row["text"]: row["team"] for row in ticket_rows(90)}
FILE = "".join(f"{n},{text}\n" for n, text in [("id", "text"), *enumerate(TEAMS)]).encode()


@pytest.fixture
def api(store, start_server):
    return openapi.CheckedClient(start_server())


def start(api, data=FILE, name="inbox.csv", questions=None):
    project = api(f"projects/create?name={name}", data)
    api(
        "projects/update",
        project=project["id"],
        text_columns=project["text_columns"],
        questions=questions or {"team": QUESTIONS["team"]},
        encoder="encoder",
    )
    return project["id"]


def label(api, project, row):
    return api(
        "projects/label", project=project, row=row["id"], question="team", label=TEAMS[row["state"]]
    )


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


def measured(api, project):
    reply = api("projects/estimates", project=project)
    return reply["current"] and reply["questions"]["team"]


def test_a_project_gives_what_the_commands_give(api, tmp_path):
    project = start(api)
    for _ in range(6):
        for row in api("projects/next", project=project)["rows"]:
            label(api, project, row)
    (row,) = api("projects/next", project=project, count=1, stream=True)["rows"]
    api("projects/skip", project=project, row=row["id"])
    assert api("projects/undo", project=project)["undone"]["row"]["id"] == row["id"]
    estimate = wait_until(lambda: measured(api, project))
    assert (estimate["labels"], estimate["random_rows"]) == (60, 12)
    assert estimate["history"][-1]["accuracy"] == estimate["accuracy"]
    assert api("projects/teach", project=project, model="desk")["rows"] == 60
    assert api("projects/answer", project=project, model="desk")["failed"] == 0
    assert api("projects/show", project=project)["model"] == "desk:latest"
    assert [each["labelled"] for each in api("projects")["projects"]] == [60]

    assert not (api.server.models / "cache/embeddings").exists()

    (tmp_path / "inbox.csv").write_bytes(FILE)
    (tmp_path / "labels.csv").write_bytes(api("projects/download", project=project, file="labels"))
    flags = "--column", "text"
    asked = "--questions", json.dumps({"team": QUESTIONS["team"]}), "--encoder", "encoder"
    api.server.cli(
        "teach", "twin", "labels.csv", "--unlabelled", "inbox.csv", *flags, *asked, cwd=tmp_path
    )
    api.server.cli(
        "run", "twin", "--input", "inbox.csv", "--output", "out.csv", *flags, cwd=tmp_path
    )
    assert (
        api("projects/download", project=project, file="answers")
        == (tmp_path / "out.csv").read_bytes()
    )

    if sys.platform == "linux":
        assert "numpy" not in Path(f"/proc/{api.server.process.pid}/maps").read_text()
    assert not any(text in api.server.log for text in TEAMS)
    folder = api.server.models / "projects"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / project)} == {0o700}
    api("projects/delete", project=project)
    assert list(folder.iterdir()) == []
    assert api.reply("projects/next", project=project).error == (404, "NOT_FOUND")
    assert api.called == openapi.tagged("projects") - {
        ("POST", f"/api/projects/{route}") for route in ("header", "rows", "rename")
    }


def test_a_killed_server_or_worker_loses_no_label(api, start_server):
    project = start(api)
    first, second, third = api("projects/next", project=project, count=3)["rows"]
    label(api, project, first)
    (worker,) = api.server.runners
    assert os.getpriority(os.PRIO_PROCESS, worker) == 19
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not api.server.runners)
    assert label(api, project, second)["labelled"] == 2
    assert api("projects/next", project=project, count=1)["rows"]
    (worker,) = api.server.runners
    api.server.process.kill()
    wait_until(lambda: not is_running(worker))

    api = openapi.CheckedClient(start_server())
    assert label(api, project, third)["labelled"] == 3
    kept = rows_of(api("projects/download", project=project, file="labels"))
    assert {row["text"]: row["team"] for row in kept if row["team"]} == {
        row["state"]: TEAMS[row["state"]] for row in (first, second, third)
    }
    refusal = api.reply(
        "projects/update", project=project, text_columns=["id"], questions=QUESTIONS
    )
    assert "has labels" in refusal.json["error"]


def test_a_label_is_added_only_when_asked_for(api):
    project = start(api)
    (row,) = api("projects/next", project=project, count=1)["rows"]
    body = {"project": project, "row": row["id"], "question": "team", "label": "legal"}
    assert api.reply("projects/label", **body).error == (400, "INVALID_INPUT")
    assert api.reply("projects/label", **body | {"row": "chosen-0"}).error == (400, "INVALID_INPUT")
    assert api("projects/label", **body, new=True)["labels"]["team"][-1] == "legal"
    api("projects/undo", project=project)
    assert api("projects/teach", project=project, model="desk")["unmeasured"] == ["team"]


def test_an_upload_cannot_name_a_file_on_the_server(api, tmp_path):
    paths = [tmp_path / f"{n}.png" for n in range(3)]
    for number, path in enumerate(paths):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(path)
    project = start(api, "\n".join(map(str, ["image", *paths])).encode(), "../../escape.csv")
    rows = api("projects/next", project=project)["rows"]
    assert {row["state"] for row in rows} == set(map(str, paths))
    api("projects/label", project=project, row=rows[0]["id"], question="team", label="other")
    assert api("projects/teach", project=project, model="desk")["unlabelled_rows"] == 2
    assert list(tmp_path.rglob("escape*")) == []
    assert api.reply("projects/show", project="../manifests").status == 422
    elsewhere = {"text_columns": ["image"], "questions": QUESTIONS, "encoder": "localhost:1/a/b"}
    assert api.reply("projects/update", project=start(api), **elsewhere).error == (
        404,
        "MODEL_NOT_FOUND",
    )


@pytest.mark.parametrize(
    ("query", "data", "message"),
    [
        (
            "name=a.csv",
            "text\ncafé\n".encode("cp1252"),
            "(in a spreadsheet, CSV UTF-8), or choose its encoding",
        ),
        (
            "name=a.csv",
            b"Our mail of this month\ntext\nhello\n",
            "give the name of the text's column",
        ),
        ("name=a.csv", b"id,text\n", "a.csv has no rows"),
        ("name=a.jsonl", b'{"text": "a"}\n{"text"\n', "line 2 of a.jsonl: it is not valid JSON"),
        ("name=a.XLSX", b"PK", "is a workbook"),
        ("name=a.csv&encoding=rot13", b"text\na\n", "should be an encoding"),
        ("name=a.csv&column=body", b"id,text\n1,a\n", "a.csv has no column 'body'"),
    ],
)
def test_a_bad_upload_is_named_and_leaves_nothing(tiny_server, query, data, message):
    reply = tiny_server.post(f"/api/projects/create?{query}", data)
    assert message in reply.json["error"]
    assert list(tiny_server.models.glob("projects/*")) == []


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_and_a_title(api, encoding):
    data = "Our mail of this month\r\nText\r\ncafé, s'il vous plaît\r\n".encode(encoding)
    project = api(f"projects/create?name=a.csv&column=text&encoding={encoding}", data)
    assert project["sample"] == [["café, s'il vous plaît"]]
    assert project["text_columns"] == project["columns"] == ["Text"]


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(api):
    with Wire(api.server.port) as wire:
        wire.start("POST", "/api/projects/create?name=a.csv", limits.UPLOAD_BYTES + 1)
        assert wire.reply().error == (413, "REQUEST_TOO_LARGE")
    with Wire(api.server.port) as wire:
        wire.start("POST", "/api/projects/create?name=a.csv")
        wire.send(h11.Data(bytes(limits.UPLOAD_BYTES + 1)))
        assert wire.reply().error == (413, "REQUEST_TOO_LARGE")
    with Wire(api.server.port) as wire:
        wire.start("POST", "/api/projects/create?name=a.csv", 1000)
        wait_until(lambda: list(api.server.models.glob("projects/*")))
    wait_until(lambda: not list(api.server.models.glob("projects/*")))


class IdleWorker:
    owes_reply = False
    wait_for_exit = staticmethod(trio.sleep_forever)

    async def ask(self, order, on_line=None):
        return {}


@pytest.fixture
def living(monkeypatch):
    found = []

    @asynccontextmanager
    async def open_worker():
        found.append(worker := IdleWorker())
        yield worker
        found.remove(worker)

    monkeypatch.setattr(workers, "open_worker", open_worker)
    return found


async def test_workers_are_few_and_end_when_idle(living, nursery, autojump_clock):
    pool = workers.Workers(nursery)
    for name in "abcab":
        await pool.label(SimpleNamespace(id=name, rows=10), orders.GetEstimates())
    assert len(living) == 2
    await trio.sleep(workers.IDLE_SECONDS - 1)
    assert len(living) == 2
    await trio.sleep(2)
    assert living == []


async def test_short_of_memory_an_idle_worker_goes_and_then_work_is_refused(
    living, nursery, monkeypatch
):
    pool, free = workers.Workers(nursery), 200e6
    monkeypatch.setattr(machine, "available_memory", lambda: free - 150e6 * len(living))
    await pool.label(SimpleNamespace(id="a", rows=10), orders.GetEstimates())
    await pool.run(orders.Teach("a", "desk"), None)
    assert living == []
    with pytest.raises(ModelLoadFailed, match="needs about 400 MB of memory and 200 MB"):
        await pool.label(SimpleNamespace(id="b", rows=50_000), orders.GetEstimates())
