"""Holds requests and replies to `docs/openapi.json`."""

import json
from pathlib import Path

import jsonschema

DOCUMENT = json.loads((Path(__file__).parents[2] / "docs/openapi.json").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def check(value, schema):
    jsonschema.validate(value, schema | {"components": DOCUMENT["components"]})


def check_reply(operation, reply):
    content = operation["responses"].get("200", {}).get("content")
    if content and "json" in (kind := reply.headers["content-type"]):
        for value in reply.lines:
            check(value, content[kind]["schema"])


class CheckedClient:
    """Calls routes by their paths after /api/, and returns each reply's last line or its bytes."""

    def __init__(self, server):
        self.server, self.called = server, set()

    def __call__(self, route, data=None, /, **body):
        reply = self.reply(route, data, **body)
        assert reply.status == 200, reply.data
        method, path = self._find(route)
        self.called.add((method, path))
        if body:
            described = OPERATIONS[method, path]["requestBody"]["content"]["application/json"]
            check(body, described["schema"])
        check_reply(OPERATIONS[method, path], reply)
        if "json" not in reply.headers.get("content-type", ""):
            return reply.data
        assert "error" not in reply.lines[-1], reply.data
        return reply.lines[-1]

    def reply(self, route, data=None, /, **body):
        return self.server.request(self._find(route)[0], f"/api/{route}", data or body or None)

    def _find(self, route):
        return next(key for key in OPERATIONS if key[1] == f"/api/{route.partition('?')[0]}")


def tagged(tag):
    return {key for key, operation in OPERATIONS.items() if operation.get("tags") == [tag]}
