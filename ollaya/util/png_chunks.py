"""A PNG's chunks, checked before any pixel is decoded: their order, checksums and size."""

import io
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import png

from ollaya.util import limits

Chunk = tuple[bytes, bytes]

_OF_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_OF_ORIENTATION = (b"eXIf", b"iTXt", b"zTXt", b"tEXt")
# A chunk's length, kind and checksum.
_FRAME_BYTES = 12
# Of each pass of an interlaced image: its first column and row, and the steps to its next.
_PASSES = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


class TooMuchData(ValueError):
    """The data inflates to more than the image holds."""


class Png(NamedTuple):
    """A PNG whose chunks are in order and match their checksums."""

    size: tuple[int, int]
    bits_per_sample: int
    samples_per_pixel: int
    is_interlaced: bool
    chunks: list[Chunk]

    @classmethod
    def read(cls, data: bytes) -> "Png":
        """Return the checked chunks. Raise `png.Error` or `ValueError`."""
        (header := png.Reader(bytes=data)).preamble()
        reader = png.Reader(bytes=data)
        chunks = list[Chunk]()
        left = len(data) - len(png.signature)
        # A file that lacks only its last chunk, which is empty, still has all its pixels.
        while left >= _FRAME_BYTES and (chunk := reader.chunk())[0] != b"IEND":
            chunks.append(chunk)
            left -= _FRAME_BYTES + len(chunk[1])
            if len(chunks) > limits.PNG_CHUNKS:
                raise ValueError("too many chunks")
        kinds = [kind for kind, _ in chunks if kind in _OF_PIXELS]
        once = [kind for kind in kinds if kind != b"IDAT"]
        if kinds != sorted(kinds, key=_OF_PIXELS.index) or len(set(once)) < len(once):
            raise ValueError("the chunks are out of order")
        if header.colormap and b"PLTE" not in kinds:
            raise ValueError("the palette is missing")
        size = header.width, header.height
        return cls(size, header.bitdepth, header.planes, bool(header.interlace), chunks)

    def without_pixels(self) -> bytes:
        """Return a file of only what may say how it is turned, wherever that stood."""
        notes = (chunk for chunk in self.chunks if chunk[0] in _OF_ORIENTATION)
        return _file([self.chunks[0], *notes, (b"IDAT", b"")])

    def only_pixels(self) -> bytes:
        """Return a file without notes or further frames."""
        return _file(chunk for chunk in self.chunks if chunk[0] in _OF_PIXELS)

    def require_whole(self) -> None:
        """Raise if its data inflates to more or less than the picture holds."""
        left = self._inflated_size()
        inflater = zlib.decompressobj()
        for kind, data in self.chunks:
            pending = data if kind == b"IDAT" else b""
            while pending and not inflater.eof:
                left -= len(inflater.decompress(pending, limits.MIB))
                if left < 0:
                    raise TooMuchData
                pending = inflater.unconsumed_tail
        if left != len(inflater.flush()):
            raise ValueError("part of the picture is missing")

    def _inflated_size(self) -> int:
        (width, height) = self.size
        total = 0
        for left, top, across, down in _PASSES if self.is_interlaced else [(0, 0, 1, 1)]:
            if columns := len(range(left, width, across)):
                bits = columns * self.samples_per_pixel * self.bits_per_sample
                # Each line starts with a byte that names its filter.
                total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
        return total


def _file(chunks: Iterable[Chunk]) -> bytes:
    png.write_chunks(file := io.BytesIO(), [*chunks, (b"IEND", b"")])
    return file.getvalue()
