"""`ollaya prune`: clears partial downloads and graphs that no model uses."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.local import local_store
from ollaya.cli.output import size_text
from ollaya.sources import upkeep

EXAMPLE = "ollaya prune"


def add_flags(parser: ArgumentParser) -> None:
    """Add no flags."""


def run(arguments: Namespace) -> None:
    print(f"freed {size_text(upkeep.prune(local_store()))}")
