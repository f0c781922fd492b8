"""Starts the local server when a command needs one, and never a second."""

import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ollaya.settings import Address, home_folder
from ollaya.store import files
from ollaya.util.errors import NoServer

_START_SECONDS = 60
_PROBE_SECONDS = 10


def ensure_server(address: Address, tell: Callable[[str], None]) -> None:
    """Return once a server listens at the address. `tell` hears what had to be done."""
    deadline = time.monotonic() + _START_SECONDS
    # Commands that start together take turns, so all but the first find a server.
    with files.locked(address.pid_file.with_suffix(".starting")):
        if _is_listening(address):
            return
        if _service_is_coming(address):
            tell("waiting for the systemd service ollaya")
            while not _is_listening(address):
                if time.monotonic() > deadline or not _service_is_coming(address):
                    raise NoServer("the service did not start; see `journalctl -u ollaya`")
                time.sleep(0.2)
            return
        _start(address)
    tell(f"started a server at {address.url}; `ollaya stop` ends it")


def _start(address: Address) -> None:
    log = home_folder() / "logs" / "server.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        command = [sys.executable, "-P", "-m", "ollaya", "serve"]
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    # If the server ends before this process does, it would otherwise stay as a zombie.
    threading.Thread(target=server.wait, daemon=True).start()
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        has_ended = server.returncode is not None
        if _is_listening(address):
            return
        if has_ended:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise NoServer(f"the server did not start: {last_line.removeprefix('Error: ')}")
        time.sleep(0.02)
    raise NoServer(f"the server did not start in {_START_SECONDS} s; see {log}")


def _is_listening(address: Address) -> bool:
    try:
        socket.create_connection((address.host, address.port), _PROBE_SECONDS).close()
    except OSError:
        return False
    return True


def _service_is_coming(address: Address) -> bool:
    """Whether systemd is starting the unit `ollaya` on this port. Ours would take it away."""
    command = ["systemctl", "show", "ollaya.service", "--property=ActiveState,Environment"]
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        shown = subprocess.run(
            command, capture_output=True, text=True, check=False, timeout=_PROBE_SECONDS
        ).stdout
        host = re.search(r'\bOLLAYA_HOST=([^\s"]*)', shown)
        is_wanted = re.search(r"(?m)^ActiveState=(active|activating|reloading)$", shown)
        return bool(is_wanted) and Address.parse(host[1] if host else "").port == address.port
    return False
