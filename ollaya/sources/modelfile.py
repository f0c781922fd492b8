"""Modelfiles: one `DIRECTIVE value` a line, where a value may be a block in triple quotes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.textfiles import read_text, user_path

DIRECTIVES = (
    "FROM",
    "REMOTE",
    "PROJECTOR",
    "QUESTIONS",
    "CALIBRATION",
    "PARAMETER",
    "FALLBACK",
    "LICENSE",
    "DESCRIPTION",
)
_QUOTES = '"""'


class Directive(NamedTuple):
    """One line or block of a Modelfile."""

    name: str
    value: str
    is_block: bool
    line: int

    def refuse(self, problem: str) -> InvalidInput:
        return InvalidInput(f"line {self.line} of the Modelfile: {problem}")


class Modelfile(NamedTuple):
    """What a Modelfile asks for."""

    # A model's name, or a checkpoint's folder or GGUF file. None for a remote model.
    base: str | Path | None
    projector: Path | None
    # The optional fields of `/api/create`.
    changes: JsonObject


def parse(text: str) -> dict[str, Directive]:
    """Return the directives by name.

    A repeated directive replaces the earlier one. Each parameter counts as its own.
    """
    directives = {
        f"{d.name} {d.value.split()[0].lower()}" if d.name == "PARAMETER" else d.name: d
        for d in _directives(text)
    }
    if {"FROM", "REMOTE"} <= directives.keys():
        raise directives["REMOTE"].refuse("REMOTE stands in place of FROM; leave one out")
    if directives.keys().isdisjoint({"FROM", "REMOTE"}):
        raise InvalidInput("the Modelfile has no FROM line")
    return directives


def read(path: Path) -> Modelfile:
    directives = parse(read_text(path))
    folder = path.parent
    changes: JsonObject = {}
    for name, directive in directives.items():
        if name in ("QUESTIONS", "CALIBRATION"):
            try:
                changes[name.lower()] = jsontext.parse_typed(_text(directive, folder))
            except jsontext.JsonError as error:
                raise directive.refuse(f"{name} is not valid JSON: {error}") from None
        elif name == "LICENSE":
            changes["license"] = _text(directive, folder)
        elif name in ("FALLBACK", "REMOTE"):
            changes[name.lower()] = directive.value.strip("\"'")
        elif name == "DESCRIPTION":
            changes["description"] = directive.value
        elif directive.name == "PARAMETER":
            changes.setdefault("parameters", {}).update(_parameter(directive))
    base = _base(directives["FROM"], folder) if "FROM" in directives else None
    projector = directives.get("PROJECTOR")
    if projector and not isinstance(base, Path):
        raise projector.refuse("PROJECTOR needs FROM to name a GGUF file")
    return Modelfile(base, _path(projector, folder) if projector else None, changes)


def _directives(text: str) -> Iterator[Directive]:
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    for number, line in lines:
        word, *rest = line.split(None, 1) or ["#"]
        if word.startswith("#"):
            continue
        value = "".join(rest)
        directive = Directive(word.upper(), value.strip(), value.startswith(_QUOTES), number)
        if directive.name not in DIRECTIVES:
            shown = f" {word}" if word.isalpha() and len(word) < 20 else ""
            raise directive.refuse(
                f"unknown directive{shown}; use {', '.join(DIRECTIVES)}, "
                "and triple quotes around a value of several lines"
            )
        if directive.is_block:
            block = [value.removeprefix(_QUOTES)]
            while _QUOTES not in block[-1]:
                if not (following := next(lines, None)):
                    raise directive.refuse(f"the {_QUOTES} block is never closed")
                block.append(following[1])
            inside, _, after = "\n".join(block).partition(_QUOTES)
            if after.strip():
                raise directive.refuse(f"text follows the closing {_QUOTES}")
            directive = directive._replace(value=inside.strip())
        if not directive.value:
            raise directive.refuse(f"{directive.name} has no value")
        if directive.name == "PARAMETER":
            _parameter(directive)
        yield directive


def _parameter(directive: Directive) -> JsonObject:
    # It brings cattrs, without which the other client commands start sooner.
    from ollaya.sources import parameters

    try:
        key, text = directive.value.lower().split()
        return {key: parameters.from_words(key, text)}
    except ValueError:
        raise directive.refuse("; ".join(parameters.DESCRIPTIONS.values())) from None


def _text(directive: Directive, folder: Path) -> str:
    if directive.is_block or directive.value.startswith(("{", "[")):
        return directive.value
    return read_text(_path(directive, folder))


def _base(directive: Directive, folder: Path) -> str | Path:
    value = directive.value.strip("\"'")
    is_file = value.lower().endswith(".gguf") and ":" not in value
    if value.startswith((".", "/", "~")) or is_file or any((folder / value).glob("*.safetensors")):
        return _path(directive, folder)
    return value


def _path(directive: Directive, folder: Path) -> Path:
    path = folder / user_path(directive.value.strip("\"'"))
    if not path.exists():
        hint = (
            f"; for text, write {directive.name} {_QUOTES}...{_QUOTES}"
            if directive.name == "LICENSE"
            else ""
        )
        raise directive.refuse(f"{directive.name} names {path}, which does not exist{hint}")
    return path
