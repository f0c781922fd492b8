"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from ollaya.testing.server import ScriptedServer


@pytest.fixture
def ollaya_server() -> Iterator[ScriptedServer]:
    """An Ollaya server on a free loopback port, with its own store and the model `scripted`."""
    with ScriptedServer() as server:
        yield server
