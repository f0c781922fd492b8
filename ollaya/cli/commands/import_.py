"""`ollaya import`: installs an exported file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli.local import check_server_has, local_store
from ollaya.cli.output import Meter
from ollaya.sources import archive
from ollaya.store.progress import Progress

EXAMPLE = "ollaya import tickets.tar"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def run(arguments: Namespace) -> None:
    store = local_store()
    with Meter() as meter:
        models = archive.import_archive(store, arguments.file, Progress(meter.follow))
    check_server_has(store, *(str(model.name) for model in models))
    for model in models:
        print(f"imported {model.name}")
