"""`ollaya label`, on a tiny encoder: its file, its keys and its Python."""

import json
import shlex

import pytest

import ollaya
from ollaya.datasets import pool
from ollaya.datasets.rows import RowsInMemory
from ollaya.sources import upkeep
from tests.support import tiny_vision
from tests.support.pools import read_rows, write_rows
from tests.support.servers import environment, run_cli
from tests.support.stores import QUESTIONS, ticket_rows
from tests.support.terminal import Terminal

ROWS = ticket_rows(90)
HIDDEN = {row["text"]: row for row in ROWS}
TEAM = {"team": QUESTIONS["team"]}
FLAGS = ["inbox.csv", "--labels", "labels.csv", "--column", "text", "--encoder", "encoder"]


@pytest.fixture
def folder(store, tmp_path):
    write_rows(
        tmp_path / "inbox.csv", [{"id": n, "text": row["text"]} for n, row in enumerate(ROWS)]
    )
    return tmp_path


def cli(folder, *arguments, **options):
    return run_cli(folder, *arguments, cwd=folder, models=folder / "models", **options)


def add_rows(folder, count, *more, **options):
    return cli(
        folder, "label", *FLAGS, "--questions", json.dumps(TEAM), "--next", count, *more, **options
    )


def start(folder, source="inbox.csv", questions=TEAM, **options):
    given = {"column": "text", "encoder": "encoder", "models": folder / "models"} | options
    return ollaya.label(folder / source, folder / "labels.csv", questions=questions, **given)


def terminal(folder, questions, *more):
    arguments = ["label", *FLAGS, "--questions", json.dumps(questions), *more]
    return Terminal(arguments, cwd=folder, env=environment(folder, models=folder / "models"))


def labels_in(folder, *columns):
    return [tuple(row[name] for name in columns) for row in read_rows(folder / "labels.csv")]


def test_the_spreadsheets_loop_ends_in_a_model(folder):
    before, path = (folder / "inbox.csv").read_bytes(), folder / "labels.csv"
    for _ in range(2):
        add_rows(folder, 25)
        rows = read_rows(path)
        assert {row["team"] for row in rows[-25:]} == {""}
        write_rows(path, [row | {"team": HIDDEN[row["text"]]["team"].upper()} for row in rows])
    assert list(rows[0]) == ["text", "team", "ollaya_guess_team", "ollaya_pick"]
    assert len({row["text"] for row in rows}) == 50
    assert [row["ollaya_pick"] for row in rows] == (["chosen"] * 4 + ["random"]) * 10
    estimate, command = add_rows(folder, 5).stdout.splitlines()
    assert estimate == "team: 50 labels; accuracy 1.00 (0.72 to 1.00) on 10 random rows"
    assert (folder / "inbox.csv").read_bytes() == before

    taught = json.loads(cli(folder, *shlex.split(command)[5:], "--format", "json").stdout)
    assert (taught["rows"], taught["unlabelled_rows"]) == (50, 40)
    assert taught["questions"]["team"]["rows"] == 10
    assert "40 of these rows were chosen" in cli(folder, "eval", "name", "labels.csv").stderr
    report = ollaya.evaluate("name", ROWS, column="text", models=folder / "models")
    assert report.questions["team"].accuracy == 1
    assert 50 <= int(report.warnings[-1].split()[2]) < 60, "only labelled rows count as learnt"


def test_a_guess_is_neither_a_label_nor_text(folder):
    add_rows(folder, 25)
    flags = "--questions", json.dumps(TEAM), "--encoder", "encoder"
    assert "no labelled rows" in cli(folder, "teach", "m", "labels.csv", *flags, check=False).stderr
    rows = [row | {"team": HIDDEN[row["text"]]["team"]} for row in read_rows(folder / "labels.csv")]
    write_rows(folder / "labels.csv", rows)
    assert "the state is the columns" not in cli(folder, "teach", "m", "labels.csv", *flags).stderr


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffMy labels\r\n\r\nTEXT;Team;note\r\n{};Billing;seen",
        "team\ttext\nbilling\t{}\n\n",
    ],
)
def test_a_file_of_labels_stays_as_its_user_saved_it(folder, saved):
    (folder / "labels.csv").write_text(saved.format(ROWS[0]["text"]), newline="")
    assert start(folder).write_next(100) == 89
    text = (folder / "labels.csv").read_bytes().decode()
    for title in "ollaya_guess_team", "ollaya_pick":
        text = text.replace(f";{title}", "").replace(f"\t{title}", "")
    assert text.startswith(saved.format(ROWS[0]["text"]))
    again = start(folder)
    assert again.estimates()["team"].labels == 1
    assert again.write_next(5) == 0


