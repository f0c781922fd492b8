"""`ollaya export`: writes a model to one file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli import flags
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, plain, size_text
from ollaya.sources import archive
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput

EXAMPLE = "ollaya export tickets -o tickets.tar"


def add_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def run(arguments: Namespace) -> None:
    store = local_store(arguments.model)
    if arguments.output.is_dir():
        raise InvalidInput("--output names a folder; give it a file's name")
    with Meter() as meter:
        archive.export(
            store, store.settings.name(arguments.model), arguments.output, Progress(meter.follow)
        )
    print(plain(f"wrote {arguments.output}, {size_text(arguments.output.stat().st_size)}"))
