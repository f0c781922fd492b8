"""Mails as rows: one in a file, or many in an mbox or a Maildir. Nothing here writes."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ollaya.core.cleaning import mime
from ollaya.tables.records import Record
from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidInput

COLUMNS = ("subject", "from", "body")
# Of a mail among others: where it is, and its Message-ID.
ORIGIN_COLUMNS = ("mail", "message_id")
MBOX_SUFFIXES = (".mbox", ".mbx")
MAILDIR_FOLDERS = ("cur", "new", "tmp")
# An mbox puts ">" before a line of the body that could pass for the start of the next mail.
_ESCAPED_FROM = re.compile(rb"(?m)^>(>*From )")


def is_mail(data: bytes) -> bool:
    return mime.is_mail(_from_its_start(data))


def starts_an_mbox(data: bytes) -> bool:
    return data.startswith(b"From ") and is_mail(data)


def is_mbox(path: Path) -> bool:
    """Whether the file is named as an mbox, or has no suffix and starts as one."""
    if path.suffix:
        return path.suffix.lower() in MBOX_SUFFIXES and path.is_file()
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return starts_an_mbox(file.read(limits.MIB))
    return False


def is_maildir(path: Path) -> bool:
    return (path / "cur").is_dir() and (path / "new").is_dir()


def fields(data: bytes, label: str) -> dict[str, str]:
    """Return the mail's `subject`, `from` and `body`. `label` is its name in a message."""
    try:
        return mime.mail_fields(_from_its_start(data))
    except ValueError as error:
        raise InvalidInput(f"{label} cannot be read as a mail: {error}") from None


def record(name: str, data: bytes) -> Record:
    """Return the row of a mail among others. One that cannot be read has a problem."""
    values = {"mail": name, "message_id": mime.message_id(_from_its_start(data))}
    problem = None
    try:
        values |= fields(data, name)
    except InvalidInput as error:
        values |= dict.fromkeys(COLUMNS, "")
        problem = str(error)
    mended = jsontext.whole_characters(values)
    return Record(0, mended, problem, is_cells=True, origin_columns=ORIGIN_COLUMNS)


def in_mbox(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield each mail's envelope line, which has its time of delivery, and its bytes."""
    import mailbox

    with suppress(mailbox.NoSuchMailboxError), closing(mailbox.mbox(path, create=False)) as box:
        for key in box.iterkeys():
            envelope, _, data = box.get_bytes(key, from_=True).partition(b"\n")
            yield envelope, _ESCAPED_FROM.sub(rb"\1", data)


def in_maildir(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """Yield each wanted mail's name, which stays when a mail program marks it, and its bytes."""
    import mailbox

    box = mailbox.Maildir(path, create=False)
    for key in sorted(key for key in box.iterkeys() if not key.startswith(".") and is_wanted(key)):
        # It may have been deleted or moved since it was listed.
        with suppress(KeyError, FileNotFoundError):
            yield key, box.get_bytes(key)


def _from_its_start(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8).lstrip()
