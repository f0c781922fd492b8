"""Runs a causal graph that we built, computing each pass's prefix once.

Where a pass fits one chunk, its rows share the prefix's tokens within it, and other passes may join
them. Otherwise the prefix runs first, a piece at a time, and each chunk of rows goes on from its
saved state.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import CancelCheck
from ollaya.backends.onnx.built_graph import (
    CHUNK_PAIRS,
    GPU_CHUNK_TOKENS,
    LONG_ROW,
    grid_length,
    open_checkpoint,
)
from ollaya.backends.onnx.session import Feeds, Session, split_by_row
from ollaya.core.hardware import Device
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import Outputs, Pass, Prefix, Row, RowOutput
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.networks import KEYS
from ollaya.networks.checkpoint import Floats
from ollaya.util import limits

# Rows are counted with their prefix, and cost far less than that.
_CHUNK_TOKENS = 2048
# From this width on, a chunk has half as many, as its activations are that much larger.
_WIDE = 1024

# The graph's `past_` inputs, as `networks.past` describes them.
_State = dict[str, Floats]
_GROWING = f"past_{KEYS}"


class _Group(NamedTuple):
    """Rows that start with the same prefix."""

    prefix: Prefix
    rows: Sequence[Row]

    @property
    def longest(self) -> int:
        return len(self.prefix.ids) + max(len(row.ids) for row in self.rows)


class DecoderGraph:
    """The engine for a causal graph that Ollaya built."""

    def __init__(
        self,
        store: ModelStore,
        network: Network,
        session: Session,
        tokenizer: Tokenizer,
        device: Device,
    ) -> None:
        assert network.architecture
        self.tokenizer = tokenizer
        self._session = session
        self._checkpoint = open_checkpoint(store, network)
        self._family = network.architecture.backbone
        self._layout = network.layout
        on_cpu = _CHUNK_TOKENS if self._family.hidden_size < _WIDE else _CHUNK_TOKENS // 2
        self._most_tokens = GPU_CHUNK_TOKENS if device.is_gpu else on_cpu
        self._most_pairs = math.inf if device.is_gpu else CHUNK_PAIRS
        self._no_state = {
            name: np.zeros(session.shape_of(name), np.float32)
            for name in session.inputs
            if name.startswith("past_")
        }

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        by_row: dict[Row, RowOutput] = {}
        short = []
        for group in (_Group(each.prefix, list(each.rows)) for each in passes):
            if self._fits(len(group.rows), group.longest):
                short.append(group)
            else:
                by_row |= self._after_prefix(group, check)
        for chunk in self._chunks(short, 0):
            check()
            by_row |= self._run_chunk(chunk, self._no_state)
        return Outputs(by_row)

    def close(self) -> None:
        self._checkpoint.close()

    def _after_prefix(self, group: _Group, check: CancelCheck) -> dict[Row, RowOutput]:
        state = self._extended(self._no_state, group.prefix, check)
        after = Prefix(image_cells=group.prefix.image_cells)
        by_row: dict[Row, RowOutput] = {}
        short = []
        for row in group.rows:
            if len(row.ids) <= limits.PREFIX_PIECE_TOKENS:
                short.append(_Group(after, [row]))
            else:
                own = self._extended(state, after._replace(ids=row.ids[:-1]), check)
                (by_row[row],) = self._run_chunk([_Group(after, [Row(row.ids[-1:])])], own).values()
        for chunk in self._chunks(short, len(group.prefix.ids)):
            check()
            by_row |= self._run_chunk(chunk, state)
        return by_row

    def _extended(self, state: _State, prefix: Prefix, check: CancelCheck) -> _State:
        """Return the state after the prefix's tokens have followed it."""
        names = [name.replace("past_", "next_") for name in state]
        pieces = math.ceil(len(prefix.ids) / limits.PREFIX_PIECE_TOKENS)
        for index in range(pieces):
            check()
            first, stop = (len(prefix.ids) * each // pieces for each in (index, index + 1))
            piece = _Group(prefix._replace(ids=prefix.ids[first:stop]), [Row([])])
            feeds = self._pack([piece], state, saved_tokens=stop - first)
            after = dict(zip(state, self._session.run(names, feeds, then_shrink=True), strict=True))
            state = after | {_GROWING: np.concatenate([state[_GROWING], after[_GROWING]], axis=2)}
        return state

    def _chunks(self, groups: Sequence[_Group], past_tokens: int) -> Iterator[list[_Group]]:
        """Yield groups of like length, as many at a time as fit. A group is never split."""
        chunk: list[_Group] = []
        rows = 0
        for group in sorted(groups, key=lambda each: each.longest, reverse=True):
            if chunk and not self._fits(rows + len(group.rows), chunk[0].longest, past_tokens):
                yield chunk
                chunk = []
                rows = 0
            chunk.append(group)
            rows += len(group.rows)
        if chunk:
            yield chunk

    def _fits(self, rows: int, length: int, past_tokens: int = 0) -> bool:
        pairs = rows * length * (past_tokens + length)
        return rows * length <= self._most_tokens and pairs <= self._most_pairs

    def _run_chunk(self, chunk: Sequence[_Group], state: _State) -> dict[Row, RowOutput]:
        is_long = chunk[0].longest + _tokens_in(state) > LONG_ROW
        feeds = self._pack(chunk, state)
        results = self._session.run(self._layout.outputs, feeds, then_shrink=is_long)
        return split_by_row([row for group in chunk for row in group.rows], results)

    def _pack(self, chunk: Sequence[_Group], state: _State, saved_tokens: int = 0) -> Feeds:
        """Return the inputs that `networks.packing` declares. A prefix's tokens are there once."""
        past = _tokens_in(state)
        longest = past + max(group.longest for group in chunk)
        # Padding would get into a recurrent state that is saved.
        length = saved_tokens or grid_length(longest, self._layout.context_length) - past
        slots = np.zeros((sum(len(group.rows) for group in chunk), length), np.int64)
        lengths: list[int] = []
        positions: list[int] = []
        row_of_token: list[int] = []
        placed = []

        def add_tokens(first_position: int, count: int) -> range:
            positions.extend(range(first_position, first_position + count))
            row_of_token.extend([len(lengths)] * count)
            return range(len(positions) - count, len(positions))

        for prefix, rows in chunk:
            shared = add_tokens(0, len(prefix.ids))
            for row in rows:
                tokens = [*shared, *add_tokens(len(shared), len(row.ids))]
                slots[len(lengths), : len(tokens)] = tokens
                lengths.append(len(tokens))
            placed.append(
                coordinates(past + np.array(positions[shared.start :]), prefix.image_cells)
            )
        embeddings, embedding_of_token = self._look_up(chunk)
        ends = np.array(lengths)
        return {
            "embeddings": embeddings,
            "embedding_of_token": embedding_of_token,
            "slots": slots,
            "last": slots[np.arange(len(ends)), ends - 1],
            "mask": (np.arange(length) < ends[:, None]).astype(np.float32),
            "positions": np.array(positions),
            "row_of_token": np.array(row_of_token),
            "coordinates": np.concatenate(placed, dtype=np.float32),
            "saved_tokens": np.array([saved_tokens]),
            **state,
        }

    def _look_up(self, chunk: Sequence[_Group]) -> tuple[Floats, NDArray[np.intp]]:
        """Return the distinct embeddings, and which of them each token has."""
        by_group = [[*prefix.ids, *(i for row in rows for i in row.ids)] for prefix, rows in chunk]
        tokens = np.concatenate(by_group)
        ids, which = np.unique(np.maximum(tokens, 0), return_inverse=True)
        tables = [self._checkpoint.rows(self._family.embedding, ids.tolist())]
        start = 0
        for group, own_ids in zip(chunk, by_group, strict=True):
            if group.prefix.vectors:
                given = start + np.flatnonzero(np.array(own_ids) < 0)
                which[given] = sum(map(len, tables)) + ~tokens[given]
                width = tables[0].shape[1]
                tables.append(np.array(group.prefix.vectors, np.float32).reshape(-1, width))
            start += len(own_ids)
        return np.concatenate(tables), which


def _tokens_in(state: _State) -> int:
    return int(state[_GROWING].shape[2])


def coordinates(indexes: NDArray[np.int64], cells: tuple[int, int] | None) -> NDArray[np.int64]:
    """Return [tokens, 3]: the time, line and column of the tokens at those indexes of a row.

    An image of that many `cells` follows the row's first token.
    """
    found = indexes[:, None].repeat(3, axis=1)
    if cells:
        count = math.prod(cells)
        found[indexes > count] += max(cells) - count
        is_image = (indexes > 0) & (indexes <= count)
        lines, columns = np.divmod(indexes[is_image] - 1, cells[1])
        found[is_image] = 1 + np.stack([np.zeros_like(lines), lines, columns], axis=1)
    return found
