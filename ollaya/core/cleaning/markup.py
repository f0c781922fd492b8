"""The visible text of an HTML mail or page."""

import re
from collections import Counter
from html.parser import HTMLParser

_OPENS_AS_HTML = re.compile(
    r"(?i)[\s\ufeff]*<(!doctype html|!--|\?xml[^>]{0,200}>\s*<(!doctype )?html|(html|head|body|meta"
    r"|style|div|p|table|span|font|center|h[1-6]|ul|ol|b|strong|blockquote|section)[\s>])"
)
_LAYOUT_TAG = re.compile(r"(?i)<br\s?/?>|</(?:p|div|td|li|h[1-6]|body|html)>")
_ANY_END_TAG = re.compile(r"</\w+>")
_HIDING_STYLE = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")

_NEVER_SHOWN = {"script", "style", "title", "template", "xml", "svg"}
_WITHOUT_END = {"area", "base", "br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"}
# A tag of the same name ends these, where their end tag is left out.
_ENDED_BY_NEXT = {"p", "li", "td", "th", "tr", "option"}
_BLOCKS = {"p", "div", "tr", "li", "table", "ul", "ol", "hr", "pre", "blockquote", "dt", "dd"}
_BLOCKS |= {"h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "center"}
_DEEPEST_QUOTE = 3


def visible_text(text: str) -> str:
    """Return what a browser would show, with `> ` before quoted lines. Other text is unchanged."""
    if "<" not in text or not _is_html(text):
        return text
    reader = _Reader()
    # `close` is not called: on unfinished tags it takes quadratic time, and browsers drop those.
    try:
        reader.feed(text + "\n")
    except AssertionError:  # How the parser rejects a malformed `<![` section.
        return text
    reader.end_line()
    return "\n".join(reader.lines).strip()


def _is_html(text: str) -> bool:
    """Whether the text is a document, rather than a message that mentions or quotes some tags."""
    if _OPENS_AS_HTML.match(text):
        return bool(_ANY_END_TAG.search(text) or _LAYOUT_TAG.search(text))
    if "`" in text:
        return False
    # Mail programs leave the first line bare, and break the lines after it with tags.
    tags = _LAYOUT_TAG.findall(text)
    return len(tags) >= 2 and len(tags) > text.count("\n")


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._words: list[str] = []
        # The open elements, each with whether it is hidden or inside a hidden one.
        self._open: list[tuple[str, bool]] = []
        self._open_count: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _ENDED_BY_NEXT and self._open and self._open[-1][0] == tag:
            self.handle_endtag(tag)
        if tag == "br" or tag in _BLOCKS:
            self.end_line(keep_empty=tag == "br")
        elif tag in ("td", "th"):
            self._words.append(" ")
        if tag not in _WITHOUT_END:
            given = dict(attrs)
            hides = "hidden" in given or _HIDING_STYLE.search(given.get("style") or "")
            self._open.append((tag, self._is_hidden or tag in _NEVER_SHOWN or bool(hides)))
            self._open_count[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS:
            self.end_line()
        closed = None
        while closed != tag and self._open_count[tag]:
            closed, _ = self._open.pop()
            self._open_count[closed] -= 1

    def handle_data(self, data: str) -> None:
        if self._is_hidden:
            return
        first, *others = data.split("\n") if self._open_count["pre"] else [data]
        self._words.append(first)
        for line in others:
            self.end_line()
            self._words.append(line)

    def end_line(self, *, keep_empty: bool = False) -> None:
        line = _SPACES.sub(" ", "".join(self._words)).strip()
        self._words.clear()
        if line or (keep_empty and self.lines and self.lines[-1]):
            depth = min(self._open_count["blockquote"], _DEEPEST_QUOTE)
            self.lines.append(("> " * depth + line).strip())

    @property
    def _is_hidden(self) -> bool:
        return bool(self._open) and self._open[-1][1]
