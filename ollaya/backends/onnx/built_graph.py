"""Runs a graph that we built: rows packed into one matrix, their embeddings looked up here."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import CancelCheck, WholeRows, chunks
from ollaya.backends.onnx.pool import GraphPool
from ollaya.backends.onnx.session import Feeds, Session, padded, split_by_row
from ollaya.core.hardware import Device, Precision
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import MarkedRow, Outputs, Pass, Row, RowOutput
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
GPU_CHUNK_TOKENS = 8192
CHUNK_PAIRS = 512**2
# A row longer than this needs attention buffers that are worth giving back.
LONG_ROW = 256


def open_checkpoint(store: ModelStore, network: Network) -> Checkpoint:
    assert network.architecture
    files = [store.blob_path(layer) for layer in network.weights]
    return Checkpoint(files, index_tensors(files, network.architecture.tensors))


def grid_length(longest_row: int, context_length: int) -> int:
    """Return the padded length of a chunk's rows, which is a multiple of four.

    Otherwise ARM's softmax sums the last few scores in another order. int8 would magnify that
    rounding into an answer that depends on the other rows' lengths.
    """
    return max(longest_row, min(4 * math.ceil(longest_row / 4), context_length))


class BuiltGraph:
    """The engine for an encoder's graph that Ollaya built."""

    def __init__(
        self,
        store: ModelStore,
        network: Network,
        pool: GraphPool,
        tokenizer: Tokenizer,
        device: Device,
        precision: Precision,
    ) -> None:
        assert network.architecture
        self.tokenizer = tokenizer
        self._pool = pool
        self._checkpoint = open_checkpoint(store, network)
        self._embedding = network.architecture.backbone.embedding
        self._outputs = network.layout.outputs
        self._context_length = network.layout.context_length
        widens = precision is Precision.FP32 and self._checkpoint.is_narrow(self._embedding)
        self._chunk_pairs = math.inf if device.is_gpu else CHUNK_PAIRS
        if device.is_gpu:
            self._chunk_tokens = GPU_CHUNK_TOKENS
        elif widens:
            self._chunk_tokens = _WIDENING_CHUNK_TOKENS
        elif pool.is_small:
            self._chunk_tokens = _SMALL_GRAPH_CHUNK_TOKENS
        else:
            self._chunk_tokens = CHUNK_TOKENS

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        whole = WholeRows(passes)
        if passes[0].is_lookup:
            return whole.outputs(self._token_means(whole.rows))
        cut = list(chunks(whole.rows, self._chunk_tokens, most_pairs=self._chunk_pairs))
        has_long_row = any(len(row.ids) > LONG_ROW for row in whole.rows)

        def work(session: Session, chunk: list[Row]) -> dict[Row, RowOutput]:
            shrinks = has_long_row and chunk[-1] is cut[-1][-1]
            results = session.run(self._outputs, self._pack(chunk), then_shrink=shrinks)
            return split_by_row(chunk, results)

        parts = self._pool.run(cut, work, check)
        return whole.outputs({row: output for part in parts for row, output in part.items()})

    def close(self) -> None:
        self._checkpoint.close()

    def _token_means(self, rows: Sequence[Row]) -> dict[Row, RowOutput]:
        found: dict[Row, RowOutput] = {}
        for chunk in chunks(rows, CHUNK_TOKENS):
            embeddings, embedding_of_token = self._look_up(chunk)
            tokens = embeddings[embedding_of_token]
            means = []
            start = 0
            for row in chunk:
                means.append(tokens[start : (start := start + len(row.ids))].sum(0) / len(row.ids))
            found |= split_by_row(chunk, [np.array(means)])
        return found

    def _look_up(self, rows: Sequence[Row]) -> tuple[Floats, NDArray[np.int64]]:
        """Return the vector of each distinct id, and the index of each token's among those."""
        indexes: dict[int, int] = {}
        of_token = [indexes.setdefault(each, len(indexes)) for row in rows for each in row.ids]
        return self._checkpoint.rows(self._embedding, list(indexes)), np.array(of_token, np.int64)

    def _pack(self, rows: Sequence[Row]) -> Feeds:
        """Return the inputs that `networks.packing` declares."""
        lengths = np.array([len(row.ids) for row in rows])
        starts = (np.cumsum(lengths) - lengths)[:, None]
        offsets = np.arange(grid_length(lengths.max(), self._context_length))
        mask = offsets < lengths[:, None]
        row_of_token, positions = np.nonzero(mask)
        embeddings, embedding_of_token = self._look_up(rows)
        feeds = {
            "embeddings": embeddings,
            "embedding_of_token": embedding_of_token,
            "slots": starts + offsets * mask,
            "last": np.cumsum(lengths) - 1,
            "mask": mask.astype(np.float32),
            "positions": positions,
            "row_of_token": row_of_token,
        }
        if "token_types" in self._pool.inputs:
            feeds["token_types"] = np.array([kind for row in rows for kind in row.token_types])
        if marked := [row for row in rows if isinstance(row, MarkedRow)]:
            markers = padded([row.markers for row in marked], max(len(r.markers) for r in marked))
            feeds["markers"] = starts + markers
            # Position 0 is the row's first token and never a marker.
            feeds["marker_mask"] = (markers > 0).astype(np.float32)
            feeds["kinds"] = np.array([row.kind for row in marked])
        return feeds
