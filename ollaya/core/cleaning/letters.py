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
_ZERO_WIDTH_SPACE = "\u200b"
# A word with something invisible after every letter, as written to get past a filter.
_LETTER_BY_LETTER = re.compile(r"\b(?:[^\W\d][\u200b-\u200d]++){2,}+")


def plain_letters(text: str) -> str:
    if text.isascii():
        return text
    text = _STYLED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _BLACK_SHAPES.sub(lambda run: run[0].translate(_FROM_BLACK_SHAPES), text)
    if _ONLY_A_STYLE.search(text):
        text = text.translate(_FROM_SMALL_CAPITALS)
    text = _LETTER_BY_LETTER.sub(_without_spaces, _NEVER_NEEDED.sub("", text))
    return _SOMETIMES_NEEDED.sub(_kept_if_needed, text)


def _without_spaces(word: re.Match[str]) -> str:
    is_spaced_script = _script(word[0][0]) in _SCRIPTS_WITHOUT_JOINERS
    return word[0].replace(_ZERO_WIDTH_SPACE, "") if is_spaced_script else word[0]


def _kept_if_needed(run: re.Match[str]) -> str:
    """Return what stands for a run of invisible characters: those that are needed, or a space."""
    before = run.string[run.start() - 1] if run.start() else " "
    after = run.string[run.end() : run.end() + 1]
    if after == _KEYCAP or _script(before) in _SCRIPTS_WITHOUT_SPACES:
        return run[0]
    divides_words = _ZERO_WIDTH_SPACE in run[0] and not before.isspace() and after.isalnum()
    space = " " if divides_words else ""
    if before.isascii() or _script(before) in _SCRIPTS_WITHOUT_JOINERS:
        return space
    return run[0].replace(_ZERO_WIDTH_SPACE, "") + space


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]
