"""Live input with real programs and real kills."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support import guides
from tests.support.live import LiveRun, rows_in
from tests.support.mails import add_to_maildir, whole_mail
from tests.support.servers import OLLAYA, environment, free_port, peak_memory, wait_until

PAGE = (guides.ROOT / "docs/live.md").read_text()
ASKING = "encoder", "--ask", "Which?", "--choice", "bug", "--choice", "money"
BROKER = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.mark.skipif(not BROKER, reason="mosquitto is not installed")
def test_the_recipe_for_mqtt(server, tmp_path):
    port = str(free_port())
    script = re.search(r"save decide.sh -->\n```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    variables = environment(tmp_path, host=server.url)
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    log = tmp_path / "broker.log"
    heard = tmp_path / "heard"
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen(command, process_group=0, **options))

    try:
        with log.open("w") as broker_says, heard.open("w") as decisions:
            start(BROKER, "-v", "-c", tmp_path / "broker.conf", stderr=broker_says)
            wait_until(lambda: "running" in log.read_text())
            start("mosquitto_sub", "-p", port, "-t", "home/decisions", stdout=decisions)
        start("bash", "-c", script.replace("1883", port), env=variables)
        wait_until(lambda: log.read_text().count("Sending SUBACK") == 2)
        events = ["The pipe under the sink is dripping onto the floor.", '{"door": "closed"}']
        for count, event in enumerate(events, 1):
            subprocess.run(
                ["mosquitto_pub", "-p", port, "-t", "home/events", "-m", event], check=True
            )
            wait_until(lambda count=count: len(rows_in(heard)) == count, 120)
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    leaks = {row["text"]: row["answers"]["q1"]["noul"] > 0.5 for row in rows_in(heard)}
    assert leaks == dict(zip(events, [True, False], strict=True))


def write_a_log(folder, stop, written):
    """Lines in halves, with a rotation now and then."""
    while not stop.wait(0.02):
        with (folder / "input").open("a", buffering=1) as log:
            for _ in range(4):
                written.append(f"line {len(written)}")
                log.write("line ")
                log.flush()
                log.write(f"{len(written) - 1}\n")
        # The first run starts at the file that has the name then.
        if len(written) % 200 == 0 and (folder / "out.jsonl").stat().st_size:
            (folder / "input").rename(folder / f"input.{len(written)}")
    (folder / "input").touch()


def deliver_mails(folder, stop, written):
    while not stop.wait(0.05):
        written.append(f"mail {len(written)}")
        add_to_maildir(folder / "input", whole_mail(written[-1]))


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("write", "column", "more"), [(write_a_log, "text", ["--lines"]), (deliver_mails, "body", [])]
)
def test_kills_lose_and_double_nothing(tiny_server, tmp_path, kills, write, column, more):
    chance = random.Random(kills)
    output = tmp_path / "out.jsonl"
    output.touch()
    flags = *ASKING, "--input", "input", "--follow", "--output", output, *more
    stop = threading.Event()
    written = []
    writer = threading.Thread(target=write, args=(tmp_path, stop, written))
    writer.start()
    try:
        for _ in range(kills):
            wanted = output.stat().st_size + chance.randrange(1, 5000 if more else 2000)
            with LiveRun(tiny_server, tmp_path, *flags):
                wait_until(lambda wanted=wanted: output.stat().st_size > wanted)
    finally:
        stop.set()
        writer.join()
    with LiveRun(tiny_server, tmp_path, *flags, "--limit", len(written)) as run:
        assert run.finish() == 0
    assert sorted(row[column] for row in rows_in(output)) == sorted(written)


@pytest.mark.slow
def test_a_million_lines_leave_the_memory_flat(tiny_server, tmp_path):
    def peak(lines):
        run = shlex.join([*OLLAYA, "run", *ASKING, "--lines"])
        command = f"seq {lines} | {run} | (sleep 3; tail -n 1 > last)"
        variables = environment(tmp_path, host=tiny_server.url)
        found = peak_memory(["sh", "-c", command], env=variables, cwd=tmp_path)
        assert json.loads((tmp_path / "last").read_text())["text"] == str(lines)
        return found

    few, many = peak(20_000), peak(1_000_000)
    print(f"{few / 1e6:.1f} MB for 20,000 lines, {many / 1e6:.1f} MB for a million")
    assert many < 1.1 * few
