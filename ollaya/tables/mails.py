"""A mail's file as one row."""

import codecs

from ollaya.core.cleaning import mime
from ollaya.util.errors import InvalidInput

COLUMNS = ("subject", "from", "body")


def is_mail(data: bytes) -> bool:
    return mime.is_mail(data.removeprefix(codecs.BOM_UTF8).lstrip())


def fields(data: bytes, label: str) -> dict[str, str]:
    """Return the mail's `subject`, `from` and `body`. `label` is its name in a message."""
    try:
        return mime.mail_fields(data.removeprefix(codecs.BOM_UTF8).lstrip())
    except ValueError as error:
        raise InvalidInput(f"{label} cannot be read as a mail: {error}") from None
