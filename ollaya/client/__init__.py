"""Calls the server, for the command line, MCP and the test fixture. It never prints."""

import http.client
import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from ollaya.core.results import Decision
from ollaya.settings import Address, hub_token_headers
from ollaya.util.errors import InvalidInput, NoServer, OllayaError, error_from_json
from ollaya.util.jsontext import JsonObject

_CONNECT_SECONDS = 10
_LONGEST_VERSION_REPLY = 4096


class Reply(NamedTuple):
    """What `/api/decide` gives. Durations are in nanoseconds."""

    decision: Decision
    load_duration: int
    total_duration: int
    # The whole reply as it came, to be passed on.
    body: JsonObject


class BatchReply(NamedTuple):
    """What `/api/decide/batch` gives."""

    results: list[Decision | OllayaError]
    # Of each model that answered, by name.
    digests: dict[str, str]


class Client:
    """A connection to one server. Each call blocks, and raises the server's errors."""

    def __init__(
        self, address: Address, key: str = "", on_start: Callable[[str], None] | None = None
    ) -> None:
        """With `on_start`, start a local server if none runs, and tell `on_start` so."""
        self.address = address.reachable
        is_local = self.address.is_loopback and self.address.scheme == "http" and self.address.port
        self._on_start = on_start if is_local else None
        self._is_identified = self._has_hung_up = False
        self._socket: socket.socket | None = None
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"

    @classmethod
    def from_environment(cls, on_start: Callable[[str], None] | None = None) -> Self:
        try:
            address = Address.parse(os.environ.get("OLLAYA_HOST", ""))
        except ValueError as error:
            raise InvalidInput(f"OLLAYA_HOST is not valid: {error}") from None
        return cls(address, os.environ.get("OLLAYA_API_KEY", "").strip(), on_start)

    def decide(self, request: JsonObject) -> Reply:
        body = self.call("POST", "/api/decide", request)
        return Reply(Decision.from_json(body), body["load_duration"], body["total_duration"], body)

    def decide_batch(self, request: JsonObject) -> BatchReply:
        body = self.call("POST", "/api/decide/batch", request)
        results = [
            error_from_json(result) if "error" in result else Decision.from_json(result)
            for result in body["results"]
        ]
        return BatchReply(results, body["digests"])

    def keep_loaded(self, model: str, keep_alive: float | str | None) -> None:
        """Load the model for that long. Zero unloads it, and -1 keeps it for good."""
        self.call("POST", "/api/decide", {"model": model, "keep_alive": keep_alive})

    def show(self, model: str) -> JsonObject:
        return dict(self.call("POST", "/api/show", {"model": model}))

    def preset_questions(self, name: str) -> JsonObject:
        return dict(self.call("POST", "/api/presets/show", {"name": name})["questions"])

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._request(method, path, body) as response:
            data = response.read()
            return self._parsed(data) if data else None

    def follow(self, path: str, body: object, progress: Callable[[JsonObject], None]) -> None:
        """Pull or create, and give `progress` each line of the stream until it succeeds."""
        with self._request("POST", path, body) as response:
            for text in response:
                progress(line := self._parsed(text))
                if line["status"] == "success":
                    return
        raise NoServer("the server stopped before it finished; run the command again")

    def start_no_server(self) -> None:
        self._on_start = None

    def hang_up(self) -> None:
        """End the running request and refuse any more. Call it from another thread."""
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
        """Return the hub tokens as headers, for a local server only."""
        return hub_token_headers(os.environ) if self.address.is_loopback else {}

    def _identify(self, connection: http.client.HTTPConnection) -> None:
        """Raise unless the server is Ollaya, before another program on the port is sent a state."""
        try:
            connection.request("GET", f"{self.address.path}/api/version", None, self._headers)
            response = connection.getresponse()
            data = response.read(_LONGEST_VERSION_REPLY)
        except (OSError, http.client.HTTPException):
            raise self._not_ollaya() from None
        body = self._parsed(data) if response.getheader("x-request-id") else None
        if not (isinstance(body, dict) and isinstance(body.get("version"), str)):
            raise self._not_ollaya()
        self._is_identified = True

    def _parsed(self, data: bytes) -> Any:
        try:
            body = json.loads(data)
            error = error_from_json(body) if isinstance(body, dict) and "error" in body else None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self._not_ollaya() from None
        if error:
            raise error
        return body

    def _not_ollaya(self) -> NoServer:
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
            # Another program may have the port by the next try.
            self._is_identified = False
            if not (self._on_start and isinstance(error, ConnectionRefusedError)):
                raise NoServer(
                    f"no server answers at {address.url}: {error}; "
                    "check OLLAYA_HOST or run `ollaya serve`"
                ) from None
            on_start = self._on_start
            self._on_start = None
            from ollaya.client.starting import ensure_server

            ensure_server(address, on_start)
            return self._connect()
        return connection
