"""A whole mail, as an `.eml` file holds it: its headers, and its body in any encoding."""

import re
from typing import TYPE_CHECKING

from ollaya.core.cleaning.markup import html_text

if TYPE_CHECKING:
    from email.message import EmailMessage

# An optional mbox line, header fields with their continuation lines, and an empty line.
_HEADER_BLOCK = re.compile(
    rb"(?:From [^\n]*+\n)?(?:[!-9;-~]++:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)++\r?\n"
)
_SENDER = re.compile(rb"(?im)^from:")
# A person who types "From:" and "To:" does not type these.
_PROGRAMS_FIELD = re.compile(rb"(?im)^(mime-version|message-id|content-type|received|return-path):")
_LONGEST_FIELD = 2000


def is_mail(data: bytes) -> bool:
    """Whether the bytes start with the header block that a mail program writes."""
    block = _HEADER_BLOCK.match(data)
    return bool(block and _SENDER.search(block[0]) and _PROGRAMS_FIELD.search(block[0]))


def mail_fields(data: bytes) -> dict[str, str]:
    """Return a mail's `subject`, its sender as `from`, and its decoded `body`.

    Raise ValueError for one that cannot be decoded.
    """
    message = _parsed(data)
    return {
        "subject": _header(message, "subject"),
        "from": _header(message, "from"),
        "body": _body(message),
    }


def message_id(data: bytes) -> str:
    from email.parser import BytesHeaderParser

    return " ".join(str(BytesHeaderParser().parsebytes(data).get("message-id", "")).split())


def decoded_mail(text: str) -> str:
    """Return a mail with its encoded body as text, under the same headers. Other text stays."""
    if "\n" not in text or not is_mail(data := text.encode(errors="replace")):
        return text
    try:
        message = _parsed(data)
        is_encoded = _transfer_encoding(message) in ("base64", "quoted-printable")
        if message.get_content_type() == "text/plain" and not is_encoded:
            return text
        body = _body(message, was_text=True)
    except ValueError:
        return text
    headers = "".join(f"{name}: {_unfolded(value)}\n" for name, value in message.raw_items())
    return f"{headers}\n{body}" if body else text


def _parsed(data: bytes) -> "EmailMessage":
    import email.policy

    try:
        return email.message_from_bytes(data, policy=email.policy.default)
    except (RecursionError, IndexError, AttributeError):
        raise ValueError("its headers or parts are malformed") from None


def _header(message: "EmailMessage", name: str) -> str:
    values = (value for key, value in message.raw_items() if key.lower() == name)
    return _unfolded(next(values, ""))


def _unfolded(value: str) -> str:
    """Return a header's value on one line, with its encoded words decoded."""
    import email.policy

    # The library's time grows with the square of a value's length.
    start = email.policy.default.header_fetch_parse("subject", value[:_LONGEST_FIELD])
    rest = value[_LONGEST_FIELD:].encode(errors="surrogateescape").decode(errors="replace")
    return " ".join(f"{start}{rest}".split())


def _transfer_encoding(part: "EmailMessage") -> str:
    return _header(part, "content-transfer-encoding").lower()


def _body(part: "EmailMessage", *, was_text: bool = False) -> str:
    """Return the text of a part and of those in it. Attached files are left out.

    With `was_text`, the mail came as a string, so what has no transfer encoding is in UTF-8.
    """
    if part.is_multipart():
        texts = (_body(inner, was_text=was_text) for inner in part.iter_parts())  # type: ignore[arg-type]
        if part.get_content_type() == "multipart/alternative":
            # One form is often only a note that points at the other.
            return max(texts, key=lambda text: len(text.split()), default="")
        if part.get_content_type() == "message/rfc822":
            texts = (_body(inner, was_text=was_text) for inner in part.get_payload())  # type: ignore[arg-type]
        return "\n\n".join(filter(None, texts))
    if part.get_content_maintype() != "text" or part.is_attachment():
        return ""
    is_encoded = _transfer_encoding(part) in ("base64", "quoted-printable")
    charset = part.get_content_charset("utf-8") if is_encoded or not was_text else "utf-8"
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    try:
        text = content.decode(charset, errors="replace").replace("\r\n", "\n")
    except LookupError:
        raise ValueError("its character set is not a known one") from None
    return (html_text(text) if part.get_content_subtype() == "html" else text).strip()
