"""A vision tower that reads an image at its own shape, as Qwen's does."""

import math

from attrs import frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.passes import Steps
from ollaya.util.imagefiles import ImageFile, refuse_image

MAX_PATCHES = 4096
_MAX_ASPECT = 200


@frozen
class ImageSettings:
    """How the authors' processor resizes and scales an image."""

    patch_size: int
    merge_size: int
    temporal_patch_size: int
    min_pixels: int
    max_pixels: int
    rescale_factor: float
    image_mean: list[float]
    image_std: list[float]
    position_table_side: int

    def cells(self, image: ImageFile) -> tuple[int, int]:
        """Return the lines and columns of the tokens that the image becomes."""
        height, width = self.target_size(*image.upright_size[::-1])
        side = self.patch_size * self.merge_size
        return height // side, width // side

    def target_size(self, height: int, width: int) -> tuple[int, int]:
        if max(height, width) > _MAX_ASPECT * min(height, width):
            raise refuse_image(
                0, f"is more than {_MAX_ASPECT} times as long as it is wide; crop it"
            )
        step = self.patch_size * self.merge_size
        sides = (height, width)
        tall, wide = (step * round(side / step) for side in sides)
        if tall * wide > self.max_pixels:
            shrink = math.sqrt(height * width / self.max_pixels)
            tall, wide = (max(step, step * math.floor(side / shrink / step)) for side in sides)
        elif tall * wide < self.min_pixels:
            grow = math.sqrt(self.min_pixels / (height * width))
            tall, wide = (step * math.ceil(side * grow / step) for side in sides)
        if (count := tall * wide // self.patch_size**2) > MAX_PATCHES:
            side = self.patch_size * math.isqrt(MAX_PATCHES)
            raise refuse_image(
                0,
                f"makes {count:,} patches and the limit is {MAX_PATCHES:,}; "
                f"shrink it to fit {side} by {side}",
            )
        return tall, wide


@frozen
class PatchGrid(Layout):
    """The tower, which is only ever a part of another layout."""

    outputs = ("embedding",)
    reads_text = False
    max_images = 1

    image: ImageSettings

    @property
    def context_length(self) -> int:
        return MAX_PATCHES

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        raise NotImplementedError
