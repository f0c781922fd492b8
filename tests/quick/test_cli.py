import json
import os
import pty
import socketserver
import subprocess
import threading

import pytest

from ollaya import __version__, client
from ollaya.cli.main import main
from tests.support.servers import OLLAYA, environment, free_port, run_cli
from tests.support.stores import QUESTIONS, TICKET, router_recipe, store_at

INLINE = json.dumps(QUESTIONS)


def answers(result):
    return json.loads(result.stdout)["answers"]


def test_run_starts_a_server_pulls_and_answers_and_stop_ends_it(registry, tiny_root, tmp_path):
    registry.publish("m", *registry.layers_of(store_at(tiny_root / "models"), "nli"))
    settings = {"host": f"127.0.0.1:{free_port()}", "registry": registry.url}
    try:
        result = run_cli(tmp_path, "run", "m", *TICKET.split(), **settings)
        assert [line.split()[0] for line in result.stdout.splitlines()] == [
            "intent",
            "is_urgent",
            "frustration",
            "refund_requested",
            "churn_risk",
        ]
        assert all(
            part in result.stderr
            for part in ("started a server", "100%", "success", "--preset triage")
        )
        assert not {"\x1b", "\r", "█"} & set(result.stdout + result.stderr)
        assert "already running" in run_cli(tmp_path, "serve", check=False, **settings).stderr
        assert "minutes from now" in run_cli(tmp_path, "ps", **settings).stdout
        run_cli(tmp_path, "stop", "m", **settings)
        assert json.loads(run_cli(tmp_path, "ps", "--format", "json", **settings).stdout) == {
            "models": []
        }
    finally:
        assert "stopped" in run_cli(tmp_path, "stop", **settings).stderr
    version = run_cli(tmp_path, "-v", **settings)
    assert version.stdout == f"ollaya version is {__version__}\n"
    assert "no server" in version.stderr
    assert "loaded m:latest" in (tmp_path / ".ollaya/logs/server.log").read_text()


def test_a_bad_setting_stops_the_server_and_reaches_the_user(tmp_path):
    for setting in {"keep_alive": "soon"}, {"device": "cuda:99"}:
        result = run_cli(tmp_path, "list", check=False, host=f"127.0.0.1:{free_port()}", **setting)
        assert result.returncode == 1
        assert f"OLLAYA_{next(iter(setting)).upper()}" in result.stderr


def test_every_way_to_give_a_state_and_questions(tiny_server, tmp_path):
    (tmp_path / "q.json").write_text(
        "\ufeff" + json.dumps({"questions": QUESTIONS}, indent=1), newline="\r\n"
    )
    expected = tiny_server.decide("nli", TICKET, QUESTIONS)["answers"]
    for arguments, stdin in [
        ([INLINE, TICKET], ""),
        (["@q.json"], f"\ufeff{TICKET}\r\n"),
        (["q.json", TICKET], ""),
        (["@-", TICKET], INLINE),
    ]:
        assert (
            answers(
                tiny_server.cli(
                    "run",
                    "nli",
                    "--format",
                    "json",
                    "--questions",
                    *arguments,
                    stdin=stdin,
                    cwd=tmp_path,
                )
            )
            == expected
        )
    as_json = tiny_server.cli(
        "run", "nli", '{"a":"bug"}', "--questions", INLINE, "--format", "json"
    )
    assert answers(as_json) == tiny_server.decide("nli", {"a": "bug"}, QUESTIONS)["answers"]


def test_a_misspelt_field_is_pointed_out(tiny_server):
    questions = json.dumps({"q": {"type": "noul", "instruction": "urgent"}})
    result = tiny_server.cli("run", "nli", TICKET, "--questions", questions)
    assert "'instruction' in the question q is ignored" in result.stderr


