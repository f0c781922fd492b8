"""What scripts and people see of `ollaya run`, against the test double."""

import json
import subprocess

import pytest

from ollaya.testing import ScriptedServer
from tests.support.servers import OLLAYA, environment, run_cli
from tests.support.stores import QUESTIONS


@pytest.fixture(scope="module")
def double():
    with ScriptedServer() as server:
        server.stand_in("tickets", QUESTIONS, taught=False)
        shares = {"billing": 0.1, "technical": 0.2, "other": 0.7}
        server.answer({"team": shares, "anger": [0.45, 0.1, 0.45 - 1e-3], "refund": 0.8})
        yield server


@pytest.fixture
def cli(double, tmp_path):
    return lambda *given, **more: run_cli(tmp_path, *given, host=double.url, check=False, **more)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--expect team=Other --expect refund=true --expect anger=calm --expect anger=0", 0, ""),
        ("--expect team=other --expect refund=no", 3, "refund is yes, not no"),
        ("--expect refund=yes --min-confidence 0.9", 3, "refund abstains"),
        ("--expect team=sales", 2, "one of billing, technical, other"),
        ("--expect tem=other", 2, "one of team, anger, refund"),
    ],
)
def test_expect(cli, flags, status, message):
    result = cli("run", "tickets", "a text", *flags.split())
    assert result.returncode == status
    assert message in result.stderr


def test_a_scores_line_and_the_order_of_labels(cli):
    lines = [line.split() for line in cli("run", "tickets", "x", "--verbose").stdout.splitlines()]
    assert [line[0] for line in lines[1:4]] == ["other", "technical", "billing"]
    assert lines[4][:5] == ["anger", "0/2", "calm", "(mean", "1.0)"]


def test_piped_input_beside_words_is_mentioned(double, tmp_path):
    (tmp_path / "mail").write_text("more")
    with (tmp_path / "mail").open() as piped:
        options = {"env": environment(tmp_path, host=double.url), "stdin": piped, "text": True}
        command = [*OLLAYA, "run", "tickets", "words"]
        result = subprocess.run(command, capture_output=True, check=True, **options)
    assert "piped input was not read" in result.stderr


def test_json_output_escapes_what_a_terminal_would_obey(cli):
    asked = {"anger": {"type": "score", "criteria": ["\x9b2J", "b", "c"]}}
    output = cli("run", "tickets", "x", "--questions", json.dumps(asked), "--format", "json").stdout
    assert "\x9b" not in output
    assert json.loads(output)["answers"]["anger"]["legend"]["0"] == "\x9b2J"


def test_a_near_match_is_suggested(store, start_server, registry):
    server = start_server(registry=registry.url)
    server.cli("cp", "ollaya.dev/library/modern", "tickets")
    assert "did you mean tickets?" in server.cli("run", "tikets", "x", check=False).stderr


def test_the_library_is_listed_without_a_server(tmp_path):
    rows = {r.split()[0]: r for r in run_cli(tmp_path, "list", "--library").stdout.splitlines()}
    assert "469 MB" in rows["duo:en"]
    assert "1.5 GB" in rows["duo"]
    assert not (tmp_path / ".ollaya").exists()


def test_a_noul_of_one_half_is_no_everywhere(double, cli, tmp_path):
    double.answer({"q1": 0.5}, when="even")
    asking = "run", "scripted", "--ask", "Is it?"
    shown = cli(*asking, "even", "--expect", "q1=no")
    assert shown.returncode == 0
    assert shown.stdout.split()[1] == "no"
    written = cli(*asking, "--input", "-", "--output", "-", stdin="text\neven\n")
    assert written.stdout.splitlines()[1].startswith("even,false,0.5")
