"""The terminal's loop of `ollaya label`: one question about one row at a time."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ollaya.cli import keys
from ollaya.cli.answers import NOUL_WORDS
from ollaya.cli.output import plain
from ollaya.core.levels import option_names
from ollaya.core.questions import Question, as_text
from ollaya.labeller.learner import Estimate
from ollaya.labeller.picker import RowToLabel
from ollaya.labeller.session import Labelling
from ollaya.layouts.state import as_lines
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.util.errors import InvalidInput, InvalidRequest
from ollaya.util.phrases import count_of

# The guesses are made again after this many rows.
_ROUND = 10
_DIGITS = "1234567890"
_LISTED_GUESSES = 5
_CLEAR = "\x1b[H\x1b[J"


class _Turn(NamedTuple):
    row: RowToLabel
    question_id: str


def progress_lines(estimates: Mapping[str, Estimate]) -> Iterator[str]:
    for key, each in estimates.items():
        text = f"{key}: {count_of(each.labels, 'label')}; "
        if each.interval:
            low, high = each.interval
            text += f"accuracy {each.accuracy:.2f} ({low:.2f} to {high:.2f})"
            text += f" on {each.random_rows} random rows"
        else:
            text += (
                f"an estimate needs {count_of(FEWEST_ROWS - each.random_rows, 'more random row')}"
            )
        yield f"{text}; more labels have stopped helping" if each.has_settled else text


class Screen:
    """Shows a turn, and acts on each key."""

    def __init__(self, labelling: Labelling) -> None:
        self._labelling = labelling
        self._waiting: list[_Turn] = []
        # For undo: the turns that each answer or skip took from those waiting.
        self._done: list[list[_Turn]] = []
        self._typed = ""
        self._message = ""
        self._estimates: Mapping[str, Estimate] = {}

    def run(self) -> None:
        """Go on until the user quits, or no row is left."""
        with keys.pressed_keys() as pressed, ThreadPoolExecutor(1) as background:
            estimating: Future[dict[str, Estimate]] | None = None
            self._estimates = self._labelling.estimates()
            while self._waiting or self._refill():
                if estimating and estimating.done():
                    self._estimates = estimating.result()
                    estimating = None
                self._show()
                # An estimate takes several fits, so it is made while the user reads.
                if not estimating and self._done and not self._typed:
                    estimating = background.submit(self._labelling.estimating())
                key = next(pressed, keys.END_OF_INPUT)
                if key == keys.END_OF_INPUT or (key == keys.ESCAPE and not self._typed):
                    return
                self._message = ""
                (self._on_key_in_word if self._typed else self._on_key)(key)

    @property
    def _question(self) -> Question:
        return self._labelling.questions[self._waiting[0].question_id]

    def _refill(self) -> bool:
        self._waiting = [
            _Turn(row, key) for row in self._labelling.next(_ROUND) for key in row.guesses
        ]
        return bool(self._waiting)

    def _on_key(self, key: str) -> None:
        question = self._question
        listed = self._listed()
        if key in (keys.ENTER, " ") and (best := self._default()):
            self._answer(best)
        elif question.type == "noul" and key.lower() in ("y", "n"):
            self._answer(key)
        elif key in tuple(_DIGITS[: len(listed)]):
            self._answer(listed[_DIGITS.index(key)])
        elif key in (keys.TAB, keys.RIGHT):
            row = self._waiting[0].row
            self._labelling.skip(row)
            self._advance(sum(turn.row is row for turn in self._waiting))
        elif key in (keys.BACKSPACE, keys.LEFT):
            if self._done and self._labelling.undo():
                self._waiting[:0] = self._done.pop()
        elif question.type != "noul" and (
            key.isalpha() or (key == "+" and question.type == "choice")
        ):
            self._typed = key

    def _on_key_in_word(self, key: str) -> None:
        if key == keys.ENTER and self._typed.startswith("+"):
            self._add(self._typed[1:])
        elif key == keys.ENTER and (best := self._default()):
            self._answer(best)
        elif key in tuple(_DIGITS[: len(self._listed())]) and not self._matches(self._typed + key):
            self._answer(self._listed()[_DIGITS.index(key)])
        elif key == keys.BACKSPACE:
            self._typed = self._typed[:-1]
        elif key == keys.ESCAPE:
            self._typed = ""
        elif key.isprintable():
            self._typed += key

    def _add(self, label: str) -> None:
        try:
            self._labelling.add_label(self._question.id, label)
        except (InvalidInput, InvalidRequest) as error:
            self._message = str(error)
        else:
            self._answer(label)

    def _answer(self, label: str) -> None:
        self._labelling.answer(*self._waiting[0], label)
        self._advance(1)

    def _advance(self, count: int) -> None:
        self._done.append(self._waiting[:count])
        self._waiting = self._waiting[count:]
        self._typed = ""

    def _ranked(self) -> list[str]:
        row, key = self._waiting[0]
        names = option_names(self._question)
        # An undo may have taken back a label since the row's guesses were made.
        return [name for name in dict.fromkeys([*row.guesses[key], *names]) if name in names]

    def _matches(self, typed: str) -> list[str]:
        """Return the labels that have these letters: the very word, then those that start so."""
        wanted = _loosely(typed)
        found = [name for name in self._ranked() if wanted in _loosely(name)]
        return sorted(
            found,
            key=lambda name: (_loosely(name) != wanted, not _loosely(name).startswith(wanted)),
        )

    def _listed(self) -> list[str]:
        """Return the labels that have a digit. Where all fit, each keeps its own."""
        if self._typed:
            return (
                [] if self._typed.startswith("+") else self._matches(self._typed)[:_LISTED_GUESSES]
            )
        names = option_names(self._question)
        if self._question.type == "noul":
            return list(NOUL_WORDS)
        return names if len(names) <= len(_DIGITS) else self._ranked()[:_LISTED_GUESSES]

    def _default(self) -> str | None:
        row, key = self._waiting[0]
        return next(iter(self._listed() if self._typed else row.guesses[key]), None)

    def _show(self) -> None:
        question = self._question
        row = self._waiting[0].row
        (width, height) = shutil.get_terminal_size()
        shown = NOUL_WORDS if question.type == "noul" else {}
        options = [
            f"{'>' if name == self._default() else ' '} {digit}  {shown.get(name, name)}"
            for digit, name in zip(_DIGITS, self._listed(), strict=False)
        ]
        above = [*progress_lines(self._estimates), ""]
        below = ["", as_text(question.instructions), *options, "", *self._help()]
        state = "\n".join(filter(None, [str(row.photo or ""), as_lines(row.state)]))
        lines = _wrapped(state, width, max(3, height - len(above) - len(below) - 1))
        print(_CLEAR + "\n".join(map(plain, [*above, *lines, *below])), end="", flush=True)

    def _help(self) -> list[str]:
        if self._typed.startswith("+"):
            return [self._message or "Enter adds it, Esc cancels", f"New label: {self._typed[1:]}"]
        if self._typed:
            return ["Enter or a digit picks, Esc cancels", f"Find: {self._typed}"]
        others = {"noul": "y or n", "score": "a digit", "choice": "a digit or letters"}
        adding = ", + adds a label" if self._question.type == "choice" else ""
        accepting = "Enter accepts >, " if self._default() else ""
        picking = f"{accepting}{others[self._question.type]} picks{adding}"
        return [picking, "Tab skips, Backspace undoes, Esc quits"]


def _loosely(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _wrapped(text: str, width: int, most: int) -> list[str]:
    paragraphs = text[: 2 * width * most].splitlines()
    lines = [line for each in paragraphs for line in textwrap.wrap(each, max(20, width - 1))]
    is_whole = len(lines) <= most and len(text) <= 2 * width * most
    return lines if is_whole else [*lines[: most - 1], "[the rest does not fit this window]"]
