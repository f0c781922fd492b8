"""A real `ollaya serve` on a loopback port, and the clients that tests use on it."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h11

OLLAYA = [sys.executable, "-m", "ollaya"]


def wait_until(condition, seconds=30):
    """For what another process does, where no mock clock reaches."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(home, **settings):
    """The caller's settings never leak in. Lower-case names stand for OLLAYA_ variables.

    Without a `host`, the port is 0, so that a command never reaches the user's own server.
    """
    clean = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("OLLAYA_", "TYPESAFE_", "HF_TOKEN", "HF_HOME"))
    }
    named = {
        key if key.isupper() else f"OLLAYA_{key.upper()}": str(value)
        for key, value in settings.items()
    }
    return clean | {"HOME": str(home), "OLLAYA_HOST": "127.0.0.1:0"} | named


def is_running(pid):
    listing = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
    )
    return listing.stdout.strip()[:1] not in ("", "Z")


def children_of(pid):
    listing = subprocess.run(
        ["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True
    )
    pairs = (line.split() for line in listing.stdout.splitlines())
    return [int(child) for child, parent in pairs if int(parent) == pid]


def peak_memory(command, **options):
    """The largest process among a command and its children, in bytes on Linux."""
    program = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(
        subprocess.run(
            [sys.executable, "-c", program, *command], capture_output=True, check=True, **options
        ).stdout.split()[-1]
    )


class Reply(NamedTuple):
    status: int
    headers: Any
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def lines(self):
        return [json.loads(line) for line in self.data.splitlines()]

    @property
    def error(self):
        return self.status, self.json["code"]

    @property
    def issues(self):
        return [(tuple(issue["loc"][1:]), issue["type"]) for issue in self.json["detail"]]


class Server:
    def __init__(self, home, command=OLLAYA, **settings):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        # Unless a test names a hub, nothing it does can leave this machine.
        offline = {"hf_endpoint": f"http://127.0.0.1:{free_port()}"}
        self.settings = (
            {"host": "127.0.0.1:0", "log": "debug", "models": self.home / "models"}
            | offline
            | settings
        )
        self.models = Path(self.settings["models"])
        self._log = self.home / f"server-{os.urandom(4).hex()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "serve"],
                env=environment(home, **self.settings),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        announcement = self.process.stdout.readline()
        assert announcement, self.log
        self.url = announcement.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self._at_start = set(self.descriptors) if sys.platform == "linux" else set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def runners(self):
        return children_of(self.process.pid)

    @property
    def descriptors(self):
        """What each one is open on. Linux only."""
        links = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                links.append(str(link.readlink()))
        return links

    @property
    def connections(self):
        """The sockets that it has opened since it started, and still holds. Linux only."""
        return sum(link.startswith("socket:") for link in {*self.descriptors} - self._at_start)

    def begin(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        connection.request(method, path, data, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        return finish(self.begin(method, path, body, headers))

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def delete(self, model):
        return self.request("DELETE", "/api/delete", {"model": model})

    def decide(self, model, state, questions=None, **more):
        reply = self.post(
            "/api/decide", {"model": model, "state": state, "questions": questions, **more}
        )
        assert reply.status == 200, (reply.data, self.log[-2000:])
        return reply.json

    def pull(self, model):
        reply = self.post("/api/pull", {"model": model, "stream": False})
        assert reply.status == 200, reply.data

    def names(self, path="/api/tags"):
        return sorted(model["name"] for model in self.get(path).json["models"])

    def metric(self, name):
        lines = self.get("/metrics").data.decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"ollaya_{name} "))

    def cli(self, *arguments, stdin="", cwd=None, check=True):
        settings = self.settings | {"host": self.url}
        return run_cli(self.home, *arguments, stdin=stdin, cwd=cwd, check=check, **settings)


def finish(connection):
    try:
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def run_cli(home, *arguments, stdin="", cwd=None, check=True, **settings):
    result = subprocess.run(
        [*OLLAYA, *map(str, arguments)],
        env=environment(home, **settings),
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        check=False,
    )
    assert not check or result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    return result


class Wire:
    """A connection that sends exactly the events it is given, and holds the replies to HTTP/1.1."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.http = h11.Connection(h11.CLIENT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def start(self, method, path, length=None, **headers):
        size = (
            ("transfer-encoding", "chunked") if length is None else ("content-length", str(length))
        )
        self.send(
            h11.Request(
                method=method, target=path, headers=[("host", "localhost"), size, *headers.items()]
            )
        )

    def send(self, event):
        self.socket.sendall(self.http.send(event))

    def reply(self):
        response, data = None, b""
        while not isinstance(event := self.http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                self.http.receive_data(self.socket.recv(65536))
            elif isinstance(event, h11.Data):
                data += event.data
            else:
                response = event
        return Reply(
            response.status_code, {k.decode(): v.decode() for k, v in response.headers}, data
        )
