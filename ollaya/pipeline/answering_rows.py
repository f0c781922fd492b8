"""The loop that answers a file's rows, for `run --input` and for the page."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future

from ollaya.core.results import Decision
from ollaya.pipeline.arrivals import Arrivals
from ollaya.pipeline.batches import MOST_ROWS, batches
from ollaya.tables.answer_sheet import AnswerSheet, InputRow
from ollaya.tables.writing import Output

# Returns each row's decision, or why it has none.
DecideRows = Callable[[Sequence[InputRow]], list[Decision | str]]


def answer_rows(
    rows: Iterable[InputRow],
    decide: DecideRows,
    sheet: AnswerSheet,
    output: Output,
    most_rows: int = MOST_ROWS,
) -> Iterator[str | None]:
    """Write each row with its answers, and then yield its error, or None if it has none."""
    is_waiting = rows.is_waiting if isinstance(rows, Arrivals) else lambda: True
    # A second batch waits its turn, so the model works while the first is written.
    sent = deque[tuple[list[InputRow], Future[list[Decision | str]]]]()

    def write_oldest() -> Iterator[str | None]:
        batch, future = sent.popleft()
        replies = iter(future.result())
        output.announce([row.record.mark for row in batch])
        for row in batch:
            result = row.placed(row.problem or next(replies))
            sheet.write(output, row.record, result)
            yield result if isinstance(result, str) else None

    for batch in batches(rows, lambda row: len(str(row.state)), most_rows, is_waiting):
        sent.append((batch, _in_background(decide, [row for row in batch if not row.problem])))
        # The first row is waited for, as its time decides how large the next batch may be.
        if len(sent) > 1 or len(batch) == 1:
            yield from write_oldest()
        while sent and not is_waiting():
            yield from write_oldest()
    while sent:
        yield from write_oldest()


def _in_background(decide: DecideRows, rows: Sequence[InputRow]) -> Future[list[Decision | str]]:
    """Start answering the rows in a daemon thread.

    An executor's thread would hold up an interrupted run until the model had answered.
    """
    future = Future[list[Decision | str]]()

    def work() -> None:
        try:
            future.set_result(decide(rows))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future
