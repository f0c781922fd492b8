"""`run --input`: every row of a file, with its answers, into another."""

import hashlib
from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from ollaya import jsontext
from ollaya.cli.asker import Asker
from ollaya.cli.asking import note_state_columns
from ollaya.cli.output import Meter, note
from ollaya.errors import (
    DecideTimeout,
    InferenceFailed,
    InvalidInput,
    InvalidJson,
    InvalidRequest,
    RequestTooLarge,
)
from ollaya.jsontext import JsonObject
from ollaya.tables.delimited import fold
from ollaya.tables.reading import Record, Table, is_workbook
from ollaya.tables.writing import open_output

_MOST_COLUMNS = 2000


def answer_file(asker: Asker, arguments: Namespace) -> None:
    chosen: list[str] = arguments.column
    table = Table(arguments.input, chosen)
    if arguments.output.is_dir():
        raise InvalidInput("--output names a folder; give it a file's name")
    if is_workbook(arguments.output):
        raise InvalidInput("--output cannot be a workbook; name a .csv, .tsv or .jsonl file")
    if arguments.output.exists() and arguments.output.samefile(table.path):
        raise InvalidInput("--output names the input file; choose another")
    for column in chosen:
        table.require(column)
    columns, total = _survey(table, chosen)
    if table.header and table.header.line > 1:
        note(f"the header is line {table.header.line} of {table.path}")
    if not chosen and len(columns) > 1:
        note_state_columns(columns)
    asker.choose_questions()
    if not asker.questions:
        raise InvalidInput("a file needs one set of questions; give --questions or --preset")
    asker.load()
    added = _added_columns(asker.questions, asker.may_abstain)
    names = _distinct([*added, "answers"], columns)

    total, failed = min(total, arguments.limit or total), 0
    fingerprint = _fingerprint(asker, table.path, chosen)
    with (
        open_output(
            arguments.output, [*columns, *map(names.__getitem__, added)], fingerprint
        ) as output,
        Meter() as meter,
    ):
        if output.rows_done:
            meter.say(f"resuming after {output.rows_done} rows")
        for done, record in enumerate(islice(table, output.rows_done, total), output.rows_done + 1):
            result = _result(asker, record, chosen)
            if result["error"]:
                failed += 1
                meter.say(result["error"])
            if output.is_json:
                output.write_object(
                    record.values | {names[key]: value for key, value in result.items()}
                )
            else:
                cells = _cells(result)
                output.write_cells([*map(record.values.get, columns), *map(cells.get, added)])
            meter.show("rows", done, total)
        with_errors = f"; {failed} of them have an error in place of answers" if failed else ""
        meter.say(
            f"wrote {max(0, total - output.rows_done)} rows to {arguments.output}{with_errors}"
        )


def _survey(table: Table, chosen: Sequence[str]) -> tuple[list[str], int]:
    """The columns and the number of rows. This also meets any bad byte before a row is written."""
    columns, count = dict.fromkeys(table.header.names if table.header else ()), 0
    for record in table:
        count += 1
        columns |= dict.fromkeys(record.values)
        if len(columns) > _MOST_COLUMNS:
            raise InvalidInput(f"{table.path} has more than {_MOST_COLUMNS} columns")
    if not count:
        raise InvalidInput(
            f"{table.path} has no rows"
            + (f" under its header on line {table.header.line}" if table.header else "")
        )
    for column in chosen:
        if fold(column) not in map(fold, columns):
            raise InvalidInput(f"no line of {table.path} has the key {column!r}")
    return list(columns), count


def _result(asker: Asker, record: Record, chosen: Sequence[str]) -> JsonObject:
    problem, state = record.problem, record.state(chosen)
    if not problem and state is None:
        problem = f"its {chosen[0]} is empty" if len(chosen) == 1 else "it is empty"
    if not problem:
        try:
            response = _decide(asker, state)
            return {
                "answers": response["answers"],
                "state_truncated": response["state_truncated"],
                "error": None,
            }
        except (
            InvalidRequest,
            InvalidJson,
            RequestTooLarge,
            InferenceFailed,
            DecideTimeout,
        ) as error:
            # A fault in the questions would fail every row alike.
            if any(issue.loc[:1] != ("state",) for issue in error.issues):
                raise
            problem = str(error)
    return {"answers": None, "state_truncated": None, "error": f"line {record.line}: {problem}"}


def _decide(asker: Asker, state: object) -> JsonObject:
    try:
        return asker.decide(state)
    except InferenceFailed:
        # The next request gets a fresh runner, so only a row that kills two is blamed.
        return asker.decide(state)


def _added_columns(questions: JsonObject, may_abstain: bool) -> list[str]:
    names = []
    for key, question in questions.items():
        kind = question.get("type") if isinstance(question, dict) else None
        parts = ["probability", *["score"] * (kind == "score"), *["abstain"] * may_abstain]
        if may_abstain and kind != "noul":
            parts += ["runner_up", "runner_up_probability"]
        names += [key, *(f"{key}_{part}" for part in parts)]
    names += ["state_truncated", "error"]
    if len(set(names)) < len(names):
        raise InvalidInput("two columns of answers would have the same name; rename a question")
    return names


def _distinct(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """A name that the input has already, such as a column of labels, gets a prefix."""
    folded, chosen = set(map(fold, taken)), {}
    for name in names:
        chosen[name] = name
        while fold(chosen[name]) in folded:
            chosen[name] = f"ollaya_{chosen[name]}"
    return chosen


def _cells(result: JsonObject) -> JsonObject:
    cells = {key: result[key] for key in ("state_truncated", "error")}
    for key, answer in (result["answers"] or {}).items():
        if answer["type"] == "noul":
            shares = {False: round(1 - answer["noul"], 4), True: answer["noul"]}
        else:
            shares = answer["probabilities"]
        best = answer.get("choice", max(shares, key=shares.__getitem__))
        cells |= {key: best, f"{key}_probability": shares[best]}
        if answer["type"] == "score":
            cells[f"{key}_score"] = answer["score"]
        if "abstain" in answer:
            cells[f"{key}_abstain"] = answer["abstain"]
        if "abstain" in answer and answer["type"] != "noul":
            second = max((option for option in shares if option != best), key=shares.__getitem__)
            cells |= {f"{key}_runner_up": second, f"{key}_runner_up_probability": shares[second]}
    return cells


def _fingerprint(asker: Asker, path: Path, chosen: Sequence[str]) -> dict[str, str]:
    def digest(*parts: object) -> str:
        return hashlib.sha256(jsontext.compact(parts)).hexdigest()

    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    options = [asker.request[key] for key in ("overflow", "min_confidence") if key in asker.request]
    return {
        "input": digest(content, asker.request.get("images")),
        "column": digest("column", *(map(fold, chosen) if chosen else [None])),
        "model": digest([shown["digest"] for shown in asker.shown]),
        "questions": digest(asker.questions, *options),
    }
