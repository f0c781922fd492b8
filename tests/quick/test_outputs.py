"""What `run --input` and `eval` write: for whom, where, and under which names."""

import csv
import io
import json
import os
import pty
import subprocess

import pytest

from ollaya.testing import ScriptedServer
from tests.support.servers import OLLAYA, environment, run_cli
from tests.support.stores import QUESTIONS

ASK = ["--ask", "a bug", "--column", "text"]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    with ScriptedServer() as server:
        home = tmp_path_factory.mktemp("home")
        server.cli = lambda *flags, **more: run_cli(home, *flags, host=server.url, **more)
        yield server


@pytest.mark.parametrize(
    ("levels", "best", "second", "mean"),
    [
        (["1", "2", "3"], "3", "2", "2.75"),
        (["10 kg", "20 kg", "50 kg"], "50 kg", "20 kg", "42.5"),
        (["low", "medium", "very high"], "very high", "medium", "1.75"),
        (["It is calm.", "It is cross.", "It is angry."], "2", "1", "1.75"),
    ],
)
def test_levels_that_have_names_are_written_by_name(levels, best, second, mean, scripted):
    scripted.answer({"q": [0, 0.25, 0.75]})
    questions = json.dumps({"q": {"type": "score", "criteria": levels}})
    flags = "--questions", questions, "--input", "-", "--output", "-", "--min-confidence", "0"
    (row,) = csv.DictReader(
        io.StringIO(scripted.cli("run", "scripted", *flags, stdin="t\na").stdout)
    )
    assert [row["q"], row["q_runner_up"], row["q_score"]] == [best, second, mean]


def test_numbered_levels_are_shown_and_expected_by_their_numbers(scripted):
    scripted.answer({"q1": [0, 0.1, 0.9]})
    flags = "run", "scripted", "a", "--ask", "?", "--level", "1", "--level", "2", "--level", "3"
    result = scripted.cli(*flags, "--expect", "q1=2", check=False)
    assert result.stdout.startswith("q1  3 (mean 2.9)")
    assert "q1 is 3, not 2" in result.stderr
    assert scripted.cli(*flags, "--expect", "q1=0", check=False).returncode == 2


def test_its_own_output_is_read_back(tiny_server, tmp_path):
    (tmp_path / "in.csv").write_text("text\n- a bug\n+ my money\n")
    asked = {
        "@queue": {"type": "choice", "criteria": ["@billing", "-bugs"]},
        "anger": QUESTIONS["anger"],
    }
    flags = "--questions", json.dumps(asked), "--column", "text"
    tiny_server.cli("run", "nli", "--input", "in.csv", "--output", "out.csv", *flags, cwd=tmp_path)
    assert "'@queue" in (tmp_path / "out.csv").read_text()
    printed = tiny_server.cli("eval", "nli", "out.csv", *flags, "--format", "json", cwd=tmp_path)
    figures = json.loads(printed.stdout)["questions"]
    assert {key: own["accuracy"] for key, own in figures.items()} == {"@queue": 1, "anger": 1}


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_an_output_is_no_more_readable_than_its_input(mode, tiny_server, tmp_path):
    (rows := tmp_path / "in.csv").write_text("text,bug\na bug,yes\nmy money,no\n")
    rows.chmod(mode)
    (tmp_path / "empty.csv").touch(0o644)
    for output in "out.csv", "empty.csv":
        tiny_server.cli("run", "nli", *ASK, "--input", rows, "--output", output, cwd=tmp_path)
    tiny_server.cli("eval", "nli", rows, "--label", "bug", "--report", "r.html", cwd=tmp_path)
    for name in "out.csv", "empty.csv", "r.html":
        assert (tmp_path / name).stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_escapes_reach_a_pipe_but_not_a_terminal(suffix, output, tiny_server, tmp_path):
    text = "a \x1b[31m bug \x9b0m"
    rows = tmp_path / f"in{suffix}"
    rows.write_text(f"text\n{text}\n" if suffix == ".csv" else json.dumps({"text": text}))
    flags = "run", "nli", *ASK, "--input", rows, "--output", output
    assert "\x9b0m" in tiny_server.cli(*flags).stdout
    screen, terminal = pty.openpty()
    settings = environment(tmp_path, host=tiny_server.url)
    subprocess.run([*OLLAYA, *flags], stdout=terminal, env=settings, check=True)
    assert rb"a \u001b[31m bug \u009b0m" in os.read(screen, 4096)
    for descriptor in screen, terminal:
        os.close(descriptor)


def test_streams_as_the_input_and_the_output(tiny_server):
    flags = "--input", "/dev/stdin", "--output", "/dev/fd/1"
    assert tiny_server.cli("run", "nli", *ASK, *flags, stdin="text\nhi").stdout.startswith(
        "text,q1"
    )


def test_a_dotted_path_reaches_into_objects_and_lists(scripted, tmp_path):
    rows = [
        {"a": {"B": [{"c.d": "deep"}]}},
        {"a.b.0.c.d": "own key", "a": {"b": [{"c.d": "no"}]}},
        {},
    ]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    scripted.reset()
    scripted.answer({"q1": True})
    flags = "--ask", "?", "--input", "in.json", "--output", "-", "--column", "a.b.0.c.d"
    result = scripted.cli("run", "scripted", *flags, cwd=tmp_path)
    assert [s for body in scripted.requests for s in body["states"]] == ["deep", "own key"]
    assert "item 3 (line 1): its a.b.0.c.d is empty" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_is_read_or_named(encoding, tiny_server, tmp_path):
    (rows := tmp_path / "in.csv").write_text("id,text\n1,a bug\n", encoding=encoding)
    flags = "run", "nli", "--ask", "a", "--input", rows, "--output", "-"
    for more in [], ["--encoding", "utf-16"]:
        assert encoding in tiny_server.cli(*flags, *more, check=False).stderr
    assert "1,a bug," in tiny_server.cli(*flags, "--encoding", encoding).stdout


@pytest.mark.parametrize(
    "flags",
    [
        "run m --lines --column a",
        "run m --choice a hi",
        "run m --column text hi",
        "run m --keepalive soon hi",
        "run m --questions {oops hi",
        "run m --ask a --input a.csv --output a.xlsx",
        "teach m a.csv --column a --label a",
        "mcp --http a:b:c/d",
    ],
)
def test_a_mistake_in_the_flags_exits_with_2(flags, tmp_path):
    assert run_cli(tmp_path, *flags.split(), check=False).returncode == 2
