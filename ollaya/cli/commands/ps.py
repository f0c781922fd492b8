"""`ollaya ps`: the loaded models."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import flags
from ollaya.cli.connection import connect
from ollaya.cli.output import (
    identity_cells,
    print_json,
    print_table,
    seconds_from_now,
    span_text,
)

EXAMPLE = "ollaya ps --format json"


def add_flags(parser: ArgumentParser) -> None:
    flags.output_format(parser)


def run(arguments: Namespace) -> None:
    body = connect().call("GET", "/api/ps")
    if arguments.format == "json":
        return print_json(body)
    rows = [
        [
            *identity_cells(model),
            model["device"],
            model["details"]["quantization_level"],
            _until(model["expires_at"]),
        ]
        for model in body["models"]
    ]
    return print_table([["NAME", "ID", "SIZE", "DEVICE", "PRECISION", "UNTIL"], *rows])


def _until(expiry: str | None) -> str:
    if expiry is None:
        return "forever"
    return f"{span_text(left)} from now" if (left := seconds_from_now(expiry)) > 0 else "busy"
