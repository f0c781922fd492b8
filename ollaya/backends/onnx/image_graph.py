"""Runs a vision transformer that we built, on one image at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import CancelCheck
from ollaya.backends.images import pixels
from ollaya.backends.onnx.session import Session, split_by_row
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.layouts.passes import ImageRow, Outputs, Pass, Row, RowOutput
from ollaya.util.imagefiles import ImageFile, open_images


class ImageGraph:
    """The engine for a vision transformer that Ollaya built."""

    tokenizer = None

    def __init__(self, layout: ImageEncoder, session: Session) -> None:
        self._layout, self._session = layout, session

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        files = open_images(passes[0].prefix.images)
        by_row: dict[Row, RowOutput] = {}
        # Each window of a long state has a row of its own for the same image.
        by_index: dict[int, RowOutput] = {}
        for row in (row for each in passes for row in each.rows):
            assert isinstance(row, ImageRow)
            if row.image_index not in by_index:
                check()
                feeds = {"patches": self._patches(files[row.image_index])}
                results = self._session.run(self._layout.outputs, feeds)
                by_index[row.image_index] = split_by_row([row], results)[row]
            by_row[row] = by_index[row.image_index]
        return Outputs(by_row)

    def close(self) -> None:
        """Do nothing, as the session holds only memory."""

    def _patches(self, image: ImageFile) -> NDArray[np.float32]:
        """Return [patches, values], each by colour, line and column, as a convolution has it."""
        view, step = self._layout, self._layout.patch_size
        side = view.size // step
        square = pixels(image, (view.size, view.size), view.resample)
        tiles = square.reshape(side, step, side, step, 3).transpose(0, 2, 4, 1, 3)
        values = tiles.reshape(side * side, 3, -1).astype(np.float32)
        values -= 255 * np.array(view.mean, np.float32)[:, None]
        values /= 255 * np.array(view.std, np.float32)[:, None]
        return values.reshape(side * side, -1)
