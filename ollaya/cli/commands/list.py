"""`ollaya list`: the stored models, or those of the library."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import flags
from ollaya.cli.connection import connect
from ollaya.cli.output import (
    identity_cells,
    print_json,
    print_table,
    remote_text,
    seconds_from_now,
    size_text,
    span_text,
)

EXAMPLE = "ollaya list --library"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--library", action="store_true", help="the models that can be pulled")
    flags.output_format(parser)


def run(arguments: Namespace) -> None:
    if arguments.library:
        return _list_library(arguments)
    body = connect().call("GET", "/api/tags")
    if arguments.format == "json":
        return print_json(body)
    rows = [
        [
            *identity_cells(model),
            f"{span_text(max(0, -seconds_from_now(model['modified_at'])))} ago",
            remote_text(model),
        ]
        for model in body["models"]
    ]
    remote_title = "REMOTE" if any(map(remote_text, body["models"])) else ""
    return print_table([["NAME", "ID", "SIZE", "MODIFIED", remote_title], *rows])


def _list_library(arguments: Namespace) -> None:
    from ollaya.sources import library

    models = library.catalogue()
    if arguments.format == "json":
        return print_json({"models": models})
    rows = [[model["name"], size_text(model["size"]), model["description"]] for model in models]
    return print_table([["NAME", "DOWNLOAD", "DESCRIPTION"], *rows])
