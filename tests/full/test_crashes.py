"""A kill, or a full disk, at every point where a change to the store touches the disk."""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
from unittest import mock

import pytest

import ollaya
from ollaya.sources import archive, upkeep
from ollaya.sources.create import Changes, create, create_from_files
from ollaya.sources.pull import pull
from ollaya.store.progress import Progress
from ollaya.util.errors import ModelNotFound, StorageError
from tests.support.stores import QUESTIONS, TICKET, build_here, import_folder, store_at

FINISHED, REFUSED, UNDISTURBED = 10, 11, 12


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def at_disk_call(number, fault):
    def arm():
        calls = itertools.count()

        def count():
            if next(calls) == number:
                fault()

        def audit(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
            if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate"):
                count()

        def counted(call):
            return lambda *arguments: (count(), call(*arguments))[1]

        os.fsync, os.pwrite = counted(os.fsync), counted(os.pwrite)
        sys.addaudithook(audit)
        return lambda: next(calls) > number

    return arm


def past_file_size(size):
    def arm():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        return lambda: True

    return arm


def in_child(arm, change):
    if not (pid := os.fork()):
        status = 1
        try:
            has_struck = arm()
            change()
            status = FINISHED if has_struck() else UNDISTURBED
        except StorageError:
            status = REFUSED
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.fixture(params=["pull", "create", "folder", "import", "delete"])
def attempt(request, registry, tiny_root, tmp_path):
    tiny, root, seed = (
        store_at(tiny_root / "models"),
        tmp_path / "models",
        store_at(tmp_path / "seed"),
    )
    import_folder(seed, "modern", tiny_root / "checkpoints/modern")
    import_folder(seed, "doomed", tiny_root / "checkpoints/laya")
    archive.export(tiny, tiny.settings.name("nli"), tmp_path / "nli.tar", Progress())
    published = tiny.settings.name(registry.publish("m", *registry.layers_of(tiny, "nli")))
    changes = {
        "pull": lambda store, *rest: pull(store, published, *rest),
        "create": lambda *rest: create(
            rest[0], "modern", Changes(model="doomed", parameters={"precision": "int8"}), *rest[1:]
        ),
        "folder": lambda store, *rest: create_from_files(
            store, tiny_root / "checkpoints/nli", None, Changes(model="m"), *rest
        ),
        "import": lambda store, *rest: archive.import_archive(store, tmp_path / "nli.tar", *rest),
        "delete": lambda store, *_: store.delete(store.settings.name("doomed")),
    }

    def change():
        store = store_at(root)
        with mock.patch("ollaya.runner.preparing.prepare", build_here):
            changes[request.param](store, Progress())

    def state():
        store = store_at(root)
        assert [problem for _, problem in upkeep.verify(store) if problem] == []
        answers = {}
        for name in map(str, store.names()):
            with ollaya.load(name, models=root, threads=1) as model:
                answers[name] = model.decide(TICKET, QUESTIONS).answers
        return answers

    shutil.copytree(seed.root, root)
    before = state()
    change()
    after = state()
    assert before != after

    def run(arm):
        shutil.rmtree(root)
        shutil.copytree(seed.root, root)
        status = in_child(arm, change)
        left = state()
        assert left in (before, after)
        if request.param == "delete" and left == after:
            with pytest.raises(ModelNotFound):
                change()
        else:
            change()
        assert state() == after
        return status

    return run


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("fault", "outcomes"),
    [
        (kill, {-signal.SIGKILL}),
        pytest.param(fill_disk, {REFUSED, FINISHED}, marks=pytest.mark.slow),
    ],
)
def test_every_listed_model_answers_and_the_same_command_succeeds(attempt, fault, outcomes):
    for number in itertools.count():
        if (status := attempt(at_disk_call(number, fault))) == UNDISTURBED:
            break
        assert status in outcomes, f"at call {number}"
    assert number > 10
    if fault is fill_disk:
        assert {attempt(past_file_size(size)) for size in (0, 100, 3000, 500_000)} <= outcomes
