"""Reads an uploaded file, and says what is in it."""

import codecs
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from ollaya.core.questions import as_text
from ollaya.datasets import labels, own_columns
from ollaya.datasets.label_columns import commonest_spellings
from ollaya.layouts.wording import words
from ollaya.models.languages import MULTILINGUAL, route_by_script
from ollaya.store import files
from ollaya.tables.answer_sheet import survey
from ollaya.tables.delimited import header_for
from ollaya.tables.names import fold
from ollaya.tables.parsing import Format
from ollaya.tables.reading import Table, format_by_suffix
from ollaya.tables.records import Record
from ollaya.teaching.settings import FOREIGN_SHARE, MULTILINGUAL_ENCODER, TEXT_ENCODER
from ollaya.util import limits
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject, whole_characters
from ollaya.util.textfiles import is_utf8, open_text
from ollaya.worker.orders import DescribeUpload

_JUDGED_ROWS = 200
_SHOWN_ROWS = 3
_SHOWN_CHARACTERS = 160
_LONGEST_LABEL = 80
_HANDFUL = 12


def describe(order: DescribeUpload) -> JsonObject:
    """Return the fields of a `Project` that come from its file."""
    if not is_utf8(order.encoding):
        _rewrite_as_utf8(order.path, order.encoding, order.name)
    named = [order.column] if order.column else []
    if order.adds_header or order.drops_header:
        _change_header(order.path, order.name, adds=order.adds_header)
        named = ["column 1"] if order.adds_header else []
    table = Table(order.path, named, label=order.name)
    for column in named:
        table.require(column)
    columns, count = survey(table, named)
    # Labelling would stop at such a row, and by then the user has written the questions.
    if bad := next((record for record in table if record.problem), None):
        raise InvalidInput(f"{bad.place} of {order.name}: {bad.problem}")
    if not columns:
        raise InvalidInput(f"no row of {order.name} has any text")
    first = list(islice(table, _JUDGED_ROWS))
    asked_for = [column for column in columns if fold(column) == fold(order.column or "")]
    text = max(asked_for or columns, key=lambda column: _wordiness(first, column))
    foreign = sum(route_by_script(_cell(row, text)).key == MULTILINGUAL for row in first)
    notes = table.notes
    if table.header and table.header.line > 1:
        notes.append(f"the header is line {table.header.line}")
    described = {
        "rows": count,
        "columns": columns,
        "sample": [
            [_shortened(_cell(row, name)) for name in columns] for row in first[:_SHOWN_ROWS]
        ],
        "notes": notes,
        "text_columns": [text],
        "has_header": not order.adds_header,
        "label_columns": _label_columns(table, [each for each in columns if each != text]),
        "encoder": MULTILINGUAL_ENCODER if foreign >= FOREIGN_SHARE * len(first) else TEXT_ENCODER,
    }
    return dict(whole_characters(described))


def _rewrite_as_utf8(path: Path, encoding: str | None, name: str) -> None:
    """Rewrite it with a byte order mark, which tells a spreadsheet the same of its downloads."""
    with open_text(path, encoding, name) as text, files.replacing(path, [path.stat()]) as file:
        file.write(text.read().removeprefix("\ufeff").encode("utf-8-sig"))


def _change_header(path: Path, name: str, *, adds: bool) -> None:
    if format_by_suffix(path) is not Format.DELIMITED:
        raise InvalidInput(f"{name} is no table, so it has no header either way")
    data = path.read_bytes()
    body = data.removeprefix(codecs.BOM_UTF8)
    changed = header_for(path, name).encode() + body if adds else body.partition(b"\n")[2]
    files.write_privately(path, data[: len(data) - len(body)] + changed)


def _label_columns(table: Table, columns: Sequence[str]) -> JsonObject:
    """Return the columns that have a few short values, each with a question that they answer."""
    found = {column: Counter[str]() for column in columns if fold(column) != own_columns.PICK}
    for record in table:
        for column, counts in list(found.items()):
            if value := _cell(record, column).strip():
                counts[value] += 1
            if len(value) > _LONGEST_LABEL or len(counts) > limits.CHOICE_OPTIONS:
                del found[column]
    offers = {}
    for column, counts in found.items():
        names = commonest_spellings(list(counts.elements()))
        rows = sum(count for value, count in counts.items() if labels.spelling(value) in names)
        # Ids and dates have a value for each row, as only a handful of first labels do.
        has_digits = any(letter.isdigit() for name in names for letter in name)
        if names and (len(names) <= rows / 2 or not (has_digits or rows > _HANDFUL)):
            question: JsonObject = {"type": "noul", "instructions": words(column)}
            if not names.keys() <= labels.TRUTHS.keys():
                question = {"type": "choice", "criteria": sorted(names.values())}
            offers[column] = {"question": question, "rows": rows}
    return offers


def _cell(record: Record, column: str) -> str:
    return as_text(record.get(column))


def _wordiness(records: Sequence[Record], column: str) -> int:
    """Return how many letters a column's distinct values have. Ids and dates have few."""
    return sum(sum(map(str.isalpha, cell)) for cell in {_cell(each, column) for each in records})


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