def test_users_text_stays_text_and_private(folder):
    texts = ["=cmd|' /C calc'!A0", 'two\nlines, "quoted"', "\x1b[31mred"]
    write_rows(folder / "inbox.csv", [{"text": text} for text in texts])
    (folder / "inbox.csv").chmod(0o600)
    start(folder).write_next(3)
    assert sorted(labels_in(folder, "text")) == sorted(
        [(f"'{texts[0]}",), (texts[1],), (texts[2],)]
    )
    assert (folder / "labels.csv").stat().st_mode & 0o077 == 0
    assert start(folder).write_next(3) == 0
    with terminal(folder, TEAM) as running:
        shown = running.screen() + running.press("1") + running.press("1")
    assert "[31mred" in shown
    assert "\x1b" not in shown


def test_pythons_loop(folder):
    labelling = start(folder, questions=QUESTIONS)
    first, second, third = labelling.next(3)
    assert (set(first.guesses["team"]), first.guesses["refund"]) == (
        set(TEAM["team"]["criteria"]),
        [],
    )
    for key, label in {"team": "Billing", "anger": "angry", "refund": True}.items():
        labelling.answer(first, key, label)
    labelling.skip(second)
    with pytest.raises(ollaya.OllayaError, match="not one of its choices"):
        labelling.answer(third, "team", "legal")
    labelling.add_label("team", "legal")
    labelling.answer(third, "team", "legal")
    labelling.answer(third, "refund", "no")
    assert labelling.undo()
    assert labels_in(folder, *QUESTIONS, "ollaya_pick") == [
        ("billing", "angry", "true", "chosen"),
        ("", "", "", "skipped"),
        ("legal", "", "", "chosen"),
    ]
    again = start(folder, questions=None)
    unfinished, *others = again.next(100)
    assert (unfinished.state, list(unfinished.guesses)) == (third.state, ["anger", "refund"])
    assert len(others) == 87
    assert "legal" in again.questions["team"].options


def test_another_programs_change_is_never_overwritten(folder):
    labelling = start(folder)
    labelling.write_next(1)
    (folder / "labels.csv").write_text("text,team\nmine,other\n")
    with pytest.raises(ollaya.OllayaError, match="another program"):
        labelling.write_next(1)
    assert labels_in(folder, "text") == [("mine",)]


def test_the_keys(folder):
    with terminal(folder, TEAM, "--teach", "mine") as running:
        first = running.screen()
        best = next(line.split()[2] for line in first.splitlines() if line.startswith(">"))
        assert running.press("\r", "\x7f").splitlines()[2] == first.splitlines()[2]
        running.press("\r", "2", *"oth", "\r", "\t", *"+sales", "\r", *"zz", "\r", "\x1b")
        assert labels_in(folder, "team", "ollaya_pick") == [
            (best, "chosen"),
            ("technical", "chosen"),
            ("other", "chosen"),
            ("", "skipped"),
            ("sales", "random"),
        ]
        printed = running.finish("\x1b")
    assert "team: 4 labels" in printed
    assert "team is unmeasured" in printed
    with ollaya.load("mine", models=folder / "models") as model:
        assert "sales" in model.decide("money").answers["team"].probabilities


def test_a_kill_loses_no_answer(folder):
    with terminal(folder, QUESTIONS) as running:
        running.screen()
        running.press("1", "3", "y", "2")
    assert labels_in(folder, *QUESTIONS) == [("billing", "angry", "true"), ("technical", "", "")]
    with terminal(folder, QUESTIONS) as running:
        assert "is the customer angry" in running.screen()
        assert "ollaya teach NAME labels.csv --unlabelled inbox.csv" in running.finish("\x04")


