"""`ollaya serve`: the daemon from its start to its end."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio
from attrs import evolve

from ollaya import __version__
from ollaya.models.model_store import ModelStore
from ollaya.runner import preparing
from ollaya.server.app import App
from ollaya.server.http import listening
from ollaya.server.scripted.script import Script
from ollaya.server.state import ServerState
from ollaya.settings import Address, Settings
from ollaya.sources.upgrades import upgrade_library_models
from ollaya.store import files
from ollaya.util import machine
from ollaya.util.errors import InvalidInput

log = logging.getLogger("ollaya")


def serve(settings: Settings) -> None:
    _start_log(settings)
    if len(settings.preload) > settings.max_loaded_models:
        raise InvalidInput("OLLAYA_PRELOAD names more models than OLLAYA_MAX_LOADED_MODELS allows")
    script = Script(settings.script) if settings.script else None
    preparing.require_device(settings.device)
    upgrade_library_models(ModelStore(settings))
    machine.map_large_blocks()
    sockets, address = listening.listen(settings.address, settings.api_key, "OLLAYA_HOST")
    with _pid_file(address) if settings.address.port else ExitStack():
        trio.run(_serve, evolve(settings, address=address), script, sockets)


async def _serve(settings: Settings, script: Script | None, sockets: list[socket.socket]) -> None:
    def announce() -> None:
        store = settings.models
        threads = settings.threads
        log.info("Ollaya %s, store %s, %d threads a model", __version__, store, threads)
        print(f"Ollaya is listening on {settings.address.url}", flush=True)

    async with trio.open_nursery() as nursery:
        app = App(ServerState(settings, nursery, script))
        await listening.serve_until_signalled(app, sockets, announce)
        nursery.cancel_scope.cancel()


@contextmanager
def _pid_file(address: Address) -> Iterator[None]:
    """Keep this process's id in a file for `ollaya stop`. Its lock shows that the id is current."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(files.locked(address.pid_file, when_busy=files.give_up))
            address.pid_file.write_text(str(os.getpid()))
        yield


def _start_log(settings: Settings) -> None:
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if settings.log_dir:
        try:
            settings.log_dir.mkdir(parents=True, exist_ok=True)
            handler = logging.FileHandler(settings.log_dir / "server.log", encoding="utf-8")
        except OSError as error:
            raise InvalidInput(f"OLLAYA_LOG_DIR is not valid: {error}") from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    log.setLevel(settings.log_level.upper())
