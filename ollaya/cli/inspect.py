"""`list`, `ps` and `show`."""

import time
from argparse import ArgumentParser, Namespace
from datetime import datetime
from typing import Any

from ollaya.cli import flags
from ollaya.cli.output import plain, print_json, print_table, size_text, span_text
from ollaya.client import Client


def list_all_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--library", action="store_true", help="the models that can be pulled")
    flags.output_format(parser)


def list_all(arguments: Namespace) -> None:
    if arguments.library:
        return _list_library(arguments)
    body = Client().call("GET", "/api/tags")
    if arguments.format == "json":
        return print_json(body)
    rows = [
        [*_identity(model), f"{span_text(max(0, -_from_now(model['modified_at'])))} ago"]
        for model in body["models"]
    ]
    return print_table([["NAME", "ID", "SIZE", "MODIFIED"], *rows])


def _list_library(arguments: Namespace) -> None:
    from ollaya.sources import library

    models = library.catalogue()
    if arguments.format == "json":
        return print_json({"models": models})
    rows = [[model["name"], size_text(model["size"]), model["description"]] for model in models]
    return print_table([["NAME", "DOWNLOAD", "DESCRIPTION"], *rows])


def running_flags(parser: ArgumentParser) -> None:
    flags.output_format(parser)


def running(arguments: Namespace) -> None:
    body = Client().call("GET", "/api/ps")
    if arguments.format == "json":
        return print_json(body)
    rows = [
        [
            *_identity(model),
            model["device"],
            model["details"]["quantization_level"],
            _until(model["expires_at"]),
        ]
        for model in body["models"]
    ]
    return print_table([["NAME", "ID", "SIZE", "DEVICE", "PRECISION", "UNTIL"], *rows])


def show_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    group = parser.add_mutually_exclusive_group()
    for part in "questions", "license", "modelfile", "parameters":
        group.add_argument(
            f"--{part}", action="store_const", const=part, dest="part", help="print only that"
        )
    flags.output_format(parser)


def show(arguments: Namespace) -> None:
    body = Client().call("POST", "/api/show", {"model": arguments.model})
    shown = body[arguments.part] if arguments.part else body
    if arguments.format == "json" or arguments.part == "questions":
        print_json(shown)
    elif arguments.part:
        print("\n".join(map(plain, shown.splitlines())))
    else:
        print_table([row for row in _facts(body) if row[1]])


def _facts(body: dict[str, Any]) -> list[tuple[str, object]]:
    details, info = body["details"], body["model_info"]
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
        ("questions", ", ".join(body["questions"] or ())),
        ("made from", details["parent_model"]),
        ("source", info["general.source"]),
        ("licence", info.get("general.license")),
        ("id", body["digest"][:12]),
    ]


def _identity(model: dict[str, Any]) -> list[str]:
    return [model["name"], model["digest"][:12], size_text(model["size"])]


def _from_now(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp() - time.time()


def _until(expiry: str | None) -> str:
    if expiry is None:
        return "forever"
    return f"{span_text(left)} from now" if (left := _from_now(expiry)) > 0 else "busy"
