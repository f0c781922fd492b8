"""Styled letters as plain ones, without the invisible characters that no script needs."""

import re
import unicodedata

# Mathematical alphabets, circled and squared letters, and full-width letters and digits.
_STYLED_RANGES = (
    "\U0001d400-\U0001d7ff\u24b6-\u24e9\U0001f130-\U0001f149\uff10-\uff19\uff21-\uff3a\uff41-\uff5a"
)
# Letters that the mathematical alphabets borrow. Alone they are symbols, such as the real numbers.
_BORROWED = "ℂℊℋℌℍℎℐℑℒℕℙℚℛℜℝℤℨℬℭℯℰℱℳℴ"
# Chinese and Japanese write these too, so they are folded only after a styled letter.
_WIDE_PUNCTUATION = "\u3000\uff01-\uff0f\uff1a-\uff20"
_STYLED = re.compile(
    f"[{_BORROWED}]?[{_STYLED_RANGES}][{_STYLED_RANGES}{_BORROWED}{_WIDE_PUNCTUATION}]*"
)
_SMALL_CAPITALS = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢ"
_FROM_SMALL_CAPITALS = str.maketrans(_SMALL_CAPITALS, "abcdefghijklmnopqrstuvwyz")
# Phonetic script has some of the small capitals. These it does not have.
_ONLY_A_STYLE = re.compile("[ᴀᴄᴅᴇꜰᴊᴋᴍᴏᴘꜱᴛᴜᴠᴡᴢ]")
# Letters on a black circle or square, which Unicode does not decompose.
_FROM_BLACK_SHAPES = {
    first + index: ord("A") + index for first in (0x1F150, 0x1F170) for index in range(26)
}
_BLACK_SHAPES = re.compile("[\U0001f150-\U0001f169\U0001f170-\U0001f189]{2,}")

# Soft hyphens, direction marks, word joiners, byte order marks and fillers.
_NEVER_NEEDED = re.compile(
    "[\u00ad\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff\u3164]"
)
# Joiners shape Persian and Indic words and emoji, a zero-width space divides Thai words, and tags
# and variation selectors make flags and emoji.
_SOMETIMES_NEEDED = re.compile(
    "[\u200b-\u200d\u034f\u180e\ufe00-\ufe0f\U000e0001-\U000e007f\U000e0100-\U000e01ef]+"
)
_SCRIPTS_WITHOUT_JOINERS = ("LATIN", "CYRILLIC", "GREEK")
_SCRIPTS_WITHOUT_SPACES = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_KEYCAP = "\u20e3"


def plain_letters(text: str) -> str:
    if text.isascii():
        return text
    text = _STYLED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _BLACK_SHAPES.sub(lambda run: run[0].translate(_FROM_BLACK_SHAPES), text)
    if _ONLY_A_STYLE.search(text):
        text = text.translate(_FROM_SMALL_CAPITALS)
    return _SOMETIMES_NEEDED.sub(_kept_if_needed, _NEVER_NEEDED.sub("", text))


def _kept_if_needed(run: re.Match[str]) -> str:
    """Return a run of invisible characters if the character before it needs them, else ""."""
    before = run.string[run.start() - 1] if run.start() else " "
    if run.string.startswith(_KEYCAP, run.end()):
        return run[0]
    if before.isascii() or _script(before) in _SCRIPTS_WITHOUT_JOINERS:
        return ""
    return run[0] if _script(before) in _SCRIPTS_WITHOUT_SPACES else run[0].replace("\u200b", "")


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]
