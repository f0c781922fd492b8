"""The source of earlier releases, from this clone's history, to run beside today's."""

import compileall
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

from tests.support import real

FIRST_RELEASE, LAST_RELEASE = "c174887", "a86c876"


def source(commit):
    def make(folder):
        command = ["git", "-C", Path(__file__).parents[2], "archive", commit]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        compileall.compile_dir(folder / "ollaya", quiet=1)
        return folder

    return real.made_once(f"releases/{commit}", make)


def command(commit):
    """Return what stands for `ollaya` on a command line."""
    python = ["env", f"PYTHONPATH={source(commit)}", "PYTHONSAFEPATH=1", sys.executable]
    return [*python, "-m", "ollaya"]
