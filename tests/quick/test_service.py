"""Running unattended: preloading, read-only stores, metrics, faults and privacy."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from ollaya.backends.onnx import graph_cache
from ollaya.store.manifest import Kind
from ollaya.util import machine
from tests.support.servers import OLLAYA, finish, is_running, wait_until
from tests.support.stores import QUESTIONS, TICKET, derive, graph_of

ASKED = {"model": "nli", "state": TICKET, "questions": QUESTIONS}
# Thousands of full-length rows: minutes of work, even for a tiny model.
ENDLESS = ASKED | {
    "state": "a " * 500,
    "questions": {
        str(n): {"type": "choice", "criteria": list("abcdefghijklmno")} for n in range(256)
    },
}


@pytest.fixture
def busy(store, start_server):
    """A server, its runner, and a connection whose request that runner is working on."""
    server = start_server()
    server.decide(**ASKED)
    (runner,), resting = server.runners, machine.process_memory(server.runners[0]).resident
    connection = server.begin("POST", "/api/decide", ENDLESS)
    wait_until(lambda: machine.process_memory(runner).resident > resting + 10e6)
    yield server, runner, connection
    connection.close()


def test_work_stops_when_its_client_leaves(busy):
    server, runner, connection = busy
    connection.close()
    assert server.decide(**ASKED)["load_duration"] == 0
    assert server.runners == [runner]
    assert 'outcome="ok"} 2' in server.get("/metrics").data.decode()


def test_a_killed_runner_fails_its_request_alone(busy):
    server, runner, connection = busy
    queued = server.begin("POST", "/api/decide", ASKED)
    wait_until(lambda: server.metric("requests_queued") == 1)
    os.kill(runner, signal.SIGKILL)
    assert finish(connection).error == ((500, "INFERENCE_FAILED"))
    assert finish(queued).status == 200
    os.kill(server.runners[0], signal.SIGKILL)
    wait_until(lambda: not server.names("/api/ps"))
    assert server.decide(**ASKED)["load_duration"] > 0


def test_a_killed_daemon_leaves_no_runner(busy):
    server, runner, _ = busy
    server.process.kill()
    wait_until(lambda: not is_running(runner), 10)


def test_sigterm_finishes_running_work_and_a_full_queue_refuses(store, start_server):
    server = start_server(max_queue=1)
    server.decide(**ASKED)
    (runner,) = server.runners
    os.kill(runner, signal.SIGSTOP)
    held = server.begin("POST", "/api/decide", ASKED)
    wait_until(lambda: server.metric("requests_in_flight") == 1)
    refused = server.post("/api/decide", json.dumps(ASKED).encode().ljust(4 << 20))
    assert refused.error == ((503, "QUEUE_FULL"))
    assert refused.headers["retry-after"] == "1"
    server.process.terminate()
    wait_until(lambda: "stopping" in server.log)
    os.kill(runner, signal.SIGCONT)
    assert finish(held).status == 200
    assert server.process.wait(10) == 0
    assert not is_running(runner)


def test_preloading_and_readiness(store, start_server):
    server = start_server(preload="nli, later", keep_alive=0)
    wait_until(lambda: "nli" not in server.get("/api/ready").json["error"])
    assert server.get("/api/ready").error == (503, "NOT_READY")
    store.copy(store.settings.name("flan"), store.settings.name("later"))
    wait_until(lambda: server.get("/api/ready").status == 200)
    server.decide(**ASKED)
    assert [model["expires_at"] for model in server.get("/api/ps").json["models"]] == [None, None]
    metrics = server.get("/metrics").data.decode()
    for sample in (
        'model_loaded{model="nli:latest"} 1',
        'decisions_total{model="nli:latest",outcome="ok"} 1',
        'eval_duration_seconds_bucket{model="nli:latest",le="+Inf"} 1',
        'load_duration_seconds_count{model="later:latest"} 1',
    ):
        assert f"\nollaya_{sample}\n" in metrics


def test_a_preloaded_model_outlives_an_alias_and_follows_its_name(store, start_server):
    server = start_server(preload="nli")
    server.post("/api/copy", {"source": "nli", "destination": "alias"})
    server.decide("alias", TICKET, QUESTIONS)
    runners = server.runners
    server.delete("alias")
    assert server.names("/api/ps") == ["nli:latest"]
    assert server.runners == runners
    server.post("/api/create", {"model": "nli", "from": "nli", "questions": QUESTIONS})
    wait_until(lambda: server.get("/api/ready").status == 200)
    (loaded,), shown = server.get("/api/ps").json["models"], server.post("/api/show", ASKED).json
    assert loaded["digest"] == shown["digest"]
    assert loaded["expires_at"] is None
    assert "QUESTIONS" in shown["modelfile"]


@pytest.mark.parametrize("noticed_by", ["ps", "decide", "stop"])
def test_a_preloaded_model_that_another_process_replaces(store, start_server, noticed_by):
    server = start_server(preload="nli")
    wait_until(lambda: server.get("/api/ready").status == 200)
    (old,) = server.runners
    derive(store, "nli", "nli", questions=QUESTIONS)
    if noticed_by == "stop":
        server.cli("stop", "nli")
        assert server.names("/api/ps") == []
        assert server.runners == []
        return
    server.get("/api/ps") if noticed_by == "ps" else server.decide("nli", TICKET)
    assert not is_running(old)
    (loaded,) = wait_until(lambda: server.get("/api/ps").json["models"])
    assert loaded["digest"] == store.model(store.settings.name("nli")).digest
    assert loaded["expires_at"] is None


def test_ready_means_loaded_and_bench_leaves_a_preload_as_it_was(store, start_server):
    server = start_server(preload="nli")
    wait_until(lambda: server.get("/api/ready").status == 200)
    server.cli("bench", "nli", "--runs", 1)
    assert [model["expires_at"] for model in server.get("/api/ps").json["models"]] == [None]
    server.cli("stop", "nli")
    assert server.get("/api/ready").error == (503, "NOT_READY")
    wait_until(lambda: server.get("/api/ready").status == 200)
    assert [model["expires_at"] for model in server.get("/api/ps").json["models"]] == [None]


def test_the_decide_timeout_frees_the_model(store, start_server):
    server = start_server(decide_timeout="2s")
    assert server.post("/api/decide", ENDLESS).error == (504, "DECIDE_TIMEOUT")
    assert server.decide(**ASKED)["load_duration"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no malloc_trim")
@pytest.mark.parametrize("place", ["state", "instructions"])
def test_queued_work_holds_little_more_than_its_bytes_and_gives_them_back(
    store, start_server, place
):
    # One thread leaves the daemon a core to parse on.
    server, bulk = start_server(threads=1), [{"a": {}}] * 80_000
    server.decide(**ASKED)
    question = {"type": "noul", "instructions": bulk}
    asked = ASKED | ({"state": bulk} if place == "state" else {"questions": {"q": question}})
    body = json.dumps(asked, separators=(",", ":")).encode()

    def growth(idle=machine.process_memory(server.process.pid).resident):  # noqa: B008
        return machine.process_memory(server.process.pid).resident - idle

    connections = [server.begin("POST", "/api/decide", ENDLESS)]
    wait_until(lambda: server.metric("requests_in_flight") == 1)
    connections += [server.begin("POST", "/api/decide", body) for _ in range(50)]
    wait_until(lambda: server.metric("requests_queued") == 50, 120)
    assert growth() < 3 * 50 * len(body)
    for connection in connections[::-1]:
        connection.close()
    wait_until(lambda: growth() < 20e6)


def test_read_only_mode_refuses_changes_and_writes_nothing(store, start_server):
    before = {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}
    server = start_server(read_only=1)
    server.decide(**ASKED)
    assert server.post("/api/show", {"model": "nli"}).status == 200
    replies = [
        server.post(f"/api/{path}", {}) for path in ("pull", "create", "copy", "presets/create")
    ]
    replies += [server.delete("nli"), server.request("DELETE", "/api/presets/delete", {})]
    assert {reply.error for reply in replies} == {(403, "FORBIDDEN")}
    assert {path: path.stat().st_mtime_ns for path in store.root.rglob("*")} == before


def test_a_store_that_cannot_be_written_still_serves(store, start_server, tmp_path):
    shutil.rmtree(graph_of(store, store.model(store.settings.name("flan")), "fp32"))
    subprocess.run(["chmod", "-R", "a-w", store.root], check=True)
    # Root ignores permissions until it gives that capability up.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    server = start_server(command=[*as_user, *OLLAYA], XDG_CACHE_HOME=tmp_path / "user")
    for name in "nli", "flan":
        server.decide(name, TICKET, QUESTIONS)
    assert len(list(tmp_path.glob("user/ollaya/*/graph.onnx"))) == 1
    assert server.delete("nli").error == (500, "STORAGE_ERROR")
    subprocess.run(["chmod", "-R", "u+w", store.root], check=True)


def scribble(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\x7f\x7f\x7f\x7f")


def test_damage_breaks_one_model_and_a_cache_rebuilds_itself(store, start_server, tiny_server):
    nli, laya, flan, modern = (
        store.model(store.settings.name(name)) for name in ("nli", "laya:en", "flan", "modern")
    )
    scribble(graph_of(store, nli, "fp32") / graph_cache.WEIGHTS_FILE)
    store.manifest_path(laya.name).write_text("{")
    scribble(store.blob_path(flan.manifest.first(Kind.DECISION)))
    scribble(store.blob_path(modern.manifest.first(Kind.WEIGHTS)))
    (graph_of(store, modern, "fp32") / graph_cache.GRAPH_FILE).unlink()

    server = start_server()
    assert server.decide(**ASKED)["answers"] == tiny_server.decide(**ASKED)["answers"]
    for name in "laya:en", "flan", "modern":
        reply = server.post("/api/decide", ASKED | {"model": name})
        assert reply.error == ((500, "MODEL_LOAD_FAILED"))
        assert "import it again" in reply.json["error"]
    assert "nli:latest" in server.names()
    verdict = server.cli("verify", check=False)
    assert verdict.returncode == 1
    assert verdict.stderr.split(": ")[-1] == "flan:latest, laya:en, laya:latest, modern:latest\n"
    assert server.delete("laya:en").status == 200


def test_users_text_reaches_no_log_error_or_metric(store, start_server):
    server, marker = start_server(), "zebra7731"
    noul = {"type": "noul", "instructions": marker, "criteria": {"true": marker, "false": marker}}
    questions = [
        {"q": noul},
        {"q": noul | {"criteria": [marker]}},
        {"q": {"type": "score", "instructions": marker, "criteria": [marker]}},
        {
            "q": {
                "type": "choice",
                "instructions": f"{marker} " * 600,
                "criteria": dict.fromkeys(map(str, range(200)), f"{marker} " * 600),
            }
        },
    ]
    bodies = [
        {"model": model, "state": marker, "questions": asked}
        for model in ("nli", "laya", "flan", "none")
        for asked in questions
    ]
    bodies += [ASKED | {"state": f"{marker} " * count} for count in (600, 70_000)]
    replies = [
        server.post("/v1/systemone", body)
        for body in [*bodies, f'{{"state": "{marker}'.encode(), f'{{"state": {marker}}}'.encode()]
    ]
    replies += [server.get(f"/{marker}"), server.post("/api/decide", ASKED | {"images": [marker]})]
    assert {reply.status for reply in replies} == {200, 400, 404, 422}
    assert "DEBUG request" in server.log
    assert (
        marker
        not in server.log
        + b"".join(reply.data for reply in [*replies, server.get("/metrics")]).decode()
    )


def test_a_bugs_traceback_leaves_its_message_out():
    from ollaya.util.errors import traceback_without_text

    with pytest.raises(KeyError) as bug:
        {}[TICKET]
    text = traceback_without_text(ExceptionGroup("", [bug.value]))
    assert "KeyError" in text
    assert __file__ in text
    assert TICKET not in text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_deciding_opens_no_outbound_connection(store, start_server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "watched = lambda event: event in ('socket.connect', 'socket.getaddrinfo', "
        "'socket.sendto')\n"
        "sys.addaudithook(lambda event, _: "
        f"watched(event) and open({str(tmp_path / 'calls')!r}, 'a').write(event))\n"
    )
    watching = {"PYTHONPATH": str(tmp_path)}
    server = start_server(**watching)
    server.decide(**ASKED)
    assert not (tmp_path / "calls").exists()
    # Native code passes no audit hook, so the runner must also hold no socket at all.
    (runner,) = server.runners
    assert not [link for link in os.scandir(f"/proc/{runner}/fd") if "socket" in os.readlink(link)]  # noqa: PTH115
    subprocess.run(
        [sys.executable, "-m", "ollaya", "list"],
        env=os.environ | watching | {"OLLAYA_HOST": server.url},
        check=True,
    )
    assert "socket.connect" in (tmp_path / "calls").read_text(), "the hook sees a client connect"
