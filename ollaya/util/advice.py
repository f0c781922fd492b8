"""Messages that end in a remedy, which each interface words for its own users."""

from enum import Enum, IntEnum
from typing import NamedTuple


class Interface(IntEnum):
    """Where a message is shown. Its value is the index of its wording in a `Remedy`."""

    COMMAND = 0
    PYTHON = 1
    PAGE = 2


_SAVE_AS_UTF8 = "save it as UTF-8 (in a spreadsheet, CSV UTF-8)"
_ADD_A_HEADER = "or if the file has no header, add one"


class Remedy(Enum):
    """What a user can do, in the words of the command, of Python and of the page.

    `{0}` stands for the advice's `subject`.
    """

    GIVE_ENCODING = (
        f"{_SAVE_AS_UTF8}, or for a table give its --encoding, such as cp1252 or utf-16; UTF-16 "
        "with no byte order mark needs --encoding utf-16-le, or utf-16-be",
        _SAVE_AS_UTF8,
        f"{_SAVE_AS_UTF8}, or choose its encoding",
    )
    NAME_TEXT_COLUMN = (
        "name the text's column with --column",
        "name the text's column with column=",
        "give the name of the text's column",
    )
    NAME_TEXT_COLUMN_OR_ADD_HEADER = (
        f"name the text's column with --column, {_ADD_A_HEADER}; `run --lines` needs none",
        f"name the text's column with column=, {_ADD_A_HEADER}",
        "give the name of the text's column, or say that the file has no header",
    )
    PICK_ONE_COLUMN = ("--column picks one", "column= picks one", "you can pick one")
    CHECK_TEXT_COLUMN = (
        "check which column --column names",
        "check which column is given as column=",
        "choose another column",
    )
    LEAVE_COLUMN_OUT = (
        "if new rows will lack it, choose the text with --column",
        "if new rows will lack it, choose the text with column=",
        "if new rows will lack it, leave that column out",
    )
    CHECK_LABEL_COLUMN = (
        "check that --label names the column of {0}",
        "check that label= names the column of {0}",
        "choose another column of {0}",
    )
    SPLIT_LABELS = (
        "--label {0}:multi makes a yes/no question of each, or with --label {0}:choice take each "
        "mix as one class",
        'label="{0}:multi" makes a yes/no question of each, or with label="{0}:choice" take each '
        "mix as one class",
        "give each row one label",
    )
    LIST_LEVELS = (
        "list them from the lowest, as in --label {0}:score=small,medium,large",
        'list them from the lowest, as in label="{0}:score=small,medium,large"',
        "list them from the lowest",
    )
    GIVE_QUESTIONS = (
        "give --questions, --ask or --preset",
        "give questions= or preset=",
        "write a question",
    )
    USE_MULTILINGUAL_ENCODER = (
        "teach with --encoder {0}",
        'teach with encoder="{0}"',
        "start a project that reads many languages",
    )
    USE_MULTILINGUAL_BASE = (
        "teach with --base {0}",
        'teach with base="{0}"',
        "teach a new model that reads many languages",
    )
    LABEL_MORE = ("`ollaya label` adds some", "`ollaya.label` adds some", "label more rows")
    LABEL_OR_ADD_UNLABELLED = (
        "`ollaya label` helps to get them. Only texts that are taught with --unlabelled, and "
        "without --precision, need none",
        "`ollaya.label` helps to get them. Only texts that are taught with unlabelled=, and "
        "without precision=, need none",
        "label more rows",
    )
    TEACH_ALL_ROWS = (
        "to change it, teach all rows without --add",
        "to change it, teach all rows without add=True",
        "to change it, teach a new model",
    )


class Advice(NamedTuple):
    """A cause, and what to do about it."""

    cause: str
    remedy: Remedy
    subject: str = ""

    def __str__(self) -> str:
        return worded(self, Interface.COMMAND)


Message = str | Advice


def worded(message: Message, interface: Interface) -> str:
    """Return the message as that interface's users should read it."""
    if isinstance(message, str):
        return message
    return f"{message.cause}; {message.remedy.value[interface].format(message.subject)}"
