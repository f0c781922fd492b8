"""Pipes that stay open, files that grow, and folders that gain files."""

import csv
import json
import os
import random
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ollaya
from ollaya.pipeline.arrivals import Arrivals
from ollaya.pipeline.batches import MOST_ROWS, batches
from ollaya.tables.folders import FolderTable
from ollaya.tables.live import following, watching
from ollaya.tables.live.streams import stream_records
from ollaya.tables.parsing import Format, RowParser
from ollaya.util import limits
from tests.support.live import LiveRun, rows_in
from tests.support.mails import add_to_mbox, whole_mail
from tests.support.servers import Server, free_port, wait_until
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

ASK = "--questions", json.dumps({"refund": QUESTIONS["refund"]})
LINES = RowParser(Format.LINES, "it")


@pytest.fixture
def live(tiny_server, tmp_path):
    with ExitStack() as stack:

        def start(*flags, server=tiny_server, model=("nli", *ASK)):
            return stack.enter_context(LiveRun(server, tmp_path, *model, *flags))

        yield start


def test_each_line_is_answered_while_the_pipe_is_open(live, tiny_server):
    run = live("--lines")
    for line, state in (TICKET, TICKET), ('{"a": "bug"}', {"a": "bug"}):
        row = json.loads(run.ask(f"{line}\r\n\n".encode()))
        assert row["text"] == line
        assert (
            row["answers"]["refund"]
            == tiny_server.decide("nli", state, QUESTIONS)["answers"]["refund"]
        )
    assert "line 5: it is not UTF-8" in json.loads(run.ask(b"caf\xe9\n"))["error"]
    assert "more than" in json.loads(run.ask(b"a" * 2 * limits.BODY_BYTES + b"\n"))["error"]
    assert json.loads(run.ask(b"bug\n"))["error"] is None
    assert run.finish() == 0


def test_json_lines_and_tables_are_answered_as_they_arrive(live):
    run = live("--input", "-", "--column", "text")
    assert json.loads(run.ask(b'{"text": "bug"}\n'))["error"] is None
    row = json.loads(run.ask(b'{"text": "bug", "error": "mine"}\n'))
    assert (row["error"], row["ollaya_error"]) == ("mine", None)
    assert "not valid JSON" in json.loads(run.ask(b"[1,\n"))["error"]

    run = live("--input", "-", "--column", "text")
    assert run.ask(b"\xef\xbb\xbfId;Text\r\n1;bug\r\n").startswith("\ufeffId;Text;refund;".encode())
    assert run.read().startswith(b"1;bug;")
    assert run.ask(b'2;"a;b"\r\n').startswith(b'2;"a;b";')


def test_a_pipe_resumes_only_with_the_same_rows_and_follow_adds(tiny_server, tmp_path):
    def run(text, *flags):
        flags = "--lines", "--output", "out", *flags
        return tiny_server.cli("run", "nli", *ASK, *flags, stdin=text, cwd=tmp_path, check=False)

    run("a\nb\n")
    assert "wrote 1 row" in run("a\nb\nc\n").stderr
    assert "--follow" in run("a\nx\ny\nz\n").stderr
    run("a\n", "--follow")
    assert [row["text"] for row in rows_in(tmp_path / "out")] == list("abca")


@given(st.lists(st.text("aé😀 ", max_size=4)), st.integers(1, 5), st.sampled_from(["\n", "\r\n"]))
def test_pieces_of_any_size_give_the_same_rows(lines, size, newline):
    for encoding in None, "utf-16":
        data = newline.join(lines).encode(encoding or "utf-8-sig")
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        read = [row.values["text"] for row in stream_records(LINES, chunks, encoding)]
        assert read == [line for line in lines if line.strip()]


def test_waiting_rows_are_batched_and_few_are_read_ahead():
    read = []
    arrivals = Arrivals((read.append(n) or n for n in range(10_000)), lambda _: 1)
    wait_until(lambda: len(read) > 2 * MOST_ROWS)
    assert len(read) == 2 * MOST_ROWS + 1
    taken = list(batches(arrivals, lambda _: 1, is_waiting=arrivals.is_waiting))
    assert [len(batch) for batch in taken[:4]] == [1, 4, 16, 64]
    assert [n for batch in taken for n in batch] == list(range(10_000))


class Idle(Exception):
    """It would wait now."""


def until_idle(records):
    found = []
    with pytest.raises(Idle):
        found.extend(records)
    return found


def rotate(log, how, age):
    for number in range(8, 0, -1):
        if (old := log.with_name(f"app.log.{number}")).exists():
            old.rename(log.with_name(f"app.log.{number + 1}"))
    rotated = log.with_name("app.log.1")
    if how == "rename":
        log.rename(rotated)
    else:
        rotated.write_bytes(log.read_bytes())
    os.utime(rotated, (age, age))
    log.write_bytes(b"")


