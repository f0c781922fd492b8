"""MCP's rules that a well-behaved client never meets. tests/full has the official clients."""

import json
import subprocess
import sys

import jsonschema
import pytest
import trio

from ollaya.mcp import stdio, tools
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
        replies = map(json.loads, printed.splitlines())
        return {"batch" if isinstance(each, list) else each["id"]: each for each in replies}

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


def test_arguments_as_agents_send_them(over_stdio):
    empty = {"preset": "", "model": " ", "overflow": "", "images": "[]", "min_confidence": None}
    replies = over_stdio(
        decide(0, state=TICKET),
        decide(1, state=TICKET, questions=json.dumps(QUESTIONS)),
        decide(2, state=TICKET, **empty),
        decide(3, state=TICKET, questions={}, preset="triage", min_confidence="1"),
    )
    answers = [replies[id]["result"]["structuredContent"]["answers"] for id in range(4)]
    assert answers[1] == answers[2] == answers[0]
    assert answers[3]["intent"]["abstain"] == "low_confidence"


def test_more_calls_than_run_or_wait_at_once_are_all_answered(over_stdio):
    replies = over_stdio(*(decide(id, state="a") for id in range(300)))
    assert [replies[id]["result"]["isError"] for id in range(300)] == [False] * 300


async def test_a_call_outlasts_the_end_of_the_input(autojump_clock, monkeypatch, tmp_path, capfd):
    class Slow:
        async def handle(self, message, client, notify):
            await trio.sleep(3600)
            return message.reply({})

    (tmp_path / "calls").write_text(json.dumps(request("ping", 7, None)))
    with (tmp_path / "calls").open() as calls:
        monkeypatch.setattr(sys, "stdin", calls)
        await stdio.serve(Slow())
    assert json.loads(capfd.readouterr().out)["id"] == 7


def test_batches_belong_to_one_version(over_stdio, tiny_server):
    def hello(version):
        return request("initialize", 0, None, protocolVersion=version)

    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    call = request("tools/call", 2, None, name="list_models")
    batch = [request("ping", 1, None), notice, call, 7]
    ping, models, bad = over_stdio(hello("2025-03-26"), batch, [notice])["batch"]
    assert ping == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert models["result"]["structuredContent"]["models"]
    assert bad["error"]["code"] == -32600
    assert "only version" in over_stdio(hello("2025-06-18"), batch)[None]["error"]["message"]
    with mcp.over_http(tiny_server) as server:
        assert server.post("/mcp", batch).json[0] == ping
        assert server.post("/mcp", [notice]).status == 202
        assert server.post("/mcp", batch, {"MCP-Protocol-Version": "2025-06-18"}).status == 400


def test_every_property_has_a_type():
    def schemas(schema):
        yield schema
        inner = schema.get("items"), schema.get("additionalProperties")
        for each in filter(None, [*schema.get("properties", {}).values(), *inner]):
            yield from schemas(each)

    tops = [t[key] for t in tools.TOOLS.values() for key in t if key.endswith("Schema")]
    found = [each for top in tops for each in schemas(top)]
    assert len(found) > 30
    assert [each for each in found if "type" not in each] == []
