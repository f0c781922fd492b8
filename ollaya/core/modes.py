"""The ways in which a state can be read."""

from enum import StrEnum


class Overflow(StrEnum):
    """What becomes of a state that is longer than the model reads at once."""

    CUT = "cut"
    KEEP_END = "keep_end"
    WINDOWS = "windows"
    SELECT = "select"


class TextMode(StrEnum):
    """How much of a state is set aside before it is read."""

    # Nothing.
    RAW = "raw"
    # Encodings, a document's markup and a marked quotation, but no word of the writer's.
    PLAIN = "plain"
    # Also whatever the mail library takes for earlier mail or a signature.
    CLEAN = "clean"
