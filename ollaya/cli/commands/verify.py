"""`ollaya verify`: checks every blob in the store against its digest, or one model's answers."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.local import local_store
from ollaya.cli.output import plain
from ollaya.models import resolve
from ollaya.sources import self_test, upkeep
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput, ModelLoadFailed, StorageError

EXAMPLE = "ollaya verify --answers duo:en"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--answers", metavar="MODEL", help="instead, ask a library model its known cases again"
    )


def run(arguments: Namespace) -> None:
    if arguments.answers is None:
        _check_blobs()
    else:
        _check_answers(arguments.answers)


def _check_answers(name: str) -> None:
    store = local_store(name)
    models = resolve.all_answering_models(store, resolve.find(store, name))
    if not (known := list(filter(self_test.library_name, models))):
        raise InvalidInput(
            f"{name} is not a library model, so it has no known cases; "
            "measure it on your own rows with `ollaya eval`"
        )
    for model in known:
        verdict = self_test.check(store, model, Progress())
        if not verdict.was_tested:
            raise ModelLoadFailed(verdict.text)
        print(f"Warning: {verdict.text}" if verdict.is_warning else verdict.text, flush=True)


def _check_blobs() -> None:
    broken = []
    for name, problem in upkeep.verify(local_store()):
        print(plain(problem or f"{name} is intact"), flush=True)
        if problem:
            broken.append(str(name))
    if broken:
        raise StorageError(f"pull, create or import these again: {', '.join(broken)}")
