"""The pytest plugin."""

from collections.abc import Iterator

import pytest

from ollaya.testing.server import ScriptedServer


@pytest.fixture
def ollaya_server() -> Iterator[ScriptedServer]:
    """An Ollaya server on a free loopback port, with its own store and the model `scripted`.

    For as long as the test runs, the `TYPESAFE_*` variables point at it.
    """
    with ScriptedServer() as server, pytest.MonkeyPatch.context() as patch:
        for variable, value in server.environment.items():
            patch.setenv(variable, value)
        yield server
