"""An image's kind and size, from its header. Nothing is decoded, so the daemon can check them."""

import base64
import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue

Format = Literal["PNG", "JPEG", "WEBP"]

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp")
_FORMAT_NAMES = {"PNG": "PNG", "JPEG": "JPEG", "WEBP": "WebP"}
_ORIENTATION_TAG = 0x0112
_START_OF_SCAN = b"\xff\xda"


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

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.as_stored(self.size)

    def as_stored(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.orientation >= 5 else size


def open_images(encoded: Sequence[str]) -> list[ImageFile]:
    images = [
        read_header(_unwrapped(text, position), position) for position, text in enumerate(encoded)
    ]
    if sum(image.size[0] * image.size[1] for image in images) > limits.IMAGE_PIXELS:
        raise _too_many_pixels()
    return images


def read_header(data: bytes, position: int = 0) -> ImageFile:
    import png
    from PIL import Image

    kind, orientation, exif = _format(data, position), None, Image.Exif()
    with decoding(kind, position):
        if kind == "PNG":
            (reader := png.Reader(bytes=data)).preamble()
            size = reader.width, reader.height
            chunks = png.Reader(bytes=data).chunks()
            tags = next((content for name, content in chunks if name == b"eXIf"), b"")
        else:
            with Image.open(io.BytesIO(data), formats=[kind]) as opened:
                size, tags = opened.size, opened.info.get("exif", b"")
    # Viewers show a picture whose EXIF is damaged, as it is stored.
    with suppress(InvalidRequest), decoding(kind, position):
        exif.load(tags)
        orientation = exif.get(_ORIENTATION_TAG)
    if not all(size):
        raise refuse_image(position, "has no pixels")
    # Each scan goes over every pixel, and costs a file only a few bytes.
    if kind == "JPEG" and data.count(_START_OF_SCAN) > limits.JPEG_SCANS:
        raise refuse_image(position, f"has more than {limits.JPEG_SCANS:,} scans; save it again")
    is_turn = isinstance(orientation, int) and 1 <= orientation <= 8
    return ImageFile(position, data, kind, size, orientation if is_turn and orientation else 1)


def refuse_image(position: int, problem: str) -> InvalidRequest:
    return InvalidRequest.of(Issue((), f"image {position + 1} {problem}"))


@contextmanager
def decoding(kind: Format, position: int) -> Iterator[None]:
    import png
    from PIL import Image

    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_many_pixels() from None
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
    message = f"the images have more than {limits.IMAGE_PIXELS:,} pixels together; shrink them"
    return InvalidRequest.of(Issue((), message))
