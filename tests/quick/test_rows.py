"""The one store of rows and labels behind Label, Review and `teach`, through the routes."""

import csv
import io
import os
import time

import pytest

import ollaya
from tests.support import openapi
from tests.support.pools import write_rows
from tests.support.servers import finish, wait_until
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

ROWS = ticket_rows(30)
TEAM = {"team": QUESTIONS["team"]}


@pytest.fixture
def api(store, start_server):
    return openapi.CheckedClient(start_server())


class Project:
    """A project whose file has ids, and labels in its first rows."""

    def __init__(self, api, labelled=0, questions=TEAM):
        lines = (f"{n},{r['text']},{r['team'] * (n < labelled)}\n" for n, r in enumerate(ROWS))
        self.created = api(
            "projects/create?name=in.csv", f"id,text,Team\n{''.join(lines)}".encode()
        )
        self.api, self.id = api, self.created["id"]
        self.ask(questions, label_columns={"team": "Team"} if labelled else {})

    def __call__(self, route, **body):
        return self.api(f"projects/{route}", project=self.id, **body)

    def ask(self, questions, **more):
        return self("update", text_columns=["text"], questions=questions, encoder="encoder", **more)

    def refusal(self, route, **body):
        return self.api.reply(f"projects/{route}", project=self.id, **body).json["error"]

    def labels(self, question="team"):
        rows = self("rows", count=100, labelled=True)["rows"]
        return {row["state"]: row["labels"].get(question) for row in rows}

    def label(self, text, label, question="team", **more):
        (row,) = (each for each in self("rows", count=100)["rows"] if each["state"] == text)
        return self("label", row=row["id"], question=question, label=label, **more)


