"""Runs a graph that came with its model, on padded batches."""

import math
from collections.abc import Sequence

import numpy as np

from ollaya.backends.engine import CancelCheck, WholeRows, chunks
from ollaya.backends.onnx.session import Feeds, Session, padded, split_by_row
from ollaya.layouts.base import Layout, Padding, Tokenizer
from ollaya.layouts.passes import MarkedRow, Outputs, Pass, Row, RowOutput

BATCH_TOKENS = 8192
# Laya's graphs were exported for at most 512 rows.
_MIN_ROW_TOKENS = 16


def padded_length(longest: int, padding: Padding) -> int:
    return math.ceil(max(longest, padding.min_length) / padding.multiple) * padding.multiple


class PublishedGraph:
    """The engine for a graph that came with its model."""

    def __init__(self, layout: Layout, session: Session, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._layout = layout
        self._session = session

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        whole = WholeRows(passes)
        by_row: dict[Row, RowOutput] = {}
        batches = list(
            chunks(whole.rows, BATCH_TOKENS, max(_MIN_ROW_TOKENS, self._layout.padding.multiple))
        )
        for batch in batches:
            check()
            shrink = len(batches) > 1 and batch is batches[-1]
            by_row |= split_by_row(
                batch, self._session.run(self._layout.outputs, self._pad(batch), then_shrink=shrink)
            )
        return whole.outputs(by_row)

    def close(self) -> None:
        """Do nothing, as the session holds only memory."""

    def _pad(self, rows: Sequence[Row]) -> Feeds:
        padding = self._layout.padding
        lengths = np.array([len(row.ids) for row in rows])
        length = padded_length(int(lengths.max()), padding)
        feeds = {
            "input_ids": padded([row.ids for row in rows], length, padding.token),
            "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
            "slot_pos": lengths - 1,
            "lengths": lengths,
            "markers": lengths[:, None] - 1,
        }
        if "token_type_ids" in self._session.inputs:
            feeds["token_type_ids"] = padded([row.token_types for row in rows], length)
        if marked := [row for row in rows if isinstance(row, MarkedRow)]:
            count = max(padding.min_markers, *(len(row.markers) for row in marked))
            feeds["marker_pos"] = padded([row.markers for row in marked], count)
            feeds["marker_mask"] = feeds["marker_pos"] > 0
            feeds["qtype"] = np.array([row.kind for row in marked])
        return feeds
