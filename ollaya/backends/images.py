"""An image file as upright 8-bit RGB."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ollaya.util import limits
from ollaya.util.imagefiles import START_OF_SCAN, ImageFile, decoding, open_picture
from ollaya.util.png_chunks import Png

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


_END_OF_IMAGE = b"\xff\xd9"
# Stretching widens first, and a picture taller than this would then fill the memory.
_TALL = 16_384


def pixels(
    image: ImageFile, size: tuple[int, int] | None = None, resample: str = "bicubic"
) -> Pixels:
    """Return the image as [height, width, 3], stretched to `size`, which is a width and a height.

    What is transparent is blended onto white, and deeper samples keep their top 8 bits.
    """
    size = size or image.upright_size
    method = Image.Resampling[resample.upper()]
    with decoding(image.format, image.position):
        if image.format == "PNG":
            picture = _png(image)
        elif image.format == "JPEG":
            picture = _jpeg(image, image.as_stored(size))
        else:
            picture = open_picture(io.BytesIO(image.data), image.format)
        picture = as_shown(picture)
        if image.orientation in _TURNS:
            picture = picture.transpose(_TURNS[image.orientation])
        if picture.height > _TALL:
            picture = picture.resize((picture.width, size[1]), method)
        picture = picture.resize(size, method)
    return np.asarray(picture)


def as_shown(picture: Image.Image) -> Image.Image:
    """Return the picture in RGB, as a viewer shows it on a white page."""
    if picture.mode.startswith("I;16"):
        samples = np.asarray(picture)
        # A 12-bit camera leaves the top four bits empty, and its picture would be nearly black.
        is_twelve_bits = 2**8 <= samples.max() < 2**12
        grey = (samples >> (4 if is_twelve_bits else 8)).astype(np.uint8)
        if "transparency" in picture.info:
            grey[samples == picture.info["transparency"]] = 255
        picture = Image.fromarray(grey)
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    page = Image.new("RGB", picture.size, "white")
    page.paste(layer, mask=layer)
    return page


def size_within(image: ImageFile, side: int) -> tuple[int, int]:
    """Return its upright size, shrunk in proportion until neither side is longer than `side`."""
    width, height = image.upright_size
    scale = min(1, side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _png(image: ImageFile) -> Image.Image:
    checked = Png.read(image.data)
    picture = open_picture(io.BytesIO(checked.only_pixels()), "PNG")
    # Pillow inflates no more than the picture holds, so it need not wait for the check.
    with ThreadPoolExecutor(1) as pool:
        checking = pool.submit(checked.require_whole)
        try:
            picture.load()
        finally:
            checking.result()
    # Pillow scales the samples to 8 bits, but not the colour that stands for transparent.
    clear = picture.info.get("transparency")
    depth = checked.bits_per_sample
    if isinstance(clear, tuple) and depth == 16:
        picture.info["transparency"] = tuple(value >> 8 for value in clear)
    elif isinstance(clear, int) and picture.mode == "L" and clear < 2**depth:
        picture.info["transparency"] = clear * 255 // (2**depth - 1)
    if depth == 16 and picture.mode == "RGB" and not clear and 0 < np.asarray(picture).max() < 2**4:
        # Of a 12-bit camera's colours, Pillow has kept only the top four bits.
        picture = picture.point(lambda value: value * 17)
    return picture


def _jpeg(image: ImageFile, wanted: tuple[int, int]) -> Image.Image:
    """Return the picture at a half, a quarter or an eighth of its size, where that will do."""
    width, height = image.size
    if width * height > limits.IMAGE_PIXELS:
        wanted = min(wanted[0], width // 4), min(wanted[1], height // 4)

    def decoded(data: bytes) -> Image.Image:
        picture = open_picture(io.BytesIO(data), "JPEG")
        picture.draft("RGB", wanted)
        picture.load()
        return picture

    try:
        return decoded(image.data)
    except OSError:
        if image.has_several_scans and not _has_all_scans(image.data):
            raise
        # If only the end marker is missing, nothing that follows the data can change the picture.
        ending = _END_OF_IMAGE if image.has_several_scans else b""
        first, second = (
            decoded(image.data.removesuffix(b"\xff") + filler * 16 + ending)
            for filler in (b"\x00", b"\xaa")
        )
        if first.tobytes() != second.tobytes():
            raise
        return first


def _has_all_scans(data: bytes) -> bool:
    """Whether its scans bring the lowest bit of all 64 coefficients of every colour."""
    colours = len(open_picture(file := io.BytesIO(data), "JPEG").getbands())
    finished = 0
    for scan in data[data.rindex(START_OF_SCAN, 0, file.tell()) :].split(START_OF_SCAN)[1:]:
        header = scan[: int.from_bytes(scan[:2])]
        own_colours = header[2]
        (first, last, bits) = header[-3:]
        if len(header) < len(scan) and bits % 16 == 0:
            finished += own_colours * (last - first + 1)
    return finished >= 64 * colours
