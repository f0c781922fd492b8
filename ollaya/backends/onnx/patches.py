"""An image as the patches of Qwen's vision tower, value for value as its authors make them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ollaya.backends.images import Pixels, pixels
from ollaya.backends.onnx.session import Feeds
from ollaya.layouts.encoders.patch_grid import ImageSettings
from ollaya.util.imagefiles import ImageFile


def inputs_for(image: ImageFile, settings: ImageSettings) -> Feeds:
    height, width = settings.target_size(*image.upright_size[::-1])
    return tower_inputs(pixels(image, (width, height)), settings)


def tower_inputs(picture: Pixels, settings: ImageSettings) -> Feeds:
    """Return the vision tower's inputs.

    `picture` has the target size already. Patches are ordered by the blocks that get merged.
    """
    size = settings.patch_size
    merge = settings.merge_size
    side = settings.position_table_side
    tall = len(picture) // size
    wide = picture.shape[1] // size
    values: NDArray[Any] = (picture * np.float64(settings.rescale_factor)).astype(np.float32)
    values = (values - np.array(settings.image_mean, np.float32)) / np.array(
        settings.image_std, np.float32
    )
    blocks = values.reshape(tall // merge, merge, size, wide // merge, merge, size, 3)
    patches = blocks.transpose(0, 3, 1, 4, 6, 2, 5).reshape(tall * wide, 3, 1, size * size)

    grid = np.indices((tall, wide)).reshape(2, tall // merge, merge, wide // merge, merge)
    rows, columns = grid.transpose(0, 1, 3, 2, 4).reshape(2, -1)
    (row_taps, row_weights) = _taps(rows, tall, side)
    (column_taps, column_weights) = _taps(columns, wide, side)
    return {
        "patches": patches.repeat(settings.temporal_patch_size, axis=2).reshape(tall * wide, -1),
        "pos_idx": (side * row_taps[:, :, None] + column_taps[:, None, :]).reshape(-1, 4),
        "pos_w": (row_weights[:, :, None] * column_weights[:, None, :]).reshape(-1, 4),
        "rot_ids": np.stack([rows, columns], axis=1),
    }


def _taps(
    indexes: NDArray[np.int64], count: int, side: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return each patch's two neighbours in the learned position table, and their weights."""
    exact = (indexes * (side - 1)).astype(np.float32) / np.float32(max(count - 1, 1))
    below = np.floor(exact)
    taps = np.stack([below, np.minimum(below + 1, side - 1)], axis=1).astype(np.int64)
    return taps, 1 - np.abs(np.stack([exact - below, exact - below - 1], axis=1))
