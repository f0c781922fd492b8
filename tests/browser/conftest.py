import shutil
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from ollaya.core.names import STARTER
from ollaya.teaching.settings import TEXT_ENCODER
from ollaya.testing.linking import link_model
from tests.support import real
from tests.support.browser import LOCAL_NAME, Visit
from tests.support.servers import Server, free_port
from tests.support.stores import derive, store_at

expect.set_options(timeout=120_000)


# For a module only, as Playwright keeps an asyncio loop running that other tests would meet.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    # No name but that one resolves, so nothing that the browser does can leave this machine.
    rules = f"--host-resolver-rules=MAP {LOCAL_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[rules, "--no-proxy-server"])


@pytest.fixture
def serve(tmp_path):
    """Starts a server on an empty store, or with these real models. Each has the same port."""
    port = free_port()

    def start(*models, **settings):
        cached = real.library_store(*models)
        for name in models:
            link_model(
                cached, cached.model(cached.settings.name(name)), store_at(tmp_path / "models")
            )
        settings |= {"host": f"127.0.0.1:{port}", "hf_endpoint": real.HUB}
        return stack.enter_context(Server(tmp_path, **settings))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def serve_tiny(store, tmp_path):
    """Starts a server on the tiny models, whose encoder has the default's name.

    `patch` is Python that runs in the server's process before it starts.
    """
    derive(store, TEXT_ENCODER, "encoder")
    derive(store, STARTER, "duo")
    host = f"127.0.0.1:{free_port()}"

    def start(patch="", **settings):
        program = f"{patch}\nfrom ollaya.cli.main import main\nmain()"
        server = Server(tmp_path, [sys.executable, "-c", program], host=host, **settings)
        return stack.enter_context(server)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def visit(browser):
    """Opens the page. The test fails if a script throws, or the security policy stops anything."""
    visits = []

    def open_page(server, screen="", **options):
        visits.append(Visit(browser, server, screen, **options))
        return visits[-1]

    yield open_page
    for each in visits:
        each.page.context.close()
    assert [fault for each in visits for fault in each.faults] == []
