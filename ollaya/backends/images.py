"""An image file as upright 8-bit RGB."""

import io
import zlib

import numpy as np
import png
from numpy.typing import NDArray
from PIL import Image

from ollaya.backends.engine import CancelCheck
from ollaya.util import limits
from ollaya.util.imagefiles import ImageFile, decoding, refuse_image

Pixels = NDArray[np.uint8]

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def pixels(
    image: ImageFile,
    size: tuple[int, int] | None = None,
    resample: str = "bicubic",
    check: CancelCheck = lambda: None,
) -> Pixels:
    """Return the image as [height, width, 3], stretched to `size`, which is a width and a height.

    Alpha is dropped, not blended, and 16 bits keep their high byte.
    """
    with decoding(image.format, image.position):
        picture: Image.Image
        if image.format == "PNG":
            picture = Image.fromarray(_png_pixels(image, check))
        else:
            picture = Image.open(io.BytesIO(image.data), formats=[image.format])
            # A JPEG can be decoded at a half, a quarter or an eighth of its size, for less work.
            picture.draft("RGB", size and image.as_stored(size))
            picture = picture if picture.mode == "RGB" else picture.convert("RGB")
        if image.orientation in _TURNS:
            picture = picture.transpose(_TURNS[image.orientation])
        picture = picture.resize(size or picture.size, Image.Resampling[resample.upper()])
    return np.asarray(picture)


def size_within(image: ImageFile, side: int) -> tuple[int, int]:
    """Return its upright size, shrunk in proportion until neither side is longer than `side`."""
    width, height = image.upright_size
    scale = min(1, side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _png_pixels(image: ImageFile, check: CancelCheck) -> Pixels:
    (reader := png.Reader(bytes=image.data)).preamble()
    _check_inflated_size(image, reader.planes * reader.bitdepth)
    width, height, lines, info = png.Reader(bytes=image.data).read()
    depth = info["bitdepth"]
    samples = np.empty((height, width * info["planes"]), np.uint8)
    for target, line in zip(samples, lines, strict=True):
        check()
        target[:] = np.asarray(line) >> 8 if depth == 16 else np.asarray(line)
    channels = samples.reshape(height, width, -1)
    if reader.colormap:
        return np.array(info["palette"], np.uint8)[channels[..., 0], :3]
    if not info["greyscale"]:
        return np.ascontiguousarray(channels[..., :3])
    return (channels[..., :1] * np.uint8(255 // (2 ** min(depth, 8) - 1))).repeat(3, axis=2)


def _check_inflated_size(image: ImageFile, bits_per_pixel: int) -> None:
    """Raise if the data inflates to more than the image holds. pypng would not stop."""
    width, height = image.size
    # Interlacing has under two lines a row, each with a filter byte and a rounded-up end.
    allowed = height * ((width * bits_per_pixel + 7) // 8) + 2 * (2 * height + 7)
    inflater = zlib.decompressobj()
    for kind, data in png.Reader(bytes=image.data).chunks():
        pending = data if kind == b"IDAT" else b""
        while pending and not inflater.eof:
            allowed -= len(inflater.decompress(pending, limits.MIB))
            if allowed < 0:
                raise refuse_image(
                    image.position, "holds more data than its width and height allow"
                )
            pending = inflater.unconsumed_tail
