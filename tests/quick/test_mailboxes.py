"""Mails in an mbox, a Maildir or a folder, for `run`, `teach`, `eval` and `label`."""

import csv
import json

import pytest

import ollaya
from ollaya.tables.folders import FolderTable
from tests.support.live import rows_in
from tests.support.mails import add_to_maildir, add_to_mbox, whole_mail
from tests.support.stores import QUESTIONS, ticket_rows

BODIES = ["money charged\nFrom today, é", "bug crash"]


def add_to_folder(path, *mails):
    path.mkdir(exist_ok=True)
    for mail in mails:
        (path / f"{len(list(path.iterdir()))}.EML").write_bytes(mail)


ADDERS = {"box.mbox": add_to_mbox, "box": add_to_mbox, "dir": add_to_maildir, "eml": add_to_folder}


def snapshot(folder):
    files = [folder] if folder.is_file() else filter(lambda p: p.is_file(), folder.rglob("*"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize("name", ADDERS)
def test_each_mail_is_a_row_and_later_ones_are_added(tiny_server, tmp_path, name):
    def run():
        flags = "--input", name, "--output", "out.jsonl", "--questions", json.dumps(QUESTIONS)
        tiny_server.cli("run", "nli", *flags, cwd=tmp_path)
        return rows_in(tmp_path / "out.jsonl")

    ADDERS[name](tmp_path / name, whole_mail(BODIES[0], "8bit"))
    before = snapshot(tmp_path / name)
    (row,) = run()
    assert snapshot(tmp_path / name) == before
    state = {"subject": "Bestellung für Mai", "from": "Ann <ann@example.com>", "body": BODIES[0]}
    assert {key: row[key] for key in state} == state
    assert row["message_id"] == "<1@example.com>"
    assert row["answers"] == tiny_server.decide("nli", state, QUESTIONS)["answers"]
    for unread in (tmp_path / name).glob("new/*"):
        unread.rename(unread.parents[1] / "cur" / f"{unread.name}:2,S")
    ADDERS[name](tmp_path / name, whole_mail(BODIES[1]))
    assert [row["body"] for row in run()] == BODIES


def test_a_mail_that_cannot_be_read_is_a_row_with_a_problem(tmp_path):
    add_to_mbox(
        tmp_path / "a.mbox", whole_mail("a").replace(b'"utf-8"', b'"x-none"'), whole_mail("b")
    )
    bad, good = FolderTable(tmp_path / "a.mbox")
    assert "a.mbox#1 cannot be read" in bad.problem
    assert good.values["body"] == "b"


def test_a_folder_for_each_label_teaches_and_measures(store, tmp_path):
    (tmp_path / "mail").mkdir()
    places = {
        "billing": (add_to_mbox, "billing.mbox"),
        "technical": (add_to_maildir, "technical"),
        "other": (add_to_folder, "other"),
    }
    for row in ticket_rows(30):
        add, name = places[row["team"]]
        add(tmp_path / "mail" / name, whole_mail(row["text"], subject="help"))
    given = {"label": "team", "column": "body", "models": store.root}
    taught = ollaya.teach("desk", tmp_path / "mail", encoder="encoder", **given)
    classes = taught.details["questions"]["team"]["classes"]
    assert {name: each["rows"] for name, each in classes.items()} == dict.fromkeys(places, 10)
    measured = ollaya.evaluate("desk", tmp_path / "mail", **given)
    assert measured.details["questions"]["team"]["accuracy"] == 1


def test_a_mailbox_is_labelled(store, tmp_path):
    add_to_mbox(tmp_path / "inbox", *(whole_mail(row["text"]) for row in ticket_rows(12)))
    given = {"questions": {"team": QUESTIONS["team"]}, "encoder": "encoder", "models": store.root}
    labelling = ollaya.label(tmp_path / "inbox", labels=tmp_path / "labels.csv", **given)
    row = labelling.next(1)[0]
    labelling.answer(row, "team", "other")
    (written,) = csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())
    assert list(written)[:4] == ["subject", "from", "body", "team"]
    assert written["body"] == row.state["body"]
