"""Runs a vision transformer that we built, on one image at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.engine import CancelCheck
from ollaya.backends.images import pixels
from ollaya.backends.onnx import patches
from ollaya.backends.onnx.session import Feeds, Session, split_by_row
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.layouts.encoders.patch_grid import PatchGrid
from ollaya.layouts.passes import ImageRow, Outputs, Pass, Row, RowOutput
from ollaya.util.imagefiles import ImageFile, open_images


class ImageGraph:
    """The engine for a vision transformer that Ollaya built."""

    tokenizer = None

    def __init__(self, layout: ImageEncoder | PatchGrid, session: Session) -> None:
        self._layout = layout
        self._session = session
        self._is_large = isinstance(layout, PatchGrid)

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        files = open_images(passes[0].prefix.images)
        by_row: dict[Row, RowOutput] = {}
        # Each window of a long state has a row of its own for the same image.
        by_index: dict[int, RowOutput] = {}
        for row in (row for each in passes for row in each.rows):
            assert isinstance(row, ImageRow)
            if row.image_index not in by_index:
                check()
                feeds = self._inputs(files[row.image_index])
                results = self._session.run(self._layout.outputs, feeds, then_shrink=self._is_large)
                by_index[row.image_index] = split_by_row([row], results)[row]
            by_row[row] = by_index[row.image_index]
        return Outputs(by_row)

    def close(self) -> None:
        """Do nothing, as the session holds only memory."""

    def _inputs(self, image: ImageFile) -> Feeds:
        if isinstance(self._layout, PatchGrid):
            return patches.inputs_for(image, self._layout.image)
        return {"patches": _square_patches(image, self._layout)}


def _square_patches(image: ImageFile, view: ImageEncoder) -> NDArray[np.float32]:
    """Return [patches, values], each by colour, line and column, as a convolution has it."""
    step = view.patch_size
    side = view.size // step
    square = pixels(image, (view.size, view.size), view.resample)
    tiles = square.reshape(side, step, side, step, 3).transpose(0, 2, 4, 1, 3)
    values = tiles.reshape(side * side, 3, -1).astype(np.float32)
    values -= 255 * np.array(view.mean, np.float32)[:, None]
    values /= 255 * np.array(view.std, np.float32)[:, None]
    return values.reshape(side * side, -1)
