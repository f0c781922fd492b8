"""Which of a vocabulary's pieces occur in a text, found for all of them at once."""

import numpy as np
from numpy.typing import NDArray

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def occurring(pieces: bytes, edges: memoryview, text: str) -> list[int]:
    """Return the indexes of the pieces that occur in the text.

    Piece i is `pieces[edges[i] : edges[i + 1]]`, in UTF-8. Only hashes are compared, so once in a
    great while the result has a piece too many.
    """
    bounds = np.asarray(edges)
    starts = bounds[:-1]
    sizes = np.diff(bounds)
    piece_bytes = np.frombuffer(pieces, np.uint8)
    text_bytes = np.frombuffer(text.encode(), np.uint8)
    # After each step: the hash of each piece's start, and of the text from each of its bytes.
    piece_hashes = np.zeros(len(sizes), np.uint64)
    text_hashes = np.zeros(len(text_bytes) + 1, np.uint64)
    candidates = np.flatnonzero(sizes)
    found = []
    for size in range(1, min(sizes.max(), len(text_bytes)) + 1):
        text_hashes = _extended(text_hashes[:-1], text_bytes[size - 1 :])
        following = piece_bytes[starts[candidates] + size - 1]
        piece_hashes[candidates] = _extended(piece_hashes[candidates], following)
        ordered = np.sort(text_hashes)
        wanted = piece_hashes[candidates]
        candidates = candidates[ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted]
        is_whole = sizes[candidates] == size
        found += candidates[is_whole].tolist()
        if not (candidates := candidates[~is_whole]).size:
            break
    return sorted(found)


def _extended(hashes: NDArray[np.uint64], following: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return np.asarray((hashes + following + np.uint64(1)) * _MULTIPLIER)
