"""An image's kind and size, from its header. Nothing is decoded, so the daemon can check them."""

import base64
import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue

if TYPE_CHECKING:
    from PIL import Image

Format = Literal["PNG", "JPEG", "WEBP"]

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp")
_FORMAT_NAMES = {"PNG": "PNG", "JPEG": "JPEG", "WEBP": "WebP"}
_ORIENTATION_TAG = 0x0112
START_OF_SCAN = b"\xff\xda"
# A JPEG is decoded at a reduced size, so this many of its pixels count as one. With several scans,
# the decoder still holds numbers for all of them.
_JPEG_PIXELS_AS_ONE = 8
_WITH_SEVERAL_SCANS = 2


class ImageFile(NamedTuple):
    """An image's bytes, with what its header says."""

    # Its index in the request.
    position: int
    data: bytes
    format: Format
    # As it is stored, before any turn.
    size: tuple[int, int]
    # EXIF's number for how it is turned upright. From 5 on, width and height change places.
    orientation: int
    # Whether it is a JPEG that builds its picture up in several scans.
    has_several_scans: bool = False

    @property
    def counted_pixels(self) -> int:
        """How much of a request's limit on pixels it takes."""
        pixels = self.size[0] * self.size[1]
        if self.format != "JPEG":
            return pixels
        return pixels // (_WITH_SEVERAL_SCANS if self.has_several_scans else _JPEG_PIXELS_AS_ONE)

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.as_stored(self.size)

    def as_stored(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.orientation >= 5 else size


def open_images(encoded: Sequence[str]) -> list[ImageFile]:
    images = [
        read_header(_unwrapped(text, position), position) for position, text in enumerate(encoded)
    ]
    if sum(image.counted_pixels for image in images) > limits.IMAGE_PIXELS:
        raise _too_many_pixels()
    for image in images:
        if max(image.size) > limits.IMAGE_SIDE:
            problem = f"has a side of more than {limits.IMAGE_SIDE:,} pixels; crop or shrink it"
            raise refuse_image(image.position, problem)
    return images


def read_header(data: bytes, position: int = 0) -> ImageFile:
    from PIL import Image

    from ollaya.util.png_chunks import Png

    kind = _format(data, position)
    orientation = None
    has_several_scans = False
    with decoding(kind, position):
        if kind == "PNG":
            size = (checked := Png.read(data)).size
        else:
            opened = open_picture(file := io.BytesIO(data), kind)
            size = opened.size
        if kind == "JPEG":
            # Pillow stops after the first scan's header, whose fifth byte counts its colours.
            colours = data[data.rindex(START_OF_SCAN, 0, file.tell()) + 4]
            has_several_scans = "progressive" in opened.info or colours < len(opened.getbands())
    # Viewers show a picture whose EXIF or XMP is damaged, as it is stored.
    with suppress(InvalidRequest), decoding(kind, position):
        if kind == "PNG":
            opened = open_picture(io.BytesIO(checked.without_pixels()), kind)
        # A PNG's own `getexif` would decode its pixels first.
        orientation = Image.Image.getexif(opened).get(_ORIENTATION_TAG)
    if not all(size):
        raise refuse_image(position, "has no pixels")
    # Each scan goes over every pixel, and costs a file only a few bytes.
    if kind == "JPEG" and data.count(START_OF_SCAN) > limits.JPEG_SCANS:
        raise refuse_image(position, f"has more than {limits.JPEG_SCANS:,} scans; save it again")
    if not (isinstance(orientation, int) and 1 <= orientation <= 8):
        orientation = 1
    return ImageFile(position, data, kind, size, orientation, has_several_scans)


def open_picture(file: io.BytesIO, kind: Format) -> "Image.Image":
    """Return the undecoded picture. Our limits on its size take the place of Pillow's."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

    if kind == "JPEG":
        return JpegImagePlugin.JpegImageFile(file)
    if kind == "PNG":
        return PngImagePlugin.PngImageFile(file)
    try:
        return WebPImagePlugin.WebPImageFile(file)
    except Image.DecompressionBombError:
        raise ValueError("it claims more pixels than any picture has") from None


def refuse_image(position: int, problem: str) -> InvalidRequest:
    return InvalidRequest.of(Issue((), f"image {position + 1} {problem}"))


@contextmanager
def decoding(kind: Format, position: int) -> Iterator[None]:
    import png

    from ollaya.util.png_chunks import TooMuchData

    try:
        yield
    except TooMuchData:
        raise refuse_image(position, "holds more data than its width and height allow") from None
    # Both libraries let the errors of their own indexing and unpacking through.
    except (
        png.Error,
        zlib.error,
        struct.error,
        EOFError,
        OSError,
        SyntaxError,
        ValueError,
        LookupError,
        AttributeError,
        TypeError,
        # In a program that makes errors of warnings.
        Warning,
    ):
        raise refuse_image(position, f"is a corrupt {_FORMAT_NAMES[kind]}") from None


def _unwrapped(text: str, position: int) -> bytes:
    if text.startswith("data:"):
        text = text.partition(";base64,")[2] or text
    try:
        return base64.b64decode(text.encode().translate(None, b" \t\r\n\f"), validate=True)
    except ValueError:
        raise refuse_image(position, "is not base64 or a base64 data: URL") from None


def _format(data: bytes, position: int) -> Format:
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "PNG"
    if data.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "WEBP"
    raise refuse_image(position, "is not a JPEG, a PNG or a WebP; convert it to one")


def _too_many_pixels() -> InvalidRequest:
    message = (
        f"the images have more than {limits.IMAGE_PIXELS:,} pixels together, where "
        f"{_JPEG_PIXELS_AS_ONE} of a plain JPEG's count as one; shrink them"
    )
    return InvalidRequest.of(Issue((), message))
