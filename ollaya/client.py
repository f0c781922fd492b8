"""The CLI's connection to the server, which it starts if that is local and not running."""

import http.client
import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ollaya.cli.output import Meter, note
from ollaya.cli.suggestions import suggest_near_match
from ollaya.settings import Address, home_folder, hub_token_headers
from ollaya.util.errors import InvalidInput, ModelNotFound, NotFound, OllayaError, error_from_json
from ollaya.util.jsontext import JsonObject

_CONNECT_SECONDS, _START_SECONDS = 10, 60
_LONGEST_VERSION_REPLY = 4096


class NoServer(OllayaError, code="NO_SERVER", status=503):
    """Nothing that speaks the API answers at `OLLAYA_HOST`."""


class Client:
    def __init__(self, *, may_start: bool = True) -> None:
        try:
            self.address = Address.parse(os.environ.get("OLLAYA_HOST", "")).reachable
        except ValueError as error:
            raise InvalidInput(f"OLLAYA_HOST is not valid: {error}") from None
        self._may_start = may_start and self.address.is_loopback and self.address.scheme == "http"
        self._is_identified = self._has_hung_up = False
        self._socket: socket.socket | None = None
        self._headers = {"Content-Type": "application/json"}
        if key := os.environ.get("OLLAYA_API_KEY", "").strip():
            self._headers["Authorization"] = f"Bearer {key}"

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._request(method, path, body) as response:
            data = response.read()
            return self._parsed(data) if data else None

    def stream(self, path: str, body: object) -> Iterator[dict[str, Any]]:
        """A stream's lines, until it succeeds."""
        with self._request("POST", path, body) as response:
            for text in response:
                yield (line := self._parsed(text))
                if line["status"] == "success":
                    return
        raise NoServer("the server stopped before it finished; run the command again")

    def follow(self, path: str, body: object) -> None:
        with Meter() as meter:
            for line in self.stream(path, body):
                meter.follow(line)

    def hang_up(self) -> None:
        """From another thread: ends the request that is running, and refuses any more."""
        self._has_hung_up = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def unanswerable(self, model: str, questions: JsonObject) -> dict[str, str]:
        """Return why the model abstains from questions, by id. Raise if no model could answer."""
        shown = self.call("POST", "/api/show", {"model": model, "questions": questions})
        for key, why in shown["unanswerable"].items():
            if why["cause"] == "open_question":
                raise InvalidInput(f"the question {key} cannot be answered: {why['message']}")
        return {key: why["message"] for key, why in shown["unanswerable"].items()}

    def show_or_pull(self, model: str) -> dict[str, Any]:
        try:
            return dict(self.call("POST", "/api/show", {"model": model}))
        except ModelNotFound:
            stored = [each["name"] for each in self.call("GET", "/api/tags")["models"]]
            suggest_near_match(model, stored)
            self.follow("/api/pull", {"model": model})
        return dict(self.call("POST", "/api/show", {"model": model}))

    @contextmanager
    def _request(self, method: str, path: str, body: object) -> Iterator[http.client.HTTPResponse]:
        connection = self._connect()
        try:
            if not self._is_identified:
                self._identify(connection)
            self._socket = connection.sock
            if self._has_hung_up:
                raise NoServer("the call was cancelled")
            # Inference has no timeout.
            connection.timeout = None
            if connection.sock:
                connection.sock.settimeout(None)
            # Only half of a surrogate pair is escaped, so that other text keeps its size.
            text = json.dumps(body, ensure_ascii=False)
            data = None if body is None else text.encode(errors="backslashreplace")
            headers = self._headers | (self._hub_tokens() if path == "/api/pull" else {})
            connection.request(method, self.address.path + path, data, headers)
            response = connection.getresponse()
            if response.status == 404 and path == "/api/decide/batch":
                with suppress(NotFound):
                    self._parsed(response.read())
                raise NoServer("the server is of an older version; `ollaya stop` it, and run again")
            if response.status != 200:
                self._parsed(response.read())
                raise NoServer(
                    f"{self.address.url} answered {response.status}; is OLLAYA_HOST right?"
                )
            yield response
        except (OSError, http.client.HTTPException) as error:
            raise NoServer(f"lost the connection to {self.address.url}: {error}") from None
        finally:
            connection.close()

    def _hub_tokens(self) -> dict[str, str]:
        """A server that is running cannot see what was set since. No other machine gets them."""
        return hub_token_headers(os.environ) if self.address.is_loopback else {}

    def _identify(self, connection: http.client.HTTPConnection) -> None:
        """Another program on the port may answer anything, or nothing. It is sent no state."""
        try:
            connection.request("GET", f"{self.address.path}/api/version", None, self._headers)
            response = connection.getresponse()
            data = response.read(_LONGEST_VERSION_REPLY)
        except (OSError, http.client.HTTPException):
            raise self._stranger() from None
        body = self._parsed(data) if response.getheader("x-request-id") else None
        if not (isinstance(body, dict) and isinstance(body.get("version"), str)):
            raise self._stranger()
        self._is_identified = True

    def _parsed(self, data: bytes) -> Any:
        try:
            body = json.loads(data)
            error = error_from_json(body) if isinstance(body, dict) and "error" in body else None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self._stranger() from None
        if error:
            raise error
        return body

    def _stranger(self) -> NoServer:
        return NoServer(f"{self.address.url} does not answer as Ollaya does; is OLLAYA_HOST right?")

    def _connect(self) -> http.client.HTTPConnection:
        address = self.address
        kind = (
            http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        )
        connection = kind(address.host, address.port, timeout=_CONNECT_SECONDS)
        try:
            connection.connect()
        except OSError as error:
            if not (self._may_start and address.port and isinstance(error, ConnectionRefusedError)):
                raise NoServer(
                    f"no server answers at {address.url}: {error}; "
                    "check OLLAYA_HOST or run `ollaya serve`"
                ) from None
            self._may_start = False
            self._start_server()
            return self._connect()
        return connection

    def _start_server(self) -> None:
        import subprocess

        log = home_folder() / "logs" / "server.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            command = [sys.executable, "-P", "-m", "ollaya", "serve"]
            server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            has_ended = server.poll() is not None
            try:
                # Another command may have started one first, which serves as well.
                socket.create_connection(
                    (self.address.host, self.address.port), _CONNECT_SECONDS
                ).close()
            except OSError:
                if has_ended:
                    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise NoServer(
                        f"the server did not start: {last_line.removeprefix('Error: ')}"
                    ) from None
                time.sleep(0.02)
            else:
                note(f"started a server at {self.address.url}; `ollaya stop` ends it")
                return
        raise NoServer(f"the server did not start in {_START_SECONDS} s; see {log}")


def unanswered(result: JsonObject) -> set[str]:
    """Return the ids of a decision's questions that abstain as unanswerable."""
    answers = result.get("answers", {}).items()
    return {key for key, answer in answers if answer.get("abstain") == "unanswerable"}
