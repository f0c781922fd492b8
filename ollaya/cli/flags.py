"""Flags that several commands share."""

import argparse
import io
from argparse import Action, ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ollaya.core.modes import Overflow, TextMode
from ollaya.util.durations import BadDuration, parse_duration


def example(command: str) -> dict[str, Any]:
    """Return the arguments that make a parser's help end with this command, unwrapped."""
    return {
        "epilog": f"example:\n  {command}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError("expected a number from 0 to 1, such as 0.9")


def duration(text: str) -> str:
    try:
        parse_duration(text)
    except BadDuration as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")


def output_format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text", type=str.lower)


def questions(parser: ArgumentParser) -> Any:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--preset", metavar="NAME", help="a built-in or custom set of questions")
    group.add_argument(
        "--questions", metavar="JSON", help="inline JSON, a file, @file, or @- for standard input"
    )
    return group


class _InOrder(Action):
    """Collects flags in their order, as `--choice` and `--level` belong to the `--ask` before."""

    def __call__(
        self,
        parser: ArgumentParser,
        namespace: Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        namespace.asked = [*namespace.asked, (self.option_strings[0], values)]


def asked_questions(parser: ArgumentParser) -> None:
    """Add the flags of `questions`, and those that spell questions out."""
    parser.set_defaults(asked=[])
    ordered: dict[str, Any] = {"action": _InOrder, "dest": "asked", "default": []}
    questions(parser).add_argument(
        "--ask", metavar="TEXT", help="a yes/no question; repeatable", **ordered
    )
    parser.add_argument(
        "--choice", metavar="LABEL[=DESCRIPTION]", help="an option of the last --ask", **ordered
    )
    parser.add_argument(
        "--level", metavar="TEXT", help="a level of the last --ask, lowest first", **ordered
    )


def overflow(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overflow",
        choices=[str(mode) for mode in Overflow],
        type=str.lower,
        help="what becomes of a state that is too long; default: the model's own",
    )


def text_mode(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--text",
        choices=[str(mode) for mode in TextMode],
        type=str.lower,
        help="plain keeps all the writer's words, raw also markup and quoted mail, and clean "
        "drops signatures too; default: the model's own",
    )


def min_confidence(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--min-confidence",
        type=share,
        metavar="C",
        help="abstain from answers that are less confident than this, from 0 to 1",
    )


def columns(parser: Any, otherwise: str) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME",
        help=f"a column that holds the text; repeatable; default: {otherwise}",
    )


def images(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--image",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a JPEG, PNG or WebP; repeatable",
    )


def encoding(parser: Any) -> None:
    def known(name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise argparse.ArgumentTypeError("expected a name such as cp1252 or utf-16") from None
        return name

    parser.add_argument("--encoding", type=known, metavar="NAME", help="default: UTF-8")
