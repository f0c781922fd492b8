"""The earlier mail that a reply quotes at its end."""

import re
from collections.abc import Sequence
from functools import cache

_LONGEST_ATTRIBUTION = 250
_ADDRESS = re.compile(r"<[^<>\s]+@[^<>\s]+>|\S+@\S+")
_TIME = re.compile(r"\d:\d\d")
_WROTE = re.compile(r".*\S wrote:")
# The mail library's time grows far faster than a line's length or a run of empty lines.
_LINES_FOR_THE_LIBRARY = 100
_LONG_LINE = re.compile(r"(?m)^.{160,}$")
_EMPTY_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")


def without_trailing_quotation(text: str) -> str:
    """Return the text without a last block of `>` lines that a mail program attributed.

    It stays whole if nothing else would be left.
    """
    if "\n" not in text or ">" not in text:
        return text
    lines = text.split("\n")
    start = len(lines)
    while start and lines[start - 1].strip()[:1] in ("", ">"):
        start -= 1
    quoted = [line for line in lines[start:] if line.strip()]
    if not quoted:
        return text
    end = _attribution_start([line.strip() for line in lines[:start]])
    # Some programs put the attribution inside the quotation.
    if end is None and is_attribution(quoted[0].strip("> \r")):
        end = start
    new = "\n".join(lines[: end or 0]).rstrip()
    return new if any(map(str.isalnum, new)) else text


def latest_reply(text: str) -> str:
    """Return what mail-parser-reply takes for the newest message, without its signature."""
    from mailparser_reply import EmailReplyParser
    from mailparser_reply.constants import MAIL_LANGUAGES

    if "\n" not in text:
        return text
    long_lines: list[str] = []

    def stand_in(line: re.Match[str]) -> str:
        long_lines.append(line[0])
        return f"\0{len(long_lines) - 1}\0"

    lines = _EMPTY_LINES.sub("\n\n", text.replace("\0", "")).split("\n")
    start = _LONG_LINE.sub(stand_in, "\n".join(lines[:_LINES_FOR_THE_LIBRARY]))
    body: str = EmailReplyParser(languages=list(MAIL_LANGUAGES)).read(start).replies[0].body
    if not body or body.split() == start.split():
        return text
    return re.sub(r"\0(\d+)\0", lambda index: long_lines[int(index[1])], body)


def _attribution_start(lines: Sequence[str]) -> int | None:
    """Return the index at which the attribution starts, if these lines end in one."""
    if not lines:
        return None
    last = len(lines) - 1
    # Mail programs wrap a long one, and its date and time are then on the first line.
    wrapped = " ".join(lines[-2:])
    if last and _TIME.search(lines[-2]) and _is_known_attribution(wrapped):
        is_whole = _is_known_attribution(lines[last])
        return last if is_whole else last - 1
    return last if is_attribution(lines[last]) else None


def is_attribution(line: str) -> bool:
    """Whether a program wrote the line, as "On 3 May, Sam wrote:", and not the sender."""
    if len(line) > _LONGEST_ATTRIBUTION or not line.endswith((":", "：")):
        return False
    # A sentence has more words in lower case than its one verb.
    is_only_names = sum(word[0].islower() for word in _ADDRESS.sub("", line).split()) <= 1
    if _is_known_attribution(line):
        return is_only_names or bool(_TIME.search(line) or _ADDRESS.search(line))
    is_dated = _TIME.search(line) and re.search(r"\d{4}.*<\S+@\S+>", line)
    return bool(is_dated or (is_only_names and _WROTE.fullmatch(line)))


def _is_known_attribution(line: str) -> bool:
    is_possible = len(line) <= _LONGEST_ATTRIBUTION and line.endswith((":", "："))
    # The patterns are slow on a long line, whose middle is only a name and an address.
    ends = line if len(line) <= 90 else line[:50] + line[-40:]
    return is_possible and bool(_known_attributions().fullmatch(ends))


@cache
def _known_attributions() -> re.Pattern[str]:
    """Return the mail library's pattern for "On ..., ... wrote:" in a dozen languages."""
    from mailparser_reply.constants import MAIL_LANGUAGES

    patterns = (language.get("wrote_header") for language in MAIL_LANGUAGES.values())
    return re.compile("|".join(filter(None, patterns)), re.IGNORECASE)
