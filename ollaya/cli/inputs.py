"""States and questions as they are given on a command line."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ollaya.cli.output import note
from ollaya.util import jsontext
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.textfiles import read_text, user_path

_QUESTION_FIELDS = ("type", "instructions", "criteria")


def read_questions(given: str) -> Any:
    """Return the questions from inline JSON, `@file`, `@-` for standard input, or a path."""
    if given.lstrip().startswith("{"):
        source = "--questions"
        text = given
    elif given == "@-":
        source = "standard input"
        text = read_text(None)
    else:
        source = given.removeprefix("@")
        text = read_text(user_path(source))
    fault = BadFlags if text is given else InvalidInput
    try:
        questions = jsontext.parse_typed(text)
    except jsontext.JsonError as error:
        raise fault(f"{source} is not valid JSON: {error}") from None
    if not isinstance(questions, dict):
        raise fault(f"{source} must be a JSON object of questions by id")
    # A saved request or preset wraps its questions. A question itself has a string as its type.
    inner = questions.get("questions")
    if isinstance(inner, dict) and not isinstance(inner.get("type"), str):
        questions = inner
    # The API ignores unknown fields, which would hide a misspelt one.
    for key, question in questions.items():
        if isinstance(question, dict) and (unknown := question.keys() - _QUESTION_FIELDS):
            note(
                f"Warning: {min(unknown)[:40]!r} in the question {key} is ignored; "
                f"the fields are {', '.join(_QUESTION_FIELDS)}"
            )
    return questions


def given_questions(arguments: Namespace) -> Any:
    """Return the questions of `--ask` or `--questions`, or None."""
    if arguments.asked:
        return asked_questions(arguments.asked)
    return read_questions(arguments.questions) if arguments.questions else None


def asked_questions(flags: Sequence[tuple[str, str]]) -> JsonObject:
    questions: list[JsonObject] = []
    for flag, text in flags:
        if flag == "--ask":
            questions.append({"type": "noul", "instructions": text})
            continue
        if not questions:
            raise BadFlags(f"{flag} must follow the --ask that it belongs to")
        question = questions[-1]
        kind = "choice" if flag == "--choice" else "score"
        if question["type"] not in ("noul", kind):
            raise BadFlags("one --ask takes either --choice or --level, not both")
        question["type"] = kind
        if kind == "score":
            question.setdefault("criteria", []).append(text)
        else:
            label, _, description = text.partition("=")
            question.setdefault("criteria", {})[label.strip()] = description.strip() or None
    if any(len(question.get("criteria", ())) == 1 for question in questions):
        raise BadFlags("an --ask needs at least two options; repeat --choice or --level")
    return {f"q{number}": question for number, question in enumerate(questions, 1)}


def parse_state(text: str, *, must_be_json: bool = False) -> Any:
    """Return a typed state: a JSON object or array if it is a valid one, and else the text."""
    if text != jsontext.whole_characters(text):
        # Python hands over an argument's bad bytes as halves of surrogate pairs.
        raise InvalidInput("the state is not UTF-8 text; check the terminal's encoding")
    if must_be_json or text.lstrip().startswith(("{", "[")):
        try:
            return jsontext.parse(text, mend=jsontext.whole_characters)
        except jsontext.JsonError as error:
            if must_be_json:
                raise InvalidInput(f"the state is not valid JSON: {error}") from None
    return text
