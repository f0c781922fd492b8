"""Commands start a server when they need one, and never a second."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from ollaya.client import Client
from ollaya.settings import Address
from tests.support.servers import (
    OLLAYA,
    Server,
    children_of,
    environment,
    free_port,
    run_cli,
    wait_until,
)


@pytest.fixture
def host(tmp_path):
    yield (address := f"127.0.0.1:{free_port()}")
    run_cli(tmp_path, "stop", host=address)


def test_eight_at_once_start_one_and_leave_nothing_behind(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OLLAYA_HOST", host)
    told = []

    def list_models(_):
        return Client(Address.parse(host), on_start=told.append).call("GET", "/api/tags")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(list_models, range(8))) == [{"models": []}] * 8
    assert len(told) == 1
    assert "already running" not in (tmp_path / ".ollaya/logs/server.log").read_text()
    server = int((tmp_path / f".ollaya/server-{host.partition(':')[2]}.pid").read_text())
    assert server in children_of(os.getpid())
    run_cli(tmp_path, "stop", host=host)
    wait_until(lambda: server not in children_of(os.getpid()))


def with_systemctl(folder, host, service_host):
    program = folder / "systemctl"
    shown = f"Environment=A=b OLLAYA_HOST={service_host}\nActiveState=activating"
    program.write_text(f"#!/bin/sh\necho '{shown}'\n")
    program.chmod(0o755)
    return environment(folder, host=host, PATH=f"{folder}:{os.environ['PATH']}")


def test_a_service_that_is_starting_is_waited_for(host, tmp_path):
    settings = with_systemctl(tmp_path, host, host)
    pipe = subprocess.PIPE
    with subprocess.Popen([*OLLAYA, "list"], env=settings, stderr=pipe, text=True) as command:
        assert "waiting for the systemd service" in command.stderr.readline()
        with Server(tmp_path / "service", host=host):
            assert command.wait() == 0
    assert not (tmp_path / ".ollaya/logs").exists()


def test_a_service_on_another_port_is_not(host, tmp_path):
    settings = with_systemctl(tmp_path, host, "0.0.0.0:1")
    result = subprocess.run([*OLLAYA, "list"], env=settings, capture_output=True, check=True)
    assert b"started a server" in result.stderr
