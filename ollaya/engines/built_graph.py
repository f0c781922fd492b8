"""Runs a graph that we built: rows packed into one matrix, their embeddings looked up here."""

import math
from collections.abc import Sequence

import numpy as np

from ollaya.engines.engine import Check, chunks
from ollaya.engines.session import Feeds, Session, padded, split_by_row
from ollaya.hardware import Device, Precision
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import Images, MarkedRow, Outputs, Row, RowOutput
from ollaya.networks.checkpoint import Checkpoint
from ollaya.networks.tensors import index_tensors
from ollaya.store.network import Network
from ollaya.store.store import Store

# Products are at full speed from here, and the activations still fit the cache.
CHUNK_TOKENS = 512
# 16-bit weights are widened once for every chunk, so those graphs take fewer, larger ones.
_WIDENING_CHUNK_TOKENS = 1280
_GPU_CHUNK_TOKENS = 8192
_CHUNK_PAIRS = 512**2
# A row longer than this needs attention buffers that are worth giving back.
_LONG_ROW = 256


def open_checkpoint(store: Store, network: Network) -> Checkpoint:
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
        store: Store,
        network: Network,
        session: Session,
        tokenizer: Tokenizer,
        device: Device,
        precision: Precision,
    ) -> None:
        assert network.architecture
        self.tokenizer, self._session = tokenizer, session
        self._checkpoint = open_checkpoint(store, network)
        self._embedding = network.architecture.backbone.embedding
        self._outputs, self._context_length = network.layout.outputs, network.layout.context_length
        widens = precision is Precision.FP32 and self._checkpoint.is_narrow(self._embedding)
        self._chunk_tokens = _WIDENING_CHUNK_TOKENS if widens else CHUNK_TOKENS
        self._chunk_pairs: float = _CHUNK_PAIRS
        if device.is_gpu:
            self._chunk_tokens, self._chunk_pairs = _GPU_CHUNK_TOKENS, math.inf

    def run(self, rows: Sequence[Row], images: Images, check: Check) -> Outputs:
        by_row: dict[Row, RowOutput] = {}
        has_long_row = any(len(row.ids) > _LONG_ROW for row in rows)
        for chunk in chunks(rows, self._chunk_tokens, most_pairs=self._chunk_pairs):
            check()
            is_last = len(by_row) + len(chunk) == len(rows)
            results = self._session.run(
                self._outputs, self._pack(chunk), then_shrink=is_last and has_long_row
            )
            by_row |= split_by_row(chunk, results)
        return Outputs(by_row)

    def close(self) -> None:
        self._checkpoint.close()

    def _pack(self, rows: Sequence[Row]) -> Feeds:
        """The inputs that `networks.packing` declares."""
        lengths = np.array([len(row.ids) for row in rows])
        starts = (np.cumsum(lengths) - lengths)[:, None]
        places = np.arange(grid_length(lengths.max(), self._context_length))
        mask = places < lengths[:, None]
        row_of_token, positions = np.nonzero(mask)
        ids, embedding_of_token = np.unique(
            [i for row in rows for i in row.ids], return_inverse=True
        )
        feeds = {
            "embeddings": self._checkpoint.rows(self._embedding, ids.tolist()),
            "embedding_of_token": embedding_of_token,
            "slots": starts + places * mask,
            "mask": mask.astype(np.float32),
            "positions": positions,
            "row_of_token": row_of_token,
        }
        if "token_types" in self._session.inputs:
            feeds["token_types"] = np.array([kind for row in rows for kind in row.token_types])
        if marked := [row for row in rows if isinstance(row, MarkedRow)]:
            markers = padded([row.markers for row in marked], max(len(r.markers) for r in marked))
            feeds["markers"] = starts + markers
            # Position 0 is the row's first token and never a marker.
            feeds["marker_mask"] = (markers > 0).astype(np.float32)
            feeds["kinds"] = np.array([row.kind for row in marked])
        return feeds
