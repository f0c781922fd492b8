import csv
import json
import os
import signal
import subprocess

import pytest

from ollaya.testing import ScriptedServer
from tests.support.servers import OLLAYA, environment, run_cli, wait_until
from tests.support.stores import QUESTIONS, TICKET

ROWS = f'Team,Text\nx,{TICKET}\n=1+1,"a bug\nand ""crash"""\ny,too,many\nz,\nw,{"a " * 600}\n'


@pytest.fixture
def run(tiny_server, tmp_path):
    (tmp_path / "in.csv").write_text(ROWS)

    def answer(
        *more, model="nli", source="in.csv", output="out.csv", questions=QUESTIONS, check=True
    ):
        flags = [
            "--input",
            source,
            "--output",
            output,
            "--column",
            "text",
            "--questions",
            json.dumps(questions),
        ]
        return tiny_server.cli("run", model, *flags, *more, cwd=tmp_path, check=check)

    return answer


def test_csv(run, tiny_server, tmp_path):
    assert "line 5: it has 3 cells" in run().stderr
    with (tmp_path / "out.csv").open(newline="") as file:
        first, second, ragged, empty, long = csv.DictReader(file)
    team, anger, refund = tiny_server.decide("nli", TICKET, QUESTIONS)["answers"].values()
    level = max(anger["probabilities"], key=anger["probabilities"].get)
    assert list(first.items()) == [
        ("Team", "x"),
        ("Text", TICKET),
        ("ollaya_team", team["choice"]),
        ("ollaya_team_probability", str(team["probabilities"][team["choice"]])),
        ("anger", anger["legend"][level]),
        ("anger_probability", str(anger["probabilities"][level])),
        ("anger_score", str(anger["score"])),
        ("refund", json.dumps(refund["noul"] > 0.5)),
        ("refund_probability", str(round(0.5 + abs(refund["noul"] - 0.5), 4))),
        ("state_truncated", "false"),
        ("error", ""),
    ]
    assert second["Team"] == "'=1+1"
    assert second["Text"] == 'a bug\nand "crash"'
    assert ragged["Text"] == "too,many"
    assert ragged["anger"] == ""
    assert empty["error"] == "line 6: its text is empty"
    assert long["state_truncated"] == "true"


def test_json_lines(run, tiny_server, tmp_path):
    (tmp_path / "in.jsonl").write_text(f'{{"n": 1, "text": "{TICKET}"}}\nnot json\n')
    run(source="in.jsonl", output="out.jsonl")
    good, bad = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert good == {
        "n": 1,
        "text": TICKET,
        "answers": tiny_server.decide("nli", TICKET, QUESTIONS)["answers"],
        "state_truncated": False,
        "error": None,
    }
    assert bad["unread"] == "not json"
    assert bad["error"][:7] == "line 2:"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_run_cut_off_anywhere_resumes_to_the_same_file(run, tmp_path, name):
    output = tmp_path / name
    run("--limit", "2", output=name)
    assert "resuming after 2 rows" in run(output=name).stderr
    whole = output.read_bytes()
    for length in (
        0,
        3,
        whole.index(b"charged"),
        whole.index(b"a bug") + 6,
        whole.index(b"too"),
        len(whole) - 1,
        len(whole),
    ):
        output.write_bytes(whole[:length])
        run(output=name)
        assert output.read_bytes() == whole


def test_a_marker_does_not_outlive_its_output(run, tmp_path):
    run("--limit", "1")
    (tmp_path / "out.csv").write_text("precious")
    assert "not from an earlier run" in run(check=False).stderr
    assert (tmp_path / "out.csv").read_text() == "precious"