def test_ask(tiny_server):
    flags = [
        "--ask",
        "urgent",
        "--ask",
        "team",
        "--choice",
        "billing=money",
        "--choice",
        "other",
        "--ask",
        "angry",
        "--level",
        "calm",
        "--level",
        "angry",
    ]
    questions = {
        "q1": {"type": "noul", "instructions": "urgent"},
        "q2": {
            "type": "choice",
            "instructions": "team",
            "criteria": {"billing": "money", "other": None},
        },
        "q3": {"type": "score", "instructions": "angry", "criteria": ["calm", "angry"]},
    }
    assert (
        answers(tiny_server.cli("run", "laya", *flags, TICKET, "--format", "json"))
        == tiny_server.decide("laya", TICKET, questions)["answers"]
    )
    verbose = tiny_server.cli(
        "run", "laya", TICKET, "--verbose", "--ask", "x", "--choice", "\x1b[2Ja", "--choice", "b"
    ).stdout
    assert "route english" in verbose
    assert "\x1b" not in verbose


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nli", "x", "--choice", "a"], "must follow"),
        (["run", "nli", "x", "--ask", "q", "--choice", "a", "--level", "b"], "not both"),
        (["run", "nli", "x", "--ask", "q", "--choice", "a"], "repeat --choice"),
        (["run", "nli", "x", "--questions", '{"q": {}, "q": {}}'], "'q' twice"),
        (["run", "nli", "--follow"], "goes with --input"),
        (["run", "nli", "x", "--ask", "q", "--preset", "triage"], "not allowed"),
        (["run", "nli", "x", "--preset", "none"], "ollaya preset list"),
        (["run", "nli", "x", "--questions", "{x"], "not valid JSON"),
        (["run", "nli", "x", "--questions", "gone.json"], "cannot read gone.json"),
        (["run", "nli", "x", "--state-json"], "not valid JSON"),
        (["run", "nli", "x", "--ask", "q", "--keepalive", "soon"], "5m"),
        (["run", "nli", "x", "--questions", "~gone.json"], "cannot read ~gone.json"),
        (["export", "nli", "-o", "."], "names a folder"),
        (["rm", "none"], "try pulling"),
        (["create", "x", "-f", "gone"], "cannot read gone"),
        (["export", "a b", "-o", "x"], "invalid model name"),
        (["launch"], "no command"),
    ],
)
def test_an_error_is_one_line(tiny_server, arguments, message):
    result = tiny_server.cli(*arguments, check=False)
    (line,) = [line for line in result.stderr.splitlines() if "--preset triage" not in line]
    assert result.returncode > 0
    assert result.stdout == ""
    assert line.startswith("Error: ") is True
    assert message in line


def test_managing_models_and_presets(tiny_server, tiny_root, tmp_path):
    (tmp_path / "Modelfile").write_text(f"FROM {tiny_root}/checkpoints/laya\nQUESTIONS {INLINE}\n")
    tiny_server.cli("create", "folder", cwd=tmp_path)
    tiny_server.cli("cp", "folder", "folder:copy")
    assert (
        answers(tiny_server.cli("run", "folder:copy", TICKET, "--format", "json"))
        == tiny_server.decide("laya:en", TICKET, QUESTIONS)["answers"]
    )
    assert "team, anger, refund" in tiny_server.cli("show", "folder").stdout
    assert json.loads(tiny_server.cli("show", "folder", "--questions").stdout) == QUESTIONS
    header, newest, *_ = tiny_server.cli("ls").stdout.splitlines()
    assert header.split() == ["NAME", "ID", "SIZE", "MODIFIED"]
    assert newest.split()[0] == "folder:copy"
    measured = json.loads(
        tiny_server.cli("bench", "folder", "--runs", "2", "--format", "json").stdout
    )
    assert (
        min(
            measured["load_seconds"],
            measured["memory_bytes"],
            measured["states"]["long"]["median_ms"],
        )
        > 0
    )
    assert measured["machine"]["peak_gflops"] > 0
    assert 0 < measured["machine"]["ratio_to_peak"] < 1
    tiny_server.cli("rm", "folder", "folder:copy")
    assert "folder:latest" not in tiny_server.names()

    tiny_server.cli("preset", "create", "own", "--questions", INLINE, "--description", "Ours")
    assert tiny_server.cli("preset", "ls").stdout.splitlines()[-1].split() == [
        "own",
        "custom",
        "3",
        "Ours",
    ]
    assert json.loads(tiny_server.cli("preset", "show", "own").stdout) == QUESTIONS
    tiny_server.cli("preset", "rm", "own")
    assert tiny_server.cli("preset", "show", "own", check=False).returncode == 1


