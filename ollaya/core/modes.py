"""The ways in which a state can be read."""

from enum import StrEnum


class Overflow(StrEnum):
    """What becomes of a state that is longer than the model reads at once."""

    CUT = "cut"
    KEEP_END = "keep_end"
    WINDOWS = "windows"
    SELECT = "select"


class TextMode(StrEnum):
    """Whether a state is read exactly as it was sent, or as a reader sees it."""

    RAW = "raw"
    CLEAN = "clean"
