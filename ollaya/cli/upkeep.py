"""`export`, `import`, `verify` and `prune`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli import flags
from ollaya.cli.local import check_server_has, local_store
from ollaya.cli.output import Meter, plain, size_text
from ollaya.sources import archive, upkeep
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput, StorageError


def export_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def export(arguments: Namespace) -> None:
    store = local_store(arguments.model)
    if arguments.output.is_dir():
        raise InvalidInput("--output names a folder; give it a file's name")
    with Meter() as meter:
        archive.export(
            store, store.settings.name(arguments.model), arguments.output, Progress(meter.follow)
        )
    print(plain(f"wrote {arguments.output}, {size_text(arguments.output.stat().st_size)}"))


def import_archive_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def import_archive(arguments: Namespace) -> None:
    store = local_store()
    with Meter() as meter:
        models = archive.import_archive(store, arguments.file, Progress(meter.follow))
    check_server_has(store, *(str(model.name) for model in models))
    for model in models:
        print(f"imported {model.name}")


def verify(arguments: Namespace) -> None:
    broken = []
    for name, problem in upkeep.verify(local_store()):
        print(plain(problem or f"{name} is intact"), flush=True)
        broken += [str(name)] if problem else []
    if broken:
        raise StorageError(f"pull, create or import these again: {', '.join(broken)}")


def prune(arguments: Namespace) -> None:
    print(f"freed {size_text(upkeep.prune(local_store()))}")
