"""`ollaya mcp --http` beside a daemon."""

import copy
import subprocess
from contextlib import contextmanager

from tests.support.servers import OLLAYA, environment


def settings_for(daemon):
    return environment(daemon.home, **daemon.settings | {"host": daemon.url})


@contextmanager
def over_http(daemon):
    """Gives the daemon's client, turned to the MCP server's port."""
    command, server = [*OLLAYA, "mcp", "--http", "127.0.0.1:0"], copy.copy(daemon)
    options = {"env": settings_for(daemon), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            server.url = process.stderr.readline().split()[-1]
            server.port = int(server.url.removesuffix("/mcp").rpartition(":")[2])
            yield server
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
