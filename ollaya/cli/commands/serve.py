"""`ollaya serve`: the server, in the foreground."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_flags(parser: ArgumentParser) -> None:
    parser.epilog = "Settings are environment variables, such as OLLAYA_HOST and OLLAYA_MODELS."
    parser.add_argument(
        "--script", type=Path, metavar="FILE", help="also serve the test double `scripted`"
    )


def run(arguments: Namespace) -> None:
    from attrs import evolve

    from ollaya.server import serve as server
    from ollaya.settings import Settings

    settings = Settings.from_environment()
    server.serve(evolve(settings, script=arguments.script or settings.script))
