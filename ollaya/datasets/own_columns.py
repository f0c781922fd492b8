"""The columns that Ollaya itself writes into a table, which are never a row's text or label."""

from collections.abc import Iterable

from ollaya.tables.records import Record

# Says how `label` came to a row.
PICK = "ollaya_pick"
CHOSEN = "chosen"
RANDOM = "random"
SKIPPED = "skipped"


def guess_column(question_id: str) -> str:
    return f"ollaya_guess_{question_id}"


def of_labelling(question_ids: Iterable[str]) -> list[str]:
    return [*map(guess_column, question_ids), PICK]


def pick_of(record: Record) -> str:
    return str(record.get(PICK) or "").strip().casefold()


def holds_answers(record: Record, column: str) -> bool:
    """Whether `run --input` wrote that column."""
    if not record.is_cells:
        return record.has("state_truncated") and column.partition(".")[0].endswith("answers")
    return record.has(f"{column}_probability")
