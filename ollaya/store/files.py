"""Writes that survive a power cut, and locks that die with their process."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

from ollaya.util.errors import StorageError
from ollaya.util.userfiles import open_privately

CHUNK = 1 << 20


def commit(finished: Path, final: Path) -> None:
    # Readers trust a file by its name, and a power cut can keep a rename yet lose the bytes.
    sync(finished)
    finished.replace(final)
    sync(final.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(final: Path, quoted: Sequence[os.stat_result] = ()) -> Iterator[BinaryIO]:
    """Yield a file that replaces `final` only once it is whole, as private as those `quoted`."""
    # No name in the store starts with a dot, so readers pass over this one.
    draft = final.with_name(f".{os.urandom(8).hex()}-partial")
    try:
        with open_privately(draft, "xb", quoted) as file:
            yield file
        commit(draft, final)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(final: Path, data: bytes, quoted: Sequence[os.stat_result] = ()) -> None:
    final.parent.mkdir(parents=True, exist_ok=True)
    with replacing(final, quoted) as file:
        file.write(data)


def make_private_folder(path: Path) -> None:
    """Make a folder, and any parent, that only their owner can enter."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)


def write_privately(final: Path, data: bytes) -> None:
    """Replace a file in a private folder. Unlike `write_atomically`, it makes no folder."""
    with replacing(final, [final.parent.stat()]) as file:
        file.write(data)


def file_digest(path: Path, between_chunks: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
            between_chunks()
    return f"sha256:{digest.hexdigest()}"


def give_up() -> NoReturn:
    """Raise at once, as the `when_busy` of a caller that will not wait for a lock."""
    raise BlockingIOError


@contextmanager
def locked(
    path: Path, *, shared: bool = False, when_busy: Callable[[], None] | None = None
) -> Iterator[None]:
    """Wait for the lock. `when_busy` is called during the wait and may raise to give up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if when_busy else 0)
    try:
        while True:
            try:
                fcntl.flock(descriptor, mode)
                break
            except BlockingIOError:
                assert when_busy
                when_busy()
                time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


def remove_tree(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_space(action: str, needs: list[tuple[Path, int]]) -> None:
    """Raise unless the disks have room.

    `needs` gives the bytes to be written under each folder. Folders may share a disk.
    """
    by_disk: dict[int, tuple[Path, int]] = {}
    for folder, size in needs:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        disk = existing.stat().st_dev
        by_disk[disk] = existing, size + by_disk.get(disk, (existing, 0))[1]
    for folder, needed in by_disk.values():
        if needed > (free := shutil.disk_usage(folder).free):
            raise StorageError(
                f"cannot {action}: it needs {needed / 1e6:,.0f} MB and {folder} has "
                f"{free / 1e6:,.0f} MB free; remove a model with `ollaya rm` or move OLLAYA_MODELS"
            )