@pytest.mark.parametrize("how", ["rename", "copytruncate"])
@pytest.mark.parametrize("seed", range(10))
def test_no_line_is_lost_or_doubled_by_rotations_and_stops(tmp_path, monkeypatch, how, seed):
    chance = random.Random(seed)
    (log := tmp_path / "app.log").write_text("line 0\n")
    written = ["line 0"]
    ages = iter(range(1, 100))
    waits = []

    def write_some():
        for _ in range(chance.randrange(3)):
            with log.open("a") as file:
                for _ in range(chance.randrange(3)):
                    written.append(f"line {len(written)}")
                    file.write(f"{written[-1]}\n")
            if chance.random() < 0.4:
                rotate(log, how, next(ages))

    def sleep(_):
        if not waits:
            raise Idle
        waits.pop()
        write_some()

    monkeypatch.setattr(following.time, "sleep", sleep)
    read = []
    for count in 0, 3, 0, 2, 0:
        waits[:] = range(count)
        followed = following.FollowedFile(log, LINES, None, pytest.fail)
        read += until_idle(followed.records_after(read[-1].mark if read else ""))
        assert [row.values["text"] for row in read] == written
        write_some()


def test_a_half_line_waits_and_a_replaced_file_is_said_to_be(tmp_path, monkeypatch):
    (log := tmp_path / "app.log").write_text("one\ntw")
    changes = [lambda: log.write_text("one\ntwo\n"), lambda: log.write_text("three\nfour\nfive\n")]

    def sleep(_):
        if not changes:
            raise Idle
        changes.pop(0)()

    monkeypatch.setattr(following.time, "sleep", sleep)
    told = []
    read = until_idle(following.FollowedFile(log, LINES, None, told.append).records_after(""))
    assert [row.values["text"] for row in read] == ["one", "two", "three", "four", "five"]
    assert len(told) == 1


@pytest.fixture
def watch(monkeypatch):
    """Watches a folder for 200 s of a mock clock, and returns each row with its time."""

    def watch(path, events):
        now = [0.0]

        def sleep(seconds):
            now[0] += seconds
            for time in [time for time in events if time <= now[0]]:
                events.pop(time)()
            if now[0] > 200:
                raise Idle

        monkeypatch.setattr(watching.time, "sleep", sleep)
        monkeypatch.setattr(watching.time, "monotonic", lambda: now[0])
        rows = watching.watched_records(FolderTable(path), set())
        try:
            return until_idle((int(now[0]), row.values) for row in rows)
        finally:
            monkeypatch.undo()

    return watch


def test_a_photo_that_is_still_being_written_is_waited_for(tmp_path, watch):
    photo = b"\xff\xd8 picture \xff\xd9"
    for name in "a.jpg", "cut.jpg":
        (tmp_path / name).write_bytes(photo[:6])
    events = {
        30: lambda: (tmp_path / "a.jpg").write_bytes(photo),
        90: lambda: (tmp_path / "a.jpg").write_bytes(b"\xff\xd8 the next still \xff\xd9"),
    }
    seen = [(time, row["image"]) for time, row in watch(tmp_path, events)]
    assert seen == [(31, "a.jpg"), (60, "cut.jpg"), (91, "a.jpg")]


def test_an_mbox_that_a_mail_program_rewrites_gives_each_mail_once(tmp_path, watch):
    box = tmp_path / "inbox"
    add_to_mbox(box, whole_mail("one"), whole_mail("two"))

    def rewrite():
        second = box.read_bytes().rpartition(b"\nFrom ")[2]
        box.write_bytes(b"From " + second.replace(b"To:", b"Status: RO\nTo:", 1))
        add_to_mbox(box, whole_mail("three"))

    assert [row["body"] for _, row in watch(box, {9: rewrite})] == ["one", "two", "three"]


def test_a_followed_table_goes_on_after_a_kill(live, tmp_path):
    source = tmp_path / "in.csv"
    flags = "--input", "in.csv", "--follow", "--column", "text", "--output", "out.csv"
    run = live(*flags)
    wait_until(lambda: "waiting for the first row" in run.said)
    source.write_text("n,text\n0,bug\n1,money\n")
    output = tmp_path / "out.csv"
    wait_until(lambda: output.exists() and output.read_text().count("\n") == 3)
    run.process.kill()
    run.process.wait()
    output.write_bytes(output.read_bytes()[:-5])
    source.rename(tmp_path / "old")
    source.write_text("n,text\n2,plan\n")
    assert live(*flags, "--limit", "3").finish() == 0
    assert [row["n"] for row in csv.DictReader(output.read_text().splitlines())] == list("012")


def test_it_outlasts_a_restart_and_a_model_that_is_taught_again(live, store, tmp_path):
    def teach(rows, **more):
        given = {"column": "text", "label": "team", "encoder": "encoder", "models": store.root}
        ollaya.teach("desk", rows, **given | more)

    def options(line):
        return list(json.loads(line)["answers"]["team"]["probabilities"])

    teach(ticket_rows(30))
    host = f"127.0.0.1:{free_port()}"
    with Server(tmp_path, host=host) as server:
        run = live("--lines", server=server, model=["desk"])
        assert len(options(run.ask(b"bug\n"))) == 3
    run.send(b"money\n")
    wait_until(lambda: "waiting, and no row is lost" in run.said)
    with Server(tmp_path, host=host):
        assert json.loads(run.read())["text"] == "money"
        teach([{"text": "cancel it today", "team": "legal"}], add=True)
        assert "legal" in options(run.ask(b"plan\n"))
    assert "answers again" in run.said
    assert "desk has changed" in run.said
