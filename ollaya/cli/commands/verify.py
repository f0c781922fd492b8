"""`ollaya verify`: checks every blob in the store against its digest."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.local import local_store
from ollaya.cli.output import plain
from ollaya.sources import upkeep
from ollaya.util.errors import StorageError

EXAMPLE = "ollaya verify"


def add_flags(parser: ArgumentParser) -> None:
    """Add no flags."""


def run(arguments: Namespace) -> None:
    broken = []
    for name, problem in upkeep.verify(local_store()):
        print(plain(problem or f"{name} is intact"), flush=True)
        if problem:
            broken.append(str(name))
    if broken:
        raise StorageError(f"pull, create or import these again: {', '.join(broken)}")
