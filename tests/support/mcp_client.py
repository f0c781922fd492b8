"""Uses `ollaya mcp` through whichever version of the official client is first on the path.

Arguments: the MCP server's URL or "stdio", the daemon's URL, and a model to pull.
"""

import json
import os
import sys
import urllib.request
from contextlib import asynccontextmanager

import anyio
import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

IS_NEW = hasattr(mcp, "Client")
ENDLESS = {str(n): {"type": "choice", "criteria": list("abcdefghijklmno")} for n in range(256)}


@asynccontextmanager
async def connected(place):
    command = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "ollaya", "mcp"], env=dict(os.environ)
    )
    transport = stdio_client(command) if place == "stdio" else streamable_http_client(place)
    if IS_NEW:
        async with mcp.Client(transport) as client:
            yield client, client.protocol_version
    else:
        async with transport as streams, mcp.ClientSession(*streams[:2]) as client:
            yield client, (await client.initialize()).protocolVersion


def metric(daemon, start):
    with urllib.request.urlopen(f"{daemon}/metrics") as reply:
        lines = reply.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"ollaya_{start}"))


async def until_in_flight(daemon, count):
    with anyio.fail_after(30):
        while metric(daemon, "requests_in_flight") != count:  # noqa: ASYNC110 - another process
            await anyio.sleep(0.01)


async def cancel_a_call(client, daemon, model):
    arguments = {"model": model, "state": "a " * 500, "questions": ENDLESS, "overflow": "cut"}
    async with anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "decide", arguments)
        await until_in_flight(daemon, 1)
        if not IS_NEW:
            # This version leaves the notice to its caller.
            params = mcp.types.CancelledNotificationParams(requestId=client._request_id - 1)
            notice = mcp.types.CancelledNotification(params=params)
            await client.send_notification(mcp.types.ClientNotification(notice))
        group.cancel_scope.cancel()
    await until_in_flight(daemon, 0)


async def main(place, daemon, model):
    def wire(result):
        return result.model_dump(mode="json", by_alias=True)

    async def note(progress, total, message):
        seen["progress"].append(progress)

    seen = {"progress": []}
    async with connected(place) as (client, seen["version"]):
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        seen["pull"] = wire(
            await client.call_tool("pull_model", {"model": model}, progress_callback=note)
        )
        seen["resources"] = [str(each.uri) for each in (await client.list_resources()).resources]
        seen["preset"] = (await client.read_resource("ollaya://presets/mine")).contents[0].text
        await cancel_a_call(client, daemon, model)
        asked = {"model": model, "state": "a bug", "preset": "mine"}
        seen["decide"] = wire(await client.call_tool("decide", asked))
        seen["finished"] = metric(daemon, "decisions_total")
    print(json.dumps(seen))


anyio.run(main, *sys.argv[1:])
