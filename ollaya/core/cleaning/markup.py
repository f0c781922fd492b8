"""The text of an HTML mail or page, with its links' targets and its images' descriptions."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple

from ollaya.core.cleaning.quotations import is_attribution


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BLOCKS = _names(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li main menu
    nav ol option p pre section summary table tbody tfoot thead title tr ul"""
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_CODE = _names("script style")
_SPACED = _names("td th button label textarea select")
_INLINE = _names(
    """a abbr acronym audio b bdi bdo big canvas circle cite code colgroup data del dfn em font g i
    iframe ins kbd map mark noscript object optgroup path picture q rect s samp small span strike
    strong sub sup svg template time tt u var video xml"""
)
_ELEMENTS = _BLOCKS | _VOID | _CODE | _SPACED | _INLINE
_VALUELESS_ATTRIBUTES = _names(
    """allowfullscreen alt amp async autofocus autoplay border checked class controls crossorigin
    defer disabled download hidden itemscope loop multiple muted noshade novalidate nowrap open
    readonly required selected style"""
)
# Without these, "10<sup>2</sup>" would read as 102.
_MARKS = {"sup": "^", "sub": "_"}

_DECLARES_HTML = re.compile(r"(?i)(?:<\?xml[^>]{0,200}>\s*)?<(?:!doctype html|html[\s>])")
_END_TAG = re.compile(r"</\w+>")
_ENDS_IN_AN_END_TAG = re.compile(r"(?i)</\w+>(?:\s*<(?:br|hr|img)\b[^<>]*>)*\Z")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
# Some programs cite a forwarded mail as they cite one that is answered.
_FORWARD = re.compile(r"(?i)forwarded|weitergeleitet|reenviado|transféré|réexpédié|inoltrato")
_DEEPEST_QUOTE = 3


class _Line(NamedTuple):
    text: str
    # How many blockquotes it is in, and whether one of them says that it cites something.
    depth: int
    is_cited: bool


class _Element(NamedTuple):
    tag: str
    is_cited: bool
    # A link's target.
    href: str


class Page(NamedTuple):
    """A document's text, and whether a cited quotation at its end was left out of that."""

    text: str
    lost_quotation: bool = False


def read_document(text: str) -> Page | None:
    """Return the text of a whole HTML document, or None for a text that only has markup in it."""
    markup = text.lstrip("\ufeff").strip()
    if not markup.startswith("<"):
        return None
    is_declared = _DECLARES_HTML.match(markup) and _END_TAG.search(markup)
    if not (is_declared or _ENDS_IN_AN_END_TAG.search(markup[-1000:])):
        return None
    reader = _read(markup)
    return _page(reader.lines) if reader and (is_declared or not reader.has_bare_text) else None


def html_text(markup: str) -> str:
    """Return the text of something that is known to be HTML."""
    reader = _read(markup)
    return _page(reader.lines).text if reader else markup


def _read(markup: str) -> "_Reader | None":
    reader = _Reader()
    try:
        reader.feed(markup + "\n")
    except AssertionError:  # How the parser rejects a malformed `<![` section.
        return None
    # This is an unfinished tag or comment. `close` would take quadratic time over it.
    reader.keep(reader.rawdata)
    reader.end_line()
    return reader


def _page(lines: list[_Line]) -> Page:
    """Return the lines with `> ` before quoted ones, and without a cited quotation at the end."""
    end = len(lines)
    while end and (lines[end - 1].is_cited or not lines[end - 1].text):
        end -= 1
    above = lines[:end]
    cited = [line for line in lines[end:] if line.text]
    is_forward = any(_FORWARD.search(line.text) for line in [*above[-1:], *cited[:1]])
    if above and is_attribution(above[-1].text):
        above.pop()
    loses_quotation = bool(cited) and not is_forward and any(line.text for line in above)
    kept = above if loses_quotation else lines
    marked = (("> " * min(line.depth, _DEEPEST_QUOTE) + line.text).strip() for line in kept)
    return Page("\n".join(marked).strip(), loses_quotation)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[_Line] = []
        # Whether some text is outside every element.
        self.has_bare_text = False
        self._pieces: list[str] = []
        self._open: list[_Element] = []
        self._open_count: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        written = self.get_starttag_text() or ""
        is_prose = any(
            value is None and name not in _VALUELESS_ATTRIBUTES and "-" not in name
            for name, value in attrs
        )
        # Such as <ann@example.com>, or the middle of "a<b and c>d".
        if is_prose or not _is_element(tag):
            self.keep(written)
            return
        given = {name: value or "" for name, value in attrs}
        if tag == "br" or tag in _BLOCKS:
            self.end_line(keep_empty=tag == "br")
        self._pieces.append(" " if tag in _SPACED else _MARKS.get(tag, ""))
        if given.get("alt"):
            self._pieces.append(f" {given['alt']} ")
        if tag not in _VOID:
            cites = tag == "blockquote" and (given.get("type") == "cite" or "cite" in given)
            href = given.get("href", "") if tag == "a" else ""
            self._open.append(_Element(tag, cites or self._is_cited, href))
            self._open_count[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if not _is_element(tag):
            self._pieces.append(" ")
        if tag in _BLOCKS:
            self.end_line()
        closed = None
        while closed != tag and self._open_count[tag]:
            closed, _, href = self._open.pop()
            self._open_count[closed] -= 1
            is_shown = self._pieces and self._pieces[-1].strip() == href.removeprefix("mailto:")
            if href and not (is_shown or href.startswith(("#", "data:"))):
                self._pieces.append(f" ({href})")

    def handle_data(self, data: str) -> None:
        if not (self._open and self._open[-1].tag in _CODE):
            self.keep(data)

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.keep(data.removeprefix("CDATA["))

    def keep(self, text: str) -> None:
        self.has_bare_text |= not self._open and bool(text.strip())
        first, *others = text.split("\n") if self._open_count["pre"] else [text]
        self._pieces.append(first)
        for line in others:
            self.end_line()
            self._pieces.append(line)

    def end_line(self, *, keep_empty: bool = False) -> None:
        text = _SPACES.sub(" ", "".join(self._pieces)).strip()
        self._pieces.clear()
        if text or (keep_empty and self.lines and self.lines[-1].text):
            self.lines.append(_Line(text, self._open_count["blockquote"], self._is_cited))

    @property
    def _is_cited(self) -> bool:
        return bool(self._open) and self._open[-1].is_cited


def _is_element(tag: str) -> bool:
    """Whether it is one of HTML's elements, or a prefixed one such as Outlook's `o:p`."""
    return tag in _ELEMENTS or bool(re.fullmatch(r"[a-z]\w?:[a-z]+", tag))
