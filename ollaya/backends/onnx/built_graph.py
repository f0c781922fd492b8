"""Runs a graph that we built: rows packed into one matrix, their embeddings looked up here."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import Check, chunks
from ollaya.backends.onnx.pool import Team
from ollaya.backends.onnx.session import Feeds, Session, padded, split_by_row
from ollaya.core.hardware import Device, Precision
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import Images, MarkedRow, Outputs, Row, RowOutput, SeeingRow
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.networks.checkpoint import Checkpoint, Floats
from ollaya.networks.tensors import index_tensors

# Products are at full speed from here, and the activations still fit the cache.
CHUNK_TOKENS = 512
# A small graph's weights are quick to read again, so more is won by keeping its activations near.
_SMALL_GRAPH_CHUNK_TOKENS = 256
# 16-bit weights are widened once for every chunk, so those graphs take fewer, larger ones.
_WIDENING_CHUNK_TOKENS = 1280
# Rows that share their start are counted whole, and cost far less.
_SHARING_CHUNK_TOKENS = 2048
_GPU_CHUNK_TOKENS = 8192
_CHUNK_PAIRS = 512**2
# A row longer than this needs attention buffers that are worth giving back.
_LONG_ROW = 256


def open_checkpoint(store: ModelStore, network: Network) -> Checkpoint:
    assert network.architecture
    files = [store.blob_path(layer) for layer in network.weights]
    return Checkpoint(files, index_tensors(files, network.architecture.tensors))


def grid_length(longest_row: int, context_length: int) -> int:
    """A multiple of four, as ARM's softmax sums the last few scores in another order otherwise.

    int8 would magnify that rounding into an answer that depends on the other rows' lengths.
    """
    return min(longest_row + -longest_row % 4, context_length)


class BuiltGraph:
    def __init__(
        self,
        store: ModelStore,
        network: Network,
        team: Team,
        tokenizer: Tokenizer,
        device: Device,
        precision: Precision,
    ) -> None:
        assert network.architecture
        self.tokenizer, self._team = tokenizer, team
        self._checkpoint = open_checkpoint(store, network)
        self._embedding = network.architecture.backbone.embedding
        self._outputs, self._context_length = network.layout.outputs, network.layout.context_length
        widens = precision is Precision.FP32 and self._checkpoint.is_narrow(self._embedding)
        self._is_causal = network.architecture.backbone.is_causal
        self._chunk_pairs = math.inf if device.is_gpu else _CHUNK_PAIRS
        if device.is_gpu:
            self._chunk_tokens = _GPU_CHUNK_TOKENS
        elif self._is_causal:
            self._chunk_tokens = _SHARING_CHUNK_TOKENS
        elif widens:
            self._chunk_tokens = _WIDENING_CHUNK_TOKENS
        elif team.is_small:
            self._chunk_tokens = _SMALL_GRAPH_CHUNK_TOKENS
        else:
            self._chunk_tokens = CHUNK_TOKENS

    def run(self, rows: Sequence[Row], images: Images, check: Check) -> Outputs:
        cut = list(chunks(rows, self._chunk_tokens, most_pairs=self._chunk_pairs))
        has_long_row = any(len(row.ids) > _LONG_ROW for row in rows)

        def work(session: Session, chunk: list[Row]) -> dict[Row, RowOutput]:
            shrinks = has_long_row and chunk[-1] is cut[-1][-1]
            results = session.run(self._outputs, self._pack(chunk), then_shrink=shrinks)
            return split_by_row(chunk, results)

        return Outputs({r: o for part in self._team.run(cut, work, check) for r, o in part.items()})

    def close(self) -> None:
        self._checkpoint.close()

    def _pack(self, rows: Sequence[Row]) -> Feeds:
        """The inputs that `networks.packing` declares."""
        lengths = np.array([len(row.ids) for row in rows])
        starts = (np.cumsum(lengths) - lengths)[:, None]
        places = np.arange(grid_length(lengths.max(), self._context_length))
        mask = places < lengths[:, None]
        row_of_token, positions = np.nonzero(mask)
        embeddings, embedding_of_token = self._look_up(rows)
        slots = starts + places * mask
        if self._is_causal:
            # Rows start with the same images and state, and only the first row keeps those tokens.
            grid = np.where(mask, embedding_of_token[slots], -1)
            is_shared = np.cumprod(mask & (grid == grid[0]), axis=1).astype(bool)
            is_shared[0] = False
            kept = ~is_shared[mask]
            slots = (np.cumsum(kept) - 1)[np.where(is_shared, slots[0], slots)]
            embedding_of_token, positions = embedding_of_token[kept], positions[kept]
            row_of_token = row_of_token[kept]
        feeds = {
            "embeddings": embeddings,
            "embedding_of_token": embedding_of_token,
            "slots": slots,
            "last": slots[np.arange(len(rows)), lengths - 1],
            "mask": mask.astype(np.float32),
            "positions": positions,
            "row_of_token": row_of_token,
        }
        if "token_types" in self._team.inputs:
            feeds["token_types"] = np.array([kind for row in rows for kind in row.token_types])
        if marked := [row for row in rows if isinstance(row, MarkedRow)]:
            markers = padded([row.markers for row in marked], max(len(r.markers) for r in marked))
            feeds["markers"] = starts + markers
            # Position 0 is the row's first token and never a marker.
            feeds["marker_mask"] = (markers > 0).astype(np.float32)
            feeds["kinds"] = np.array([row.kind for row in marked])
        return feeds

    def _look_up(self, rows: Sequence[Row]) -> tuple[Floats, NDArray[np.intp]]:
        """The distinct embeddings, and which of them each token has."""
        tokens = np.array([i for row in rows for i in row.ids])
        ids, which = np.unique(np.maximum(tokens, 0), return_inverse=True)
        tables = [self._checkpoint.rows(self._embedding, ids.tolist())]
        offsets: dict[int, int] = {}
        end = 0
        for row in rows:
            start, end = end, end + len(row.ids)
            if isinstance(row, SeeingRow) and row.vectors:
                if id(row.vectors) not in offsets:
                    offsets[id(row.vectors)] = sum(map(len, tables))
                    tables.append(np.array(row.vectors, np.float32).reshape(-1, tables[0].shape[1]))
                own = tokens[start:end]
                which[start:end][own < 0] = offsets[id(row.vectors)] + ~own[own < 0]
        return np.concatenate(tables) if offsets else tables[0], which
