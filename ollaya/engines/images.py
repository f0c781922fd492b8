"""Base64 PNGs to 8-bit RGB. Sizes are known, and checked, before anything is inflated."""

import base64
import struct
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import png
from numpy.typing import NDArray

from ollaya import limits
from ollaya.engines.engine import Check
from ollaya.errors import InvalidRequest, Issue

Pixels = NDArray[np.uint8]


def refuse_image(index: int, problem: str) -> InvalidRequest:
    return InvalidRequest.of(Issue((), f"image {index + 1} {problem}"))


class Png:
    def __init__(self, text: str, index: int = 0) -> None:
        self._index = index
        self._data = self._unwrap(text)
        with self._decoding():
            self._reader = png.Reader(bytes=self._data)
            self._reader.preamble()
            self.width: int = self._reader.width
            self.height: int = self._reader.height
        if not self.width or not self.height:
            raise refuse_image(index, "has no pixels")

    def pixels(self, check: Check = lambda: None) -> Pixels:
        """[height, width, 3]. Alpha is dropped, not blended, and 16 bits keep their high byte."""
        with self._decoding():
            self._check_inflated_size()
            _, _, lines, info = png.Reader(bytes=self._data).read()
            depth = info["bitdepth"]
            samples = np.empty((self.height, self.width * info["planes"]), np.uint8)
            for target, line in zip(samples, lines, strict=True):
                check()
                target[:] = np.asarray(line) >> 8 if depth == 16 else np.asarray(line)
            channels = samples.reshape(self.height, self.width, -1)
            if self._reader.colormap:
                return np.array(info["palette"], np.uint8)[channels[..., 0], :3]
        if not info["greyscale"]:
            return np.ascontiguousarray(channels[..., :3])
        return (channels[..., :1] * np.uint8(255 // (2 ** min(depth, 8) - 1))).repeat(3, axis=2)

    def _unwrap(self, text: str) -> bytes:
        if text.startswith("data:"):
            text = text.partition(";base64,")[2] or text
        try:
            data = base64.b64decode(text.encode().translate(None, b" \t\r\n\f"), validate=True)
        except ValueError:
            raise refuse_image(self._index, "is not base64 or a base64 data: URL") from None
        if data.startswith(b"\xff\xd8\xff"):
            raise refuse_image(self._index, "is a JPEG; convert it to PNG")
        if not data.startswith(png.signature):
            raise refuse_image(self._index, "is not a PNG; convert it to PNG")
        return data

    def _check_inflated_size(self) -> None:
        """pypng inflates whatever it is given, so the stream is measured first."""
        line_bytes = (self.width * self._reader.planes * self._reader.bitdepth + 7) // 8
        # Interlacing has under two lines a row, each with a filter byte and a rounded-up end.
        allowed = self.height * line_bytes + 2 * (2 * self.height + 7)
        inflater = zlib.decompressobj()
        for kind, data in png.Reader(bytes=self._data).chunks():
            pending = data if kind == b"IDAT" else b""
            while pending and not inflater.eof:
                allowed -= len(inflater.decompress(pending, limits.MIB))
                if allowed < 0:
                    raise refuse_image(
                        self._index, "holds more data than its width and height allow"
                    )
                pending = inflater.unconsumed_tail

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        # pypng lets the errors of its own indexing and unpacking through.
        except (
            png.Error,
            zlib.error,
            struct.error,
            EOFError,
            ValueError,
            LookupError,
            AttributeError,
            TypeError,
        ):
            raise refuse_image(self._index, "is a corrupt PNG") from None


def open_images(encoded: Sequence[str]) -> list[Png]:
    images = [Png(text, index) for index, text in enumerate(encoded)]
    if (total := sum(image.width * image.height for image in images)) > limits.IMAGE_PIXELS:
        message = (
            f"the images have {total:,} pixels and the limit is "
            f"{limits.IMAGE_PIXELS:,}; shrink them"
        )
        raise InvalidRequest.of(Issue((), message))
    return images
