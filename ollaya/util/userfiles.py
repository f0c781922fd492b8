"""The files that a command writes for its user: streams, and who may read the others."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a terminal or a name such as /dev/stdout, which is never replaced."""
    if not path.exists() or path.is_dir():
        return False
    return not path.is_file() or path.parent in _DESCRIPTOR_FOLDERS


def open_privately(path: Path, mode: str, sources: Iterable[os.stat_result]) -> BinaryIO:
    """Open a file to write, which nobody may read who cannot read the files that it quotes."""
    sources = list(sources)

    def opener(name: str, flags: int) -> int:
        descriptor = os.open(name, flags, _allowed(sources, group=None) & 0o666)
        own = os.fstat(descriptor)
        if (allowed := own.st_mode & _allowed(sources, own.st_gid)) != stat.S_IMODE(own.st_mode):
            # Some file systems, such as a memory card's, have no permissions.
            with suppress(PermissionError):
                os.fchmod(descriptor, allowed)
        return descriptor

    return cast(BinaryIO, open(path, mode, opener=opener))


def _allowed(sources: Iterable[os.stat_result], group: int | None) -> int:
    """Return the permissions that a file of this group may have."""
    allowed = 0o777
    for source in sources:
        if not source.st_mode & stat.S_IROTH:
            allowed &= ~stat.S_IRWXO
            if not source.st_mode & stat.S_IRGRP or group not in (None, source.st_gid):
                allowed &= ~stat.S_IRWXG
    return allowed
