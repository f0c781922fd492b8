"""`ollaya serve`: the server, in the foreground."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

EXAMPLE = "OLLAYA_PRELOAD=duo:en ollaya serve"


def add_flags(parser: ArgumentParser) -> None:
    parser.description = "start the server; its settings are variables, such as OLLAYA_HOST"
    parser.add_argument(
        "--script", type=Path, metavar="FILE", help="also serve the test double `scripted`"
    )


def run(arguments: Namespace) -> None:
    from attrs import evolve

    from ollaya.server import serve as server
    from ollaya.settings import Settings

    settings = Settings.from_environment()
    server.serve(evolve(settings, script=arguments.script or settings.script))
