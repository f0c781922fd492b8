"""Cuts work on a large array into blocks."""

from collections.abc import Iterator


def blocks(count: int, size: int) -> Iterator[slice]:
    """Yield slices of at most `size` items that cover `count` items."""
    return (slice(start, start + size) for start in range(0, count, size))
