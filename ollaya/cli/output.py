"""What the terminal shows. Results go to stdout; notes and progress go to stderr."""

import json
import re
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from ollaya.util.phrases import count_of

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_HIGH_CONTROLS = re.compile(r"[\x7f-\x9f]")
_BAR_WIDTH = 20


def plain(text: object) -> str:
    """Return one line that cannot drive the terminal, whoever wrote the text."""
    return _CONTROLS.sub(" ", str(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    """Print JSON with the C1 controls escaped too, as terminals obey them."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    print(_HIGH_CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text))


def print_table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def bar(share: float, fancy: bool) -> str:
    filled = round(share * _BAR_WIDTH)
    full, empty = "█░" if fancy else "#."
    return full * filled + empty * (_BAR_WIDTH - filled)


def size_text(size: float) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("KB", 1e3):
        if size >= scale:
            decimals = 1 if size < 10 * scale else 0
            return f"{size / scale:.{decimals}f} {unit}"
    return f"{size:.0f} B"


def span_text(seconds: float) -> str:
    units = ("year", 31_557_600), ("day", 86_400), ("hour", 3600), ("minute", 60)
    unit, length = next((pair for pair in units if seconds >= pair[1]), ("second", 1))
    return count_of(round(seconds / length), unit)


def identity_cells(model: dict[str, Any]) -> list[str]:
    return [model["name"], model["digest"][:12], size_text(model["size"])]


def remote_text(model: dict[str, Any]) -> str:
    """Return where a listed or shown model sends states, or "" if it keeps them here."""
    remote = model.get("remote")
    return (
        f"{remote['model']} at {remote['url'] or 'OLLAYA_REMOTE_URL (not set)'}" if remote else ""
    )


def seconds_from_now(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp() - time.time()


class Meter:
    """A bar with the time left on a terminal. A pipe gets a plain line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._label = ""
        self._started = self._shown = self._first = 0.0
        self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_line()

    def say(self, text: str) -> None:
        self._close_line()
        note(text)

    def show(self, label: str, done: int, total: int, amount: str = "") -> None:
        now = time.monotonic()
        if label != self._label:
            self._close_line()
            self._label = label
            self._started = now
            self._first = done
        elif done < total and now - self._shown < (0.1 if self._on_terminal else 5):
            return
        self._shown = now
        share = min(1, done / total) if total else 1
        left = ""
        if self._first < done < total:
            left = (
                f", {span_text((now - self._started) * (total - done) / (done - self._first))} left"
            )
        drawn = f" {bar(share, True)}" if self._on_terminal else ""
        text = f"{plain(label)} {share:4.0%}{drawn} {amount or f'{done}/{total}'}{left}"
        self._is_open = self._on_terminal
        print(
            f"\r{text}\x1b[K" if self._is_open else f"{text}\n", end="", file=sys.stderr, flush=True
        )

    def follow(self, line: dict[str, Any]) -> None:
        """Show a line of a pull's or a create's progress. Tiny layers are not worth one."""
        if "total" not in line:
            self.say(f"Warning: {line['status']}" if line.get("warning") else line["status"])
        elif line["total"] > 100_000:
            self.show(line["status"], line["completed"], line["total"], size_text(line["total"]))

    def _close_line(self) -> None:
        if self._is_open:
            print(file=sys.stderr)
        self._is_open = False