def test_it_says_when_labels_have_stopped_helping(folder):
    write_rows(folder / "inbox.csv", rows := ticket_rows(300))
    teams, labelling, settled = {r["text"]: r["team"] for r in rows}, start(folder), []
    for count in 20, 100:
        for row in labelling.next(count):
            labelling.answer(row, "team", teams[row.state])
        settled.append(labelling.estimates()["team"].has_settled)
    assert settled == [False, True]


def test_a_folder_of_photos(folder):
    tiny_vision.photo_folder(folder / "shots", 8)
    labels = sorted(path.name for path in (folder / "shots").iterdir())
    asked = {"colour": {"type": "choice", "criteria": labels}}
    labelling = start(folder, "shots", asked, column=(), encoder="dino")
    for row in labelling.next(12):
        labelling.answer(row, "colour", row.photo.parent.name)
    assert all(
        (folder / name).parent.name == label for name, label in labels_in(folder, "image", "colour")
    )
    assert (
        start(folder, "shots", asked, column=(), encoder="dino").estimates()["colour"].labels == 12
    )
    given = {"questions": asked, "encoder": "dino", "models": folder / "models"}
    taught = ollaya.teach("m", folder / "labels.csv", unlabelled=folder / "shots", **given)
    assert taught.details["unlabelled_rows"] == 8 * len(labels) - 12
    report = ollaya.evaluate("m", folder / "shots", label="colour", models=folder / "models")
    assert report.questions["colour"].accuracy == 1


def test_embeddings_are_kept_until_a_prune(folder, store):
    def encoded():
        totals = [0]
        start(folder, progress=lambda _, done, total: totals.append(total))
        return max(totals)

    assert [encoded(), encoded()] == [93, 3]
    assert upkeep.prune(store) > 0
    assert encoded() == 93


def test_a_large_file_is_sampled_alike_in_any_order(monkeypatch):
    monkeypatch.setattr(pool, "MOST_TEXTS", 20)
    forwards, backwards = (
        pool.read(RowsInMemory(rows), ["text"], []) for rows in (ROWS, ROWS[::-1])
    )
    assert [row.cells for row in forwards.rows] == [row.cells for row in backwards.rows]
    assert forwards.notes == ["working with a random 20 of the 90 rows, which is enough"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--labels", "inbox.csv"], "never changed"),
        (["--labels", "labels.jsonl"], "ends in .csv"),
        (["--column", "body"], "no column 'body'"),
        (["--column", "team"], "both a column of text and a question's"),
    ],
)
def test_mistakes_are_named_and_write_nothing(folder, flags, message):
    assert message in add_rows(folder, 5, *flags, check=False).stderr
    assert not list(folder.glob("labels*"))


def test_without_a_terminal_it_names_next(folder):
    assert "--next" in cli(folder, "label", *FLAGS, "--ask", "Is it late?", check=False).stderr


def test_teach_takes_the_labels_that_rows_have_and_no_others(folder):
    stars = {"stars": {"type": "score", "criteria": ["1", "2", "3", "4", "5"]}}
    labelling = start(folder, questions=TEAM | stars)
    labelling.add_label("team", "typo")
    labelling.add_label("team", "sales")
    for number, row in enumerate(labelling.next(12)):
        labelling.answer(row, "team", ["sales", "other"][number % 2])
        labelling.answer(row, "stars", [2, 4][number % 2])
    saved = json.loads((folder / "labels.csv.questions.json").read_text())
    report = ollaya.teach(
        "m", folder / "labels.csv", questions=saved, encoder="encoder", models=folder / "models"
    )
    assert "team has new labels: sales" in report.warnings
    with ollaya.load("m", models=folder / "models") as model:
        team, level = model.decide("money").answers.values()
    assert list(team.probabilities) == ["billing", "technical", "other", "sales"]
    assert max(level.probabilities, key=level.probabilities.get) in ("1", "3")
