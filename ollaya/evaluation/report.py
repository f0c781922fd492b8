"""An evaluation as one self-contained page. Everything that a user wrote is escaped here."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from PIL import Image

from ollaya.backends.images import pixels, size_within
from ollaya.core.levels import option_names
from ollaya.core.questions import as_text
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import Outcome
from ollaya.util.imagefiles import open_images

_MISTAKES = 10
_STATE_CHARACTERS = 400
_MOST_CLASSES = 30
_SIDE = 260
_MARGIN = 44
_THUMBNAIL_SIDE = 160
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #1c2430 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dde4;
  text-align: left; vertical-align: top }
.matrix td { text-align: center }
.matrix tr:first-child th:not(:first-child) { writing-mode: vertical-rl }
figure { display: inline-block; margin: 1rem 2rem 0 0; max-width: 24rem; vertical-align: top }
figcaption { color: #4b5665 } svg { font-size: 12px; max-width: 100% }
.grid { stroke: #e3e7ec } .guide { stroke: #4b5665; stroke-dasharray: 4 4 }
polyline { fill: none; stroke: #1f6fc5; stroke-width: 2 }
circle { fill: #1f6fc5; fill-opacity: .75 }
</style>"""

Point = tuple[float, float]


def page(
    title: str,
    tables: Iterable[Sequence[Sequence[str]]],
    groups: Mapping[str, Sequence[Outcome]],
    precision: float,
) -> str:
    parts = [_HEAD, f"<title>{escape(title)}</title><h1>{escape(title)}</h1>", *map(_table, tables)]
    for question, outcomes in groups.items():
        parts += [
            f"<h2>{escape(question)}</h2>",
            _reliability(outcomes),
            _coverage(outcomes, precision),
            "<h3>Confusion</h3>",
            _confusion(outcomes),
            "<h3>Labels that look wrong</h3>",
            _rows(doubtful := metrics.doubtful(outcomes)),
            "<h3>Most confident other mistakes</h3>",
            _rows(_mistakes(outcomes, doubtful)),
        ]
    return "\n".join(parts) + "\n</html>\n"


class _Markup(str):
    """HTML that we wrote, which is not escaped."""


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{c if isinstance(c, _Markup) else escape(c)}</{tag}>" for c in row)
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    )
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _reliability(outcomes: Sequence[Outcome]) -> str:
    bins = metrics.reliability(outcomes)
    marks = [_line((0, 0), (1, 1), "guide"), _curve((b.probability, b.accuracy) for b in bins)]
    for found in bins:
        (x, y) = _place((found.probability, found.accuracy))
        radius = 2 + 12 * (found.rows / len(outcomes)) ** 0.5
        marks.append(
            f'<circle cx="{x}" cy="{y}" r="{radius:.1f}"><title>{found.rows} rows</title></circle>'
        )
    caption = (
        "Reliability. Points under the dashed line are overconfident; a larger point is more rows."
    )
    return _chart(marks, "Probability of the answer", "Share that is right", caption)


def _coverage(outcomes: Sequence[Outcome], precision: float) -> str:
    points = [(cut.coverage, cut.precision) for cut in metrics.cuts(outcomes)]
    marks = [_line((0, precision), (1, precision), "guide"), _curve([(0, points[0][1]), *points])]
    caption = (
        "Precision and coverage, keeping the most confident answers first. The dashed line is "
        f"{precision:g}."
    )
    return _chart(marks, "Share of rows kept", "Precision", caption)


def _chart(marks: Sequence[str], across: str, up: str, caption: str) -> str:
    frame = []
    for tick in 0, 0.25, 0.5, 0.75, 1:
        x, y = _place((tick, tick))
        frame += [
            _line((tick, 0), (tick, 1), "grid"),
            _line((0, tick), (1, tick), "grid"),
            f'<text x="{x}" y="{_SIDE + 32}" text-anchor="middle">{tick}</text>',
            f'<text x="{_MARGIN - 4}" y="{y + 4}" text-anchor="end">{tick}</text>',
        ]
    x, y = _place((0.5, 0.5))
    frame += [
        f'<text x="{x}" y="{_SIDE + 50}" text-anchor="middle">{across}</text>',
        f'<text transform="translate(10 {y}) rotate(-90)" text-anchor="middle">{up}</text>',
    ]
    size = f'width="{_SIDE + _MARGIN + 16}" height="{_SIDE + 56}"'
    return (
        f'<figure><svg {size} role="img" '
        f'aria-label="{caption}">{"".join([*frame, *marks])}</svg>'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _place(point: Point) -> Point:
    return round(_MARGIN + point[0] * _SIDE, 1), round(16 + (1 - point[1]) * _SIDE, 1)


def _line(start: Point, end: Point, style: str) -> str:
    (x1, y1) = _place(start)
    (x2, y2) = _place(end)
    return f'<line class="{style}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _curve(points: Iterable[Point]) -> str:
    return f'<polyline points="{" ".join(f"{x},{y}" for x, y in map(_place, points))}"/>'


def _confusion(outcomes: Sequence[Outcome]) -> str:
    counts = metrics.confusion(outcomes)
    occurring = {name for pair in counts for name in pair}
    names = [
        n
        for n in dict.fromkeys(key for o in outcomes for key in option_names(o.question))
        if n in occurring
    ]
    if len(names) > _MOST_CLASSES:
        wrong = [[*pair, str(count)] for pair, count in counts.most_common() if pair[0] != pair[1]]
        return _table([["Label", "Answer", "Rows"], *wrong[:_MOST_CLASSES]])

    def cell(label: str, answer: str) -> str:
        colour = "31 111 197" if label == answer else "214 96 31"
        count = counts[label, answer]
        return (
            f'<td style="background: rgb({colour} / '
            f'{0.6 * (count / max(counts.values())) ** 0.5:.2f})">{count or ""}</td>'
        )

    lines = ["<th>Label ↓ Answer →</th>" + "".join(f"<th>{escape(name)}</th>" for name in names)]
    lines += [
        f"<th>{escape(label)}</th>" + "".join(cell(label, name) for name in names)
        for label in names
    ]
    return (
        '<div class="scroll"><table '
        f'class="matrix"><tr>{"</tr><tr>".join(lines)}</tr></table></div>'
    )


def _mistakes(outcomes: Sequence[Outcome], shown: Sequence[Outcome]) -> list[Outcome]:
    left_out = {outcome.example.id for outcome in shown}
    wrong = (o for o in outcomes if not o.is_right and o.example.id not in left_out)
    return sorted(wrong, key=lambda o: -max(o.probabilities))[:_MISTAKES]


def _rows(outcomes: Sequence[Outcome]) -> str:
    rows = [
        [
            o.example.where,
            _thumbnail(o) if o.example.photo else as_text(o.example.state)[:_STATE_CHARACTERS],
            o.name(o.label),
            o.name(o.answer),
            f"{max(o.probabilities):.2f}",
        ]
        for o in outcomes
    ]
    return (
        _table([["Row", "State", "Label", "Answer", "Probability"], *rows])
        if rows
        else "<p>None.</p>"
    )


def _thumbnail(outcome: Outcome) -> _Markup:
    (image,) = open_images(outcome.example.images)
    file = io.BytesIO()
    Image.fromarray(pixels(image, size_within(image, _THUMBNAIL_SIDE))).save(file, "JPEG")
    encoded = base64.b64encode(file.getvalue()).decode()
    return _Markup(f'<img alt="The photo" src="data:image/jpeg;base64,{encoded}">')
