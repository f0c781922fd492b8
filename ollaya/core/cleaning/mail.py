"""The newest message of a mail, without the quoted mail and the signature below it.

mail-parser-reply knows how mail programs introduce a quotation in a dozen languages. Its patterns
are slow on long text and match too much, so they are tried on a few short lines at a time, and
only where the lines around them look like a mail.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

_LONGEST_HEADER = 250
_MOST_SIGNATURE_LINES = 12
_LONGEST_SIGNATURE_LINE = 60
# Past this many lines that the patterns had to be tried on, a text is no ordinary mail.
_MOST_TRIES = 200

_FIELD = re.compile(r"\*{0,2}[^\W\d][\w ]{0,15}[:：]")
_ORIGINAL_MESSAGE = re.compile(
    r"(?i)-{2,} ?(original message|reply message|ursprüngliche nachricht|mensaje original"
    r"|message d'origine|mensagem original|messaggio originale|исходное сообщение) ?-{2,}"
)
_FORWARD = re.compile(
    r"(?i)\W*(begin )?(forwarded message|weitergeleitete nachricht|mensaje reenviado"
    r"|message transféré|mensagem encaminhada|пересылаемое сообщение)\W*$"
    r"|\W*\w+ ?:\W*(fwd?|wg|tr|rv|enc) ?:"
)
_ONLY_POINTS_BELOW = re.compile(r"(?i)\W*(fyi|fwd?|(please )?see below|for your information)?\W*")
_ADDRESS_OR_TIME = re.compile(r"\w@\w|\d:\d\d|\b20\d\d\b")
_SUBJECT_OR_ADDRESS = re.compile(r"(?im)\w@\w|^\W*(subject|betreff|objet|asunto|oggetto|assunto)")
_RULE = re.compile(r"[-_=*]{5,}")
_POSTSCRIPT = re.compile(r"(?i)p\.? ?s\b")
_ENDS_A_SENTENCE = re.compile(r"[!?]$|\b[^\W\dA-Z]{2,}\.$|^(I|We|My|Please)\b")
_MORE_SIGN_OFFS = "(warm |many )?(regards|thanks)|best wishes|(yours )?sincerely|cheers"


class _Patterns(NamedTuple):
    header: re.Pattern[str]
    sign_off: re.Pattern[str]
    sent_from: re.Pattern[str]


def newest_message(text: str) -> str:
    """Return the text without quoted mail and signature. A forward keeps what it forwards."""
    if "\n" not in text:
        return text
    lines = text.splitlines()
    kept = _without_signature(_without_quotation(lines))
    return text if len(kept) == len(lines) else "\n".join(kept).strip()


def _without_quotation(lines: list[str]) -> list[str]:
    stripped = [line.strip() for line in lines]
    start = _quotation_start(stripped)
    if start is None or any(map(_FORWARD.match, stripped[: start + 8])):
        return lines
    above, below = lines[:start], stripped[start:]
    while above and (not above[-1].strip() or _RULE.fullmatch(above[-1].strip())):
        above.pop()
    # Where the old mail is marked line by line, the lines between and after it are new.
    marked = next((i for i, line in enumerate(below[:4]) if line.startswith(">")), len(below))
    replies = [line for line in below[marked:] if line and not line.startswith(">")]
    new = [*above, *replies]
    # A signature is recognised only below something, so a placeholder goes above it.
    said = " ".join(_without_signature(["…", *new])[1:])
    return lines if _ONLY_POINTS_BELOW.fullmatch(said[:_LONGEST_HEADER]) else new


def _quotation_start(lines: Sequence[str]) -> int | None:
    """Return the index of the line that introduces the first quoted mail."""
    tries, has_own_text = 0, False
    for index, line in enumerate(lines):
        if _ORIGINAL_MESSAGE.fullmatch(line):
            return index
        if line.startswith(">"):
            return _unattributed_start(lines, index)
        may_attribute = line.endswith((":", "：")) and len(line) <= _LONGEST_HEADER
        is_field = bool(_FIELD.match(line))
        if may_attribute or (is_field and has_own_text):
            if (tries := tries + 1) > _MOST_TRIES:
                return None
            if may_attribute and (start := _attribution_start(lines, index)) is not None:
                return start
            if is_field and has_own_text and _starts_mail_fields(lines[index : index + 6]):
                return index
        # Fields at the very top are the message's own.
        has_own_text |= bool(line) and not is_field
    return None


def _attribution_start(lines: Sequence[str], end: int) -> int | None:
    """Return where a line such as "On 3 May, A wrote:" starts, if one ends at `end`."""
    is_marked = any(line.startswith(">") for line in lines[end + 1 : end + 3])
    # Mail programs wrap a long one.
    starts = [end, end - 1] if end and 0 < len(lines[end - 1]) <= _LONGEST_HEADER else [end]
    for start in starts:
        line = " ".join(lines[start : end + 1])
        if (is_marked or _ADDRESS_OR_TIME.search(line)) and _patterns().header.fullmatch(line):
            return start
    is_in_another_form = lines[end].endswith("wrote:") or _ADDRESS_OR_TIME.search(lines[end])
    return end if is_marked and is_in_another_form else None


def _unattributed_start(lines: Sequence[str], index: int) -> int | None:
    """Return `index` if the lines marked with ">" from there are old mail.

    Marked lines are old mail if they end the text and no colon presents them as evidence.
    """
    introduction = next((line for line in reversed(lines[:index]) if line), ":")
    ends_the_text = all(line.startswith(">") for line in lines[index:] if line)
    return index if ends_the_text and not introduction.endswith(":") else None


def _starts_mail_fields(lines: Sequence[str]) -> bool:
    """Whether these are "From:", "Sent:" and so on of a mail, and not of a form or a ticket."""
    fields = [line[:_LONGEST_HEADER] for line in lines if _FIELD.match(line)]
    block = "\n".join(fields)
    found = _patterns().header.match(block)
    return bool(found and len(fields) >= 3 and _SUBJECT_OR_ADDRESS.search(found[0]))


def _without_signature(lines: list[str]) -> list[str]:
    first = max(1, len(lines) - 2 * _MOST_SIGNATURE_LINES)
    for index in range(first, len(lines)):
        rest = [line.strip() for line in lines[index + 1 :] if line.strip()]
        # A repeated delimiter separates the parts of a message.
        is_repeated = lines[index].strip() == "--" and "--" in map(str.strip, lines[:index])
        if is_repeated or not any(map(str.strip, lines[:index])):
            continue
        if _starts_signature(lines[index], rest):
            return lines[:index]
    return lines


def _starts_signature(line: str, rest: Sequence[str]) -> bool:
    if len(rest) > _MOST_SIGNATURE_LINES or any(map(_POSTSCRIPT.match, rest)):
        return False
    # The standard delimiter ends in a space, which many programs trim.
    if line.strip() == "--":
        return bool(rest) and "--" not in rest
    if len(line := line.strip()) > _LONGEST_SIGNATURE_LINE:
        return False
    if _patterns().sent_from.fullmatch(line):
        return not rest
    if not (rest and _patterns().sign_off.fullmatch(line.rstrip(",.!，"))):
        return False
    # A name, a title and a company follow a sign-off. Sentences there may be the message itself.
    return not any(
        len(each) > _LONGEST_SIGNATURE_LINE or _ENDS_A_SENTENCE.search(each) for each in rest
    )


@cache
def _patterns() -> _Patterns:
    from mailparser_reply import EmailMessage
    from mailparser_reply.constants import MAIL_LANGUAGES

    languages = MAIL_LANGUAGES.values()
    sign_offs = [each.rstrip(",.，") for own in languages for each in own.get("signatures", ())]
    devices = "|".join(own["sent_from"] for own in languages if own.get("sent_from"))
    return _Patterns(
        EmailMessage("", languages=list(MAIL_LANGUAGES)).HEADER_REGEX,
        re.compile("|".join([*sign_offs, _MORE_SIGN_OFFS]), re.IGNORECASE),
        re.compile(rf"(?:{devices})(?: [\w-]+){{0,4}}"),
    )
