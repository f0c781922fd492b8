import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from ollaya.store import files
from tests.support.registry import Registry
from tests.support.servers import Server
from tests.support.stores import copy_store, fill_with_tiny_models, store_at

pytest_plugins = ["pytester"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_personal_settings(monkeypatch):
    for variable in [name for name in os.environ if name.startswith(("OLLAYA_", "TYPESAFE_"))]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def tiny_root(tmp_path_factory):
    """Tiny checkpoints and a store of them, made once for all workers. Never changed by a test."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "tiny"
    with files.locked(root / "lock"):
        if not (root / "models").exists():
            fill_with_tiny_models(root)
    return root


@pytest.fixture
def store(tiny_root, tmp_path):
    """A copy of the tiny store, to change."""
    return store_at(copy_store(tiny_root / "models", tmp_path / "models"))


@pytest.fixture(scope="session")
def tiny_server(tiny_root, tmp_path_factory):
    """Shared, so tests on it make names of their own and leave the tiny models alone."""
    home = tmp_path_factory.mktemp("home")
    copy_store(tiny_root / "models", home / "models")
    with Server(home, max_loaded_models=8) as running:
        yield running


@pytest.fixture
def start_server(tmp_path):
    """Serves `store` if the test has one, and otherwise an empty store."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Server(tmp_path, **settings))


@pytest.fixture
def registry():
    with Registry() as running:
        yield running
