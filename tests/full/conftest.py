import pytest

from tests.support import real
from tests.support.servers import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """On the cached store of real models. Tests leave the library's names as they are."""
    store = real.library_store("nli:small", "flan:base", "minilm", "duo:en")
    settings = {"models": store.root, "default_model": "nli:small", "hf_endpoint": real.HUB}
    with Server(tmp_path_factory.mktemp("home"), **settings) as running:
        yield running