def test_run_pulls_a_lost_target_and_never_a_router_made_here(registry, tiny_root, start_server):
    config, layers = registry.layers_of(store_at(tiny_root / "models"), "nli")
    registry.publish("en", config, [*layers, registry.blob("questions", QUESTIONS)])
    recipe = router_recipe("en", "en")
    registry.publish("router", recipe.config, [registry.blob("router", *recipe.made.values())])
    server = start_server(registry=registry.url)
    server.pull("router")
    server.post("/api/create", {"model": "acme/mine", "from": "router"})
    server.delete("en")
    assert server.cli("stop", "acme/mine").returncode == 0
    assert list(answers(server.cli("run", "acme/mine", TICKET, "--format", "json"))) == list(
        QUESTIONS
    )
    assert not [seen for seen in registry.seen if "mine" in seen.path]


def test_the_prompt(tiny_server):
    keyboard, terminal = pty.openpty()
    os.write(
        keyboard, b'one line\n/preset none\n/preset email\n"""two\nlines"""\n/what\n/show\n/bye\n'
    )
    command = [*OLLAYA, "run", "nli", "--ask", "urgent"]
    result = subprocess.run(
        command,
        env=environment(tiny_server.home, host=tiny_server.url),
        stdin=terminal,
        capture_output=True,
        text=True,
        check=True,
        timeout=60,
    )
    os.close(keyboard)
    os.close(terminal)
    assert result.stdout.count("q1 ") == 1
    assert result.stdout.count("is_spam ") == 1
    assert result.stdout.count('"is_spam"') == 1
    assert 'preset "none" not found' in result.stderr
    assert "unknown command" in result.stderr


STRANGERS = {
    "silent": None,
    "not HTTP": b"SSH-2.0-OpenSSH\r\n",
    "a page": b"HTTP/1.1 200 OK\r\n\r\n<html>",
    "other JSON": b'HTTP/1.1 200 OK\r\n\r\n{"version": "0.5.1", "models": 3}',
    "a list": b"HTTP/1.1 200 OK\r\nX-Request-Id: 1\r\n\r\n[]",
    "another error": b'HTTP/1.1 404 No\r\nX-Request-Id: 1\r\n\r\n{"error": 1, "detail": "x"}',
}


@pytest.mark.parametrize("stranger", STRANGERS)
def test_another_program_on_the_port_is_named_as_such(stranger, monkeypatch, capsys):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(STRANGERS[stranger] or self.rfile.read())

    monkeypatch.setattr(client, "_CONNECT_SECONDS", 0.5)
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as other:
        threading.Thread(target=other.handle_request).start()
        monkeypatch.setenv("OLLAYA_HOST", f"127.0.0.1:{other.server_address[1]}")
        assert main(["list"]) == 1
    assert "does not answer as Ollaya does" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("<&- >&- 2>&-", 0), ("1</dev/null", 1)]
)
def test_closed_streams_give_no_traceback(tiny_server, redirection, status):
    result = subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *OLLAYA, "run", "nli", "--preset=triage", "a"],
        env=environment(tiny_server.home, host=tiny_server.url),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status
    assert len(result.stderr.splitlines()) == status


def test_an_argument_in_another_encoding_is_refused(tiny_server):
    assert "not UTF-8" in tiny_server.cli("run", "nli", "caf\udce9", check=False).stderr
