"""Runs decider's pair of graphs: the vision tower once, then the decoder on each batch of rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import CancelCheck, WholeRows, chunks
from ollaya.backends.onnx import patches
from ollaya.backends.onnx.decoder_graph import coordinates
from ollaya.backends.onnx.published_graph import BATCH_TOKENS, padded_length
from ollaya.backends.onnx.session import Feeds, Session, padded, split_by_row
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.decoders.decider_vision import DeciderVision
from ollaya.layouts.passes import Outputs, Pass, Row, RowOutput
from ollaya.util.imagefiles import open_images


class VisionGraphs:
    """The engine for decider's published vision tower and decoder."""

    def __init__(
        self, layout: DeciderVision, decoder: Session, tower: Session, tokenizer: Tokenizer
    ) -> None:
        self.tokenizer = tokenizer
        self._layout = layout
        self._decoder = decoder
        self._tower = tower

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        whole = WholeRows(passes)
        embeddings = np.zeros((1, self._decoder.shape_of("image_embeds")[-1]), np.float32)
        cells = None
        lead = []
        if images := passes[0].prefix.images:
            embeddings, cells = self._see(images)
            tokens = self._layout.tokens
            lead = [tokens.vision_start, *[tokens.image] * len(embeddings), tokens.vision_end]
        by_row: dict[Row, RowOutput] = {}
        for batch in chunks(whole.rows, BATCH_TOKENS, len(lead) + self._layout.chunk):
            check()
            feeds = self._decoder_inputs(batch, lead, embeddings, cells)
            by_row |= split_by_row(batch, self._decoder.run(self._layout.outputs, feeds))
        return whole.outputs(by_row, len(lead))

    def close(self) -> None:
        """Do nothing, as the sessions hold only memory."""

    def _see(self, encoded: Sequence[str]) -> tuple[NDArray[np.float32], tuple[int, int]]:
        (image,) = open_images(encoded)
        settings = self._layout.image
        inputs = patches.inputs_for(image, settings)
        (embeddings,) = self._tower.run(["image_embeds"], inputs, then_shrink=True)
        return embeddings, settings.cells(image)

    def _decoder_inputs(
        self,
        rows: Sequence[Row],
        lead: list[int],
        embeddings: NDArray[np.float32],
        cells: tuple[int, int] | None,
    ) -> Feeds:
        lines = [lead + row.ids for row in rows]
        padding = self._layout.padding
        # The spare place takes the blank embedding of a request without an image.
        length = padded_length(max(map(len, lines)) + 1, padding)
        position_ids = np.zeros((3, len(rows), length), np.int64)
        for index, line in enumerate(lines):
            position_ids[:, index, : len(line)] = coordinates(np.arange(len(line)), cells).T
        offsets = np.arange(len(rows))[:, None] * length + 1 + np.arange(len(embeddings))
        return {
            "input_ids": padded(lines, length, padding.token),
            "position_ids": position_ids,
            "image_embeds": np.tile(embeddings, (len(rows), 1)) if cells else embeddings,
            "image_pos": offsets.reshape(-1) if cells else np.array([length - 1]),
            "slot_pos": np.array([len(line) - 1 for line in lines]),
        }
