"""`ollaya pull`: downloads a model."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import flags
from ollaya.cli.connection import connect, follow

EXAMPLE = "ollaya pull duo:en"


def add_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument(
        "--insecure", action="store_true", help="no effect: put http:// in the name instead"
    )


def run(arguments: Namespace) -> None:
    follow(connect(), "/api/pull", {"model": arguments.model})
