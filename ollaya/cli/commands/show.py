"""`ollaya show`: one model's details."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ollaya.cli import flags
from ollaya.cli.connection import connect
from ollaya.cli.output import plain, print_json, print_table, remote_text

EXAMPLE = "ollaya show duo:en --license"


def add_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    group = parser.add_mutually_exclusive_group()
    for part in "questions", "license", "modelfile", "parameters":
        group.add_argument(
            f"--{part}", action="store_const", const=part, dest="part", help="print only that"
        )
    flags.output_format(parser)


def run(arguments: Namespace) -> None:
    body = connect().show(arguments.model)
    shown: Any = body[arguments.part] if arguments.part else body
    if arguments.format == "json" or arguments.part == "questions":
        print_json(shown)
    elif arguments.part:
        print("\n".join(map(plain, shown.splitlines())))
    else:
        print_table([row for row in _facts(body) if row[1]])


def _facts(body: dict[str, Any]) -> list[tuple[str, object]]:
    details = body["details"]
    info = body["model_info"]
    routes = body["router"]["routes"] if body["router"] else {}
    return [
        ("description", info.get("general.description")),
        ("family", details["family"]),
        ("format", details["format"]),
        ("parameters", details["parameter_size"]),
        ("precision", details["quantization_level"]),
        ("context", info.get(f"{details['family']}.context_length")),
        ("languages", ", ".join(info["general.languages"])),
        ("capabilities", ", ".join(body["capabilities"])),
        ("routes", ", ".join(f"{key} to {target}" for key, target in routes.items())),
        ("falls back to", body.get("fallback")),
        ("sends states to", remote_text(body)),
        ("questions", ", ".join(body["questions"] or ())),
        ("made from", details["parent_model"]),
        ("source", info["general.source"]),
        ("licence", info.get("general.license")),
        ("id", body["digest"][:12]),
    ]
