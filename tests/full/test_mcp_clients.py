"""The official `mcp` client, in both its major versions, over both transports."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support import mcp, real
from tests.support.stores import QUESTIONS, store_at

PROGRAM = Path(mcp.__file__).with_name("mcp_client.py")


def first_version():
    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*pip, "mcp>=1.28,<2"], check=True)
        return folder

    return {"PYTHONPATH": str(real.made_once("mcp-1", install))}


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(("major", "version"), [(1, "2025-11-25"), (2, "2026-07-28")])
def test_lists_pulls_decides_and_cancels(
    major, version, transport, registry, tiny_root, start_server
):
    name = registry.publish("m", *registry.layers_of(store_at(tiny_root / "models"), "nli"))
    daemon = start_server()
    daemon.post("/api/presets/create", {"name": "mine", "questions": QUESTIONS})
    settings = mcp.settings_for(daemon) | (first_version() if major == 1 else {})
    with mcp.over_http(daemon) if transport == "http" else nullcontext() as server:
        command = [
            sys.executable,
            "-P",
            PROGRAM,
            server.url if server else "stdio",
            daemon.url,
            name,
        ]
        result = subprocess.run(
            command, env=settings, capture_output=True, text=True, check=False, timeout=120
        )
    assert result.returncode == 0, result.stderr[-3000:]
    seen = json.loads(result.stdout)
    assert seen["version"] == version
    assert seen["tools"] == ["decide", "list_models", "show_model", "pull_model"]
    assert seen["pull"]["structuredContent"] == {"model": name, "status": "success"}
    assert seen["progress"]
    assert seen["progress"] == sorted(set(seen["progress"]))
    assert {"ollaya://models", "ollaya://presets/triage"} <= set(seen["resources"])
    assert json.loads(seen["preset"]) == QUESTIONS
    expected = daemon.decide(name, "a bug", QUESTIONS)["answers"]
    assert seen["decide"]["structuredContent"]["answers"] == expected
    # The cancelled call never finished.
    assert seen["finished"] == 1