def on_disk(api, text):
    files = (path for path in api.server.models.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


def teach(store, rows, **more):
    given = {"column": "text", "label": "team", "encoder": "encoder", "models": store.root}
    return ollaya.teach("desk", rows, **given | more)


def correct(api, state, label):
    api("review/keep", model="desk", keep=True)
    api.server.decide("desk", state, min_confidence=1)
    (kept,) = (
        each for each in api("review/show", model="desk")["states"] if each["state"] == state
    )
    return api("review/correct", model="desk", id=kept["id"], labels={"team": label})


def row_of(api, state):
    return next(
        r for r in api("review/rows", model="desk", count=100)["rows"] if r["state"] == state
    )


def test_pages_cover_every_row_once_and_can_be_narrowed(api):
    project = Project(api, labelled=12)
    assert project.created["label_columns"]["Team"]["rows"] == 12
    assert list(project.created["label_columns"]) == ["Team"]
    seen, after = [], None
    while True:
        page = project("rows", count=7, after=after)
        seen += (row["state"] for row in page["rows"])
        if (after := page["next"]) is None:
            break
    assert seen == [row["text"] for row in [*ROWS[11::-1], *ROWS[12:]]]
    assert page["counts"] == {"team": [4, 4, 4]}
    assert len(project("rows", search="CRASH bug")["rows"]) == 10
    assert len(project("rows", search="%")["rows"]) == 0
    assert len(project("rows", search="crash", labelled=False)["rows"]) == 6
    assert len(project("rows", question="team", label="other")["rows"]) == 4


def test_the_latest_label_replaces_the_first_and_a_download_has_it(api, start_server):
    project = Project(api, labelled=3)
    first, second = (row["text"] for row in ROWS[:2])
    project.label(first, "none", new=True)
    api.server.process.kill()
    api.server = start_server()
    assert project.label(first, " Technical ")["labels"]["team"] == list(TEAM["team"]["criteria"])
    assert project.label(second, None)["labelled"] == 2
    project.label(ROWS[5]["text"], "N/A", new=True)
    rows = list(csv.DictReader(io.StringIO(project("download", file="labels").decode())))
    assert list(rows[0]) == ["id", "text", "team", "ollaya_pick"]
    assert [row["id"] for row in rows] == list(map(str, range(30)))
    assert [row["team"] for row in rows[:6]] == ["technical", "", "other", "", "", "N/A"]


def test_two_clients_get_other_rows_and_undo_their_own(api):
    project = Project(api)
    mine, theirs = (project("next", client=name, count=5)["rows"] for name in "ab")
    assert not {row["state"] for row in mine} & {row["state"] for row in theirs}
    assert [row["id"] for row in project("next", client="a", count=5)["rows"]] == [
        row["id"] for row in mine
    ]
    for client, row, label in (
        ("a", mine[0], "other"),
        ("b", theirs[0], "other"),
        ("a", mine[1], "other"),
        ("b", mine[1], "billing"),
    ):
        project("label", client=client, row=row["id"], question="team", label=label)
    # Its last step no longer stands, as the other has changed that label since.
    assert project("undo", client="a")["undone"]["row"]["state"] == mine[0]["state"]
    assert project("undo", client="a")["undone"] is None
    assert project.labels() == {theirs[0]["state"]: "other", mine[1]["state"]: "billing"}


def test_answers_are_renamed_and_merged_and_questions_changed_with_the_labels_kept(api):
    project = Project(api, labelled=12, questions=TEAM | {"anger": QUESTIONS["anger"]})
    first = ROWS[0]["text"]
    project.label(first, "angry", "anger")
    renamed = project("rename", question="team", **{"from": "billing", "to": "payments"})
    assert renamed["questions"]["team"]["criteria"]["payments"] == "money"
    merged = project("rename", question="team", **{"from": "other", "to": "Technical"})
    assert (merged["labels"]["team"], merged["counts"]["team"]) == (
        ["payments", "technical"],
        [4, 8],
    )
    assert "two answers" in project.refusal(
        "rename", question="team", **{"from": "payments", "to": "technical"}
    )
    project("rename", question="anger", **{"from": "calm", "to": "urgent"})
    assert project.labels("anger")[first] == "angry"

    questions = {
        "team": {
            "type": "choice",
            "instructions": "who?",
            "criteria": ["sales", "Payments", "technical"],
        },
        "anger": {"type": "score", "criteria": ["calm", "cross", "urgent", "angry"]},
        "refund": QUESTIONS["refund"],
    }
    project.ask(questions)
    assert (project.labels()[first], project.labels("anger")[first]) == ("Payments", "angry")
    assert list(project("next", count=1)["rows"][0]["guesses"])[-1] == "refund"
    fewer = questions | {"team": {"type": "choice", "criteria": ["sales", "technical"]}}
    assert "4 rows" in project.refusal("update", text_columns=["text"], questions=fewer)
    retyped = questions | {"team": QUESTIONS["refund"]}
    assert "its kind" in project.refusal("update", text_columns=["text"], questions=retyped)


def test_a_wrong_label_is_listed_first_on_request(api):
    project = Project(api, labelled=30)
    project.label(ROWS[3]["text"], "other")
    project.label(ROWS[4]["text"], "technical")
    wait_until(lambda: project("estimates")["current"])
    suspect = project("rows", suspects_first=True)["rows"][0]
    assert suspect["state"] == ROWS[3]["text"]
    assert suspect["doubts"] == {"team": {"answer": "billing", "still_wrong": False}}


@pytest.mark.parametrize(
    "data", ["It is broken, again.\nI want my money.\n", "7;Broken.\r\n8;My money.\r\n"]
)
def test_a_file_without_a_header(api, data):
    created = api("projects/create?name=a.csv&header=false", data.encode("utf-8-sig"))
    assert [";".join(cells) for cells in created["sample"]] == data.splitlines()
    assert created["text_columns"] == created["columns"][-1:]


def test_the_header_is_switched_off_and_on_again(api):
    created = api("projects/create?name=a.csv", b"hello,billing\nthanks,other\nbye,other\n")
    assert api("projects/header", project=created["id"], header=False)["rows"] == 3
    assert api("projects/header", project=created["id"], header=True) == created


def test_label_and_review_share_their_rows(api):
    project = Project(api, labelled=30)
    project("teach", model="desk")
    assert correct(api, TICKET, "Billing ")["labels"] == {"team": "billing"}
    project.label(ROWS[0]["text"], None)
    assert project.labels()[TICKET] == "billing"
    assert project("show")["has_new_labels"]
    assert api("review/show", model="desk")["waiting"] == 2
    assert api("review/teach", model="desk")["rows"] == 30
    assert not project("show")["has_new_labels"]

    project("rename", question="team", **{"from": "billing", "to": "payments"})
    correct(api, "my money", "payments")
    assert api("review/teach", model="desk")["rows"] == 31
    answer = api.server.decide("desk", ROWS[3]["text"])["answers"]["team"]
    assert answer["choice"] == "payments"
    assert "billing" not in answer["probabilities"]

    project("delete")
    assert not on_disk(api, ROWS[1]["text"])
    assert row_of(api, TICKET)["labels"] == {"team": "payments"}
    api.server.delete("desk")
    assert not on_disk(api, TICKET)


def test_a_correction_outlasts_clearing_a_flood_and_going_back(api, store):
    teach(store, ROWS)
    correct(api, TICKET, "legal")
    api("review/teach", model="desk")
    flood = [f"state {n}" for n in range(210)]
    api.server.post("/api/decide/batch", {"model": "desk", "states": flood, "min_confidence": 1})
    assert len(api("review/groups", model="desk")["groups"][0]["ids"]) > 100
    api("review/clear", model="desk")
    assert not on_disk(api, "state 1")
    api.server.post("/api/copy", {"source": "desk:previous", "destination": "desk"})
    review = api("review/show", model="desk")
    assert [each["labels"] for each in review["states"]] == [{"team": "legal"}]
    api("review/clear", model="desk", corrections=True)
    assert not on_disk(api, TICKET)


def test_the_latest_label_wins_wherever_it_was_given(api, store, tmp_path):
    write_rows(path := tmp_path / "rows.csv", ROWS)
    os.utime(path, (time.time() - 60,) * 2)
    teach(store, path)
    correct(api, TICKET, "technical")
    api("review/teach", model="desk")
    teach(store, [{"text": TICKET, "team": "billing"}], add=True)
    correct(api, "my plan", "other")
    assert api("review/teach", model="desk")["added"]["changed_labels"] == []
    assert row_of(api, TICKET)["labels"] == {"team": "billing"}
    assert row_of(api, TICKET)["given"]["team"]["origin"] == "add"

    first = row_of(api, ROWS[0]["text"])
    api("review/correct", model="desk", id=first["id"], labels={"team": "other"})
    teach(store, path)
    assert row_of(api, ROWS[0]["text"])["labels"] == {"team": "other"}
    assert api("review/show", model="desk")["waiting"] == 2


def test_a_rename_while_the_project_opens_fails_no_request(api):
    project = Project(api, labelled=12)
    server = api.server
    body = {"project": project.id, "count": 1}
    before = set(server.runners)
    waiting = [server.begin("POST", "/api/projects/next", body) for _ in range(2)]
    wait_until(lambda: set(server.runners) - before)
    project("rename", question="team", to="payments", **{"from": "billing"})
    for reply in map(finish, waiting):
        assert "payments" in reply.json["rows"][0]["guesses"]["team"]
