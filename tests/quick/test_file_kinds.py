"""Files that are no plain table: lines of text, mails, and the exports of annotation tools."""

import csv
import json

import pytest

import ollaya
from ollaya.tables.reading import Table
from ollaya.util.errors import InvalidInput
from tests.support.mails import whole_mail
from tests.support.stores import TICKET, ticket_rows

LINES = ["Hello, I want a refund.", "Hi, the app crashes.", "Where is my parcel?"]
ASK = "run", "nli", "--ask", "the customer want a refund"


def teach(store, rows, **more):
    asked = {"column": "text", "label": "team", "encoder": "encoder", "models": store.root}
    return ollaya.teach("t", rows, **asked | more)


def class_sizes(report):
    (figures,) = report.questions.values()
    return {label: each["rows"] for label, each in figures.classes.items()}


@pytest.mark.parametrize("name", ["messages.txt", "APP.LOG"])
def test_a_text_file_is_one_state_a_line(tiny_server, tmp_path, name):
    (tmp_path / name).write_text("\ufeff" + "\r\n\r\n".join(LINES))
    result = tiny_server.cli(*ASK, "--input", tmp_path / name, "--output", "-")
    assert [row["text"] for row in csv.DictReader(result.stdout.splitlines())] == LINES


@pytest.mark.parametrize("name", ["sheet.txt", "export.dat"])
def test_a_header_with_the_named_columns_makes_any_file_a_table(tmp_path, name):
    (tmp_path / name).write_text("id\tText\n1\tHello, there\n")
    (record,) = Table(tmp_path / name, ["text"])
    assert record.values == {"id": "1", "Text": "Hello, there"}


@pytest.mark.parametrize(
    ("name", "lines", "problem"),
    [
        ("notes.md", LINES, "cannot tell how"),
        ("rows.csv", LINES, "reads like a row"),
        ("rows.csv", LINES[:2], "reads like a row"),
        ("rows.csv", ["Refund me.", "It crashes."], "reads like a title or a row"),
    ],
)
def test_a_first_line_is_not_guessed_to_be_a_header(tmp_path, name, lines, problem):
    (tmp_path / name).write_text("\n".join(lines))
    with pytest.raises(InvalidInput, match=problem):
        Table(tmp_path / name)


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
def test_a_mail_is_one_row(tmp_path, encoding):
    (tmp_path / "one.eml").write_bytes(whole_mail("Geld zurück.", encoding, charset="iso-8859-1"))
    (record,) = Table(tmp_path / "one.eml")
    assert record.values == {
        "subject": "Bestellung für Mai",
        "from": "Ann <ann@example.com>",
        "body": "Geld zurück.",
    }


def test_a_piped_mail_is_answered_as_its_row_is(tiny_server, tmp_path):
    mail = whole_mail(TICKET)
    (tmp_path / "one.eml").write_bytes(mail)
    piped = tiny_server.cli(*ASK, "--format", "json", stdin=mail.decode())
    tiny_server.cli(*ASK, "--input", tmp_path / "one.eml", "--output", tmp_path / "out.jsonl")
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert json.loads(piped.stdout)["answers"] == row["answers"]
    assert row["body"] == TICKET


def test_a_cell_that_passes_through_keeps_its_spaces(tmp_path):
    (tmp_path / "rows.csv").write_text('note,text,more\n padded , "a, b",  x\n')
    (record,) = Table(tmp_path / "rows.csv", ["text"])
    assert record.values == {"note": " padded ", "text": "a, b", "more": "  x"}


@pytest.mark.parametrize("verdict", ["reject", "ignore"])
def test_a_rejected_label_is_not_learnt(store, verdict):
    rows = [row | {"answer": "accept"} for row in ticket_rows(30)]
    rows += [{"text": f"bug crash {n}", "team": "billing", "answer": verdict} for n in "ab"]
    report = teach(store, rows)
    assert class_sizes(report) == {"billing": 10, "technical": 10, "other": 10}
    assert any("left out 2 rows whose label was rejected" in text for text in report.warnings)


@pytest.mark.parametrize("label", ["annotations", "annotations.0.result.0.value.choices"])
def test_a_cancelled_annotation_is_not_learnt(store, label):
    def annotation(team, was_cancelled=False):
        return {"was_cancelled": was_cancelled, "result": [{"value": {"choices": [team]}}]}

    rows = [{"text": r["text"], "annotations": [annotation(r["team"])]} for r in ticket_rows(30)]
    rows[0]["annotations"].insert(0, annotation("other", was_cancelled=True))
    rows.append({"text": "bug crash", "annotations": [annotation("billing", was_cancelled=True)]})
    report = teach(store, rows, label=label)
    assert class_sizes(report) == {"billing": 10, "technical": 10, "other": 10}
    assert any("left out 1 row whose" in text for text in report.warnings)


def test_the_majority_of_votes_wins_and_the_dispute_is_listed(store):
    rows = ticket_rows(30)
    report = teach(store, [rows[0] | {"team": "other"}, *rows, rows[0]])
    assert class_sizes(report) == {"billing": 10, "technical": 10, "other": 10}
    (note,) = (text for text in report.warnings if "in dispute" in text)
    assert "1 text are" in note
    assert "row 0" in note


@pytest.mark.parametrize("mark", [";", "#"])
def test_a_cell_with_two_labels_is_no_class(store, mark):
    mixed = [{"text": "money bug", "team": f"billing{mark}technical"}]
    with pytest.raises(InvalidInput, match="several labels"):
        teach(store, [*ticket_rows(30), *mixed])
    report = teach(store, [*ticket_rows(30), *mixed], label="team:multi")
    assert sorted(report.questions) == ["billing", "other", "technical"]
    teach(store, ticket_rows(30))
    with pytest.raises(InvalidInput, match="several labels"):
        teach(store, mixed, add=True)


@pytest.mark.parametrize("label", ["none", "n/a"])
def test_none_can_be_a_new_label(store, tmp_path, label):
    teach(store, ticket_rows(30))
    teach(store, [{"text": "hello there", "team": label}], add=True)
    (question,) = store.model(store.settings.name("t")).taught_questions
    assert label in question.options

    def start():
        asked = {"team": {"type": "choice", "criteria": ["billing", "other"]}}
        where = {"column": "text", "encoder": "encoder", "models": store.root}
        return ollaya.label(ticket_rows(30), tmp_path / "labels.csv", questions=asked, **where)

    labelling = start()
    labelling.add_label("team", label)
    labelling.answer(labelling.next(1)[0], "team", label)
    assert start().labelled_rows == 1
