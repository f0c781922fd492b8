"""`ollaya create`: a model from a Modelfile."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli.connection import connect, follow, show_or_pull
from ollaya.cli.output import Meter
from ollaya.sources import modelfile
from ollaya.util.errors import InvalidInput

EXAMPLE = "ollaya create triage -f Modelfile"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "-f", "--file", type=Path, default=Path("Modelfile"), help="default: Modelfile"
    )


def run(arguments: Namespace) -> None:
    given = modelfile.read(arguments.file)
    client = connect()
    request = {"model": arguments.name, **given.changes}
    if "fallback" in request:
        show_or_pull(client, request["fallback"])
    if isinstance(given.base, str):
        show_or_pull(client, given.base)
        request["from"] = given.base
    if not isinstance(given.base, Path):
        follow(client, "/api/create", request)
        return
    if not client.address.is_loopback:
        raise InvalidInput(
            "files are imported into this machine's store, and OLLAYA_HOST names another machine; "
            "create the model there, or create it here and carry it over with `ollaya export`"
        )
    from ollaya.cli.local import check_server_has, local_store
    from ollaya.sources.create import Changes, create_from_files
    from ollaya.store.progress import Progress
    from ollaya.util.validation import validate

    store = local_store()
    changes = validate(request, Changes)
    with Meter() as meter:
        create_from_files(
            store,
            given.base,
            given.projector,
            changes,
            Progress(meter.follow),
        )
        check_server_has(store, arguments.name)
        meter.say("success")
