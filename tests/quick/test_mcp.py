"""MCP's rules that a well-behaved client never meets. tests/full has the official clients."""

import json
import subprocess

import jsonschema
import pytest

from ollaya.mcp import tools
from tests.support import mcp
from tests.support.servers import OLLAYA, environment
from tests.support.stores import QUESTIONS, TICKET


def request(method, id=1, version="2026-07-28", **params):
    about = {"protocolVersion": version, "clientCapabilities": {}}
    meta = {"_meta": {f"io.modelcontextprotocol/{k}": v for k, v in about.items()}}
    return {
        "jsonrpc": "2.0",
        "id": id,
        "method": method,
        "params": params | (meta if version else {}),
    }


def decide(id, **arguments):
    return request("tools/call", id, name="decide", arguments={"questions": QUESTIONS} | arguments)


@pytest.fixture(scope="module")
def over_stdio(tiny_server):
    def send(*messages):
        lines = "".join(f"{m if isinstance(m, str) else json.dumps(m)}\n" for m in messages)
        settings = environment(tiny_server.home, host=tiny_server.url, default_model="nli")
        options = {"capture_output": True, "text": True, "env": settings}
        printed = subprocess.run([*OLLAYA, "mcp"], input=lines, check=True, **options).stdout
        return {reply["id"]: reply for reply in map(json.loads, printed.splitlines())}

    return send


def test_protocol_errors(over_stdio):
    replies = over_stdio(
        "{oops",
        request("tools/list", 1, "2030-01-01"),
        request("server/discover", 2, None),
        request("ping", 3),
        request("tools/call", 4, name="chat"),
        request("resources/read", 5, uri="file:///x"),
        request("resources/read", 6, None, uri="file:///x"),
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": [9]}},
    )
    codes = {key: reply["error"]["code"] for key, reply in replies.items()}
    assert codes == {None: -32700, 1: -32022, 2: -32602, 3: -32601, 4: -32602, 5: -32602, 6: -32002}
    assert "2026-07-28" in replies[1]["error"]["data"]["supported"]


def test_decide_and_what_an_agent_can_mend(over_stdio, tiny_server):
    replies = over_stdio(
        decide(0, state=TICKET, min_confidence=1),
        decide(1, state="a " * 900, overflow="windows"),
        decide("does not fit", state="a " * 900),
        decide("no argument 'qestions'", state="", qestions={}),
        decide("pull_model", state="", model="none"),
        decide("not both", state="", preset="triage"),
    )
    result = replies.pop(0)["result"]["structuredContent"]
    jsonschema.validate(result, tools.TOOLS["decide"]["outputSchema"])
    expected = tiny_server.decide("nli", TICKET, QUESTIONS, min_confidence=1)
    assert result["answers"] == expected["answers"]
    assert not replies.pop(1)["result"]["isError"]
    for words, reply in replies.items():
        assert reply["result"]["isError"]
        assert words in reply["result"]["content"][0]["text"]


def test_the_guards_and_headers_over_http(store, start_server):
    daemon = start_server(api_key="key")
    good = {"Authorization": "Bearer key", "MCP-Protocol-Version": "2026-07-28"}
    good |= {"Mcp-Method": "tools/call", "Mcp-Name": "=?base64?bGlzdF9tb2RlbHM=?="}
    body = request("tools/call", name="list_models")
    with mcp.over_http(daemon) as server:
        assert server.post("/mcp", body, good).json["result"]["structuredContent"]["models"]
        changes = [
            ({"Authorization": ""}, 401),
            ({"Origin": "https://example.com"}, 403),
            ({"Host": "example.com"}, 403),
            ({"Mcp-Name": "decide"}, 400),
        ]
        for change, status in changes:
            assert server.post("/mcp", body, good | change).status == status
        assert server.post("/mcp", request("x"), good | {"Mcp-Method": "x"}).status == 404
        assert server.post("/mcp", {"jsonrpc": "2.0", "method": "x"}, good).status == 202
        assert server.get("/mcp", good).status == 405