def test_nothing_is_overwritten_or_mixed(run, tmp_path):
    assert "score" in run(questions={"q": {"type": "score"}}, check=False).stderr
    run("--limit", "1")
    before = (tmp_path / "out.csv").read_bytes()
    (tmp_path / "other.csv").write_text(ROWS + "v,more\n")
    refusals = {
        "the model changed": {"model": "flan"},
        "the questions changed": {"questions": {"q": {"type": "noul"}}},
        "the input changed": {"source": "other.csv"},
        "not from an earlier run": {"output": "other.csv"},
        "cannot be a workbook": {"output": "out.xlsx"},
        "names the input": {"output": "in.csv"},
    }
    for message, change in refusals.items():
        result = run(**change, check=False)
        assert result.returncode == (
            2 if message in ("cannot be a workbook", "names the input") else 1
        )
        assert message in result.stderr
    assert "the column changed" in run("--column", "team", check=False).stderr
    assert [(tmp_path / name).read_bytes() for name in ("out.csv", "in.csv")] == [
        before,
        ROWS.encode(),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", f"text\n{TICKET}\n"),
        ("rows.jsonl", json.dumps({"text": TICKET})),
        ("rows.jsonl", json.dumps({"state": TICKET, "labels": {"refund": True}})),
    ],
)
def test_one_column_is_sent_as_text_as_eval_sends_it(tiny_server, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    files = "--input", tmp_path / name, "--output", tmp_path / "out.jsonl"
    tiny_server.cli("run", "nli", "--questions", json.dumps(QUESTIONS), *files)
    answers = json.loads((tmp_path / "out.jsonl").read_text())["answers"]
    assert answers == tiny_server.decide("nli", TICKET, QUESTIONS)["answers"]


@pytest.mark.parametrize(
    ("saved", "flags", "start"),
    [
        (
            "\ufeffn;text\r\n1;é\r\n".encode(),
            [],
            "\ufeffn;text;q;q_probability;{}\r\n1;é;true;0.75;",
        ),
        (b"n;text\n1,5;a\n", [], "n;text;q;q_probability;{}\n1,5;a;true;0,75;"),
        (b"sep=;\nn;text\n1;a\n", [], "sep=;\nn;text;q;q_probability;{}\n1;a;true;"),
        (b"n,n,,text\n1,2,3,a\n", [], "n,n,,text,q,q_probability,{}\n1,2,3,a,true,"),
        (
            "text\né\n".encode("cp1252"),
            ["--encoding", "cp1252"],
            "\ufefftext,q,q_probability,{}\né",
        ),
        (
            "text\né\n".encode("utf-16"),
            ["--encoding", "utf-16"],
            "\ufefftext,q,q_probability,{}\né",
        ),
    ],
)
def test_the_output_is_written_as_the_input_was(double, tmp_path, saved, flags, start):
    (tmp_path / "in.csv").write_bytes(saved)
    for _ in range(2):
        double.run("--input", "in.csv", "--output", "out.csv", "--column", "text", *flags)
    written = (tmp_path / "out.csv").read_bytes().decode()
    assert written.startswith(start.format(f"state_truncated{';' if ';' in start else ','}error"))
    assert written.count("true") == 1


@pytest.fixture
def double(tmp_path):
    with ScriptedServer() as server:
        server.stand_in("mine", {"q": {"type": "noul"}})
        server.answer({"q": 0.75})
        options = {"cwd": tmp_path, "host": server.url}
        server.run = lambda *more, **given: run_cli(
            tmp_path, "run", "mine", *more, **options, **given
        )
        yield server


def test_standard_input_and_output(double):
    piped = "--input", "-", "--output", "-"
    assert double.run(*piped, stdin="text\na\nb\n").stdout.splitlines()[2] == "b,true,0.75,false,"
    rows = double.run(*piped, stdin='[{"text": "a"}]').stdout
    assert json.loads(rows)["answers"]["q"]["noul"] == 0.75


def test_a_busy_server_is_waited_for_and_a_fatal_row_is_found(double):
    double.fail("QUEUE_FULL", times=1)
    double.fail("INFERENCE_FAILED", when="row 13")
    text = "text\n" + "".join(f"row {n}\n" for n in range(30))
    rows = list(
        csv.DictReader(double.run("--input=-", "--output=-", stdin=text).stdout.split("\n"))
    )
    assert [row["text"] for row in rows] == text.splitlines()[1:]
    assert [row["text"] for row in rows if row["error"]] == ["row 13"]


def test_a_model_that_is_replaced_in_mid_run_stops_it(store, start_server, tmp_path):
    server = start_server()
    server.cli("cp", "nli", "mine")
    (tmp_path / "in.csv").write_text("text\n" + "a bug\n" * 20_000)
    files = "--input", tmp_path / "in.csv", "--output", (output := tmp_path / "out.csv")
    command = [*OLLAYA, "run", "mine", "--ask", "a bug", *files]
    settings = environment(tmp_path, host=server.url)
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as running:
        wait_until(lambda: output.exists() and output.stat().st_size)
        os.kill(running.pid, signal.SIGSTOP)
        server.post("/api/copy", {"source": "flan", "destination": "mine"})
        os.kill(running.pid, signal.SIGCONT)
        assert "was replaced during the run" in running.communicate()[1]
    assert len(set(output.read_text().splitlines()[1:])) == 1


def test_a_huge_cell_costs_only_its_own_use(run, tmp_path):
    (tmp_path / "in.csv").write_text(f"notes,text\n{'x' * 9_000_000},a bug\n,{'語' * 1_600_000}\n")
    errors = [line for line in run(output="out.jsonl").stderr.splitlines() if "line" in line]
    assert len(errors) == 1
    assert errors[0].startswith("line 3: state:")
