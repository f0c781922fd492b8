"""The least that hypercorn on trio can do with a request: read it and send a fixed reply."""

import sys

import hypercorn.config
import hypercorn.trio
import trio


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await trio.sleep_forever()
    while (await receive()).get("more_body"):
        pass
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}
    )
    await send({"type": "http.response.body", "body": b"{}"})


if __name__ == "__main__":
    config = hypercorn.config.Config()
    config.bind, config.loglevel = [f"127.0.0.1:{sys.argv[1]}"], "error"
    config.keep_alive_max_requests = 10**9
    trio.run(hypercorn.trio.serve, app, config)
