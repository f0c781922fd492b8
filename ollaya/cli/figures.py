"""The results of `eval`, `calibrate` and `teach` as tables, with a column per question."""

from collections.abc import Mapping, Sequence

from ollaya.evaluation.evaluate import Assessment, ModelFigures
from ollaya.evaluation.figures import (
    Agreement,
    CascadeFigures,
    DoubtfulLabel,
    Quality,
    QuestionFigures,
    TemperatureFigures,
)
from ollaya.teaching.adding import AccuracyChange, QuestionChange
from ollaya.teaching.choosing.search import TrialFigures
from ollaya.teaching.summary import Addition, TeachSummary

_DOUBTFUL_ROWS = 10
_SHOWN_CHARACTERS = 70
Rows = list[list[str]]
# One question's column: a cell by the name of its row.
_Column = dict[str, str]


def evaluation(assessment: Assessment) -> list[Rows]:
    tables = _of_model(assessment.figures, assessment.precision)
    if assessment.against:
        tables += _of_model(assessment.against, assessment.precision)
    if assessment.cascade:
        tables += _cascade(assessment.cascade)
    if assessment.against:
        title = f"{assessment.figures.model} against {assessment.against.model}"
        tables.append(_table(title, {k: _agreement(a) for k, a in assessment.agreement.items()}))
    return tables


def calibration(by_type: Mapping[str, TemperatureFigures]) -> Rows:
    def column(figures: TemperatureFigures) -> _Column:
        before = figures.before
        after = figures.after
        return {
            "rows": str(before.rows),
            "temperature": _number(figures.temperature),
            "log loss, held out": f"{before.log_loss:.3f} to {after.log_loss:.3f}",
            "calibration error, held out": (
                f"{before.calibration_error:.3f} to {after.calibration_error:.3f}"
            ),
        }

    return _table("type", {kind: column(figures) for kind, figures in by_type.items()})


def teaching(summary: TeachSummary) -> list[Rows]:
    """Return the cross-validated figures, and a table of classes for each question."""
    columns = {
        key: _quality(figures.quality, summary.measure)
        | {
            "commonest class": _number(figures.commonest_share),
            "abstains below confidence": _number(figures.min_confidence, ".4f"),
        }
        for key, figures in summary.questions.items()
    }
    classes = [_classes(key, figures.quality) for key, figures in summary.questions.items()]
    return [_table("question", columns), *classes] if columns else []


def readers(trials: Sequence[TrialFigures], measure: str) -> Rows:
    """Return the sets of readers that `teach` tried."""
    rows = [
        [
            " + ".join(each.readers) + (", untaught" if each.is_untaught else ""),
            str(each.rows),
            _number(each.accuracy) or "-",
            "-" if each.milliseconds is None else f"{each.milliseconds:.0f} ms",
            f"{each.megabytes} MB",
            "chosen" if each.is_chosen else "",
        ]
        for each in trials
    ]
    return [["readers", "rows", measure, "time a row", "memory", ""], *rows]


def doubtful_labels(question: str, found: Sequence[DoubtfulLabel]) -> Rows:
    rows = [
        [each.row, each.label, f"{each.answer} {each.probability:.2f}", _shortened(each.text)]
        for each in found
    ]
    if more := len(rows[_DOUBTFUL_ROWS:]):
        rows[_DOUBTFUL_ROWS:] = [[f"and {more} more, in --report", "", "", ""]]
    return [[f"{question} looks wrong in", "label", "rather", "text"], *rows]


def addition(added: Addition) -> list[Rows]:
    """Return what `teach --add` changed."""
    tables = [_table("before and after", {k: _change(c) for k, c in added.questions.items()})]
    if added.changed_labels:
        header = ["changed label in", "question", "from", "to"]
        tables.append([header, *map(list, added.changed_labels)])
    for key, change in added.questions.items():
        if rows := [[each.row, each.label, each.answer] for each in change.still_wrong]:
            tables.append([[f"{key} is still wrong in", "label", "answer"], *rows])
    return tables


def _of_model(figures: ModelFigures, precision: float) -> list[Rows]:
    tables = []
    if figures.questions:
        columns = {
            key: _quality(each.quality, "accuracy")
            | {
                f"for precision {precision:g}": _threshold(each),
                "median latency": f"{each.median_ms:.1f} ms",
            }
            for key, each in figures.questions.items()
        }
        tables.append(_table(figures.model, columns))
        tables += (_classes(key, each.quality) for key, each in figures.questions.items())
    if figures.out_of_scope:
        outside = {
            key: {"rows": str(each.rows), "declined": _number(each.declined)}
            for key, each in figures.out_of_scope.items()
        }
        tables.append(_table(f"not an option of {figures.model}", outside))
    return tables


def _quality(quality: Quality, measure: str) -> _Column:
    low, high = quality.accuracy_interval
    return {
        "rows": str(quality.rows),
        f"{measure} (95% interval)": f"{quality.accuracy:.3f} ({low:.2f} to {high:.2f})",
        "macro F1": _number(quality.macro_f1),
        "mean level error": _number(quality.mean_level_error),
        "log loss": _number(quality.log_loss),
        "calibration error": _number(quality.calibration_error),
        "answered": _number(quality.answered),
        f"{measure} of those": _number(quality.answered_accuracy),
    }


def _classes(question: str, quality: Quality) -> Rows:
    rows = [
        [name, str(each.rows), _number(each.recall) or "-", _number(each.precision) or "-"]
        for name, each in quality.classes.items()
    ]
    return [[question, "rows", "recall", "precision"], *rows]


def _threshold(figures: QuestionFigures) -> str:
    if not (cut := figures.threshold):
        return "not reached"
    # A noul has no `confidence` on the wire, and a file of answers has only probabilities.
    also = "" if figures.quality.type == "noul" else f" (confidence {cut.confidence:.4f})"
    return f"probability >= {cut.probability:.4f}{also} keeps {cut.coverage:.0%}"


def _agreement(agreement: Agreement) -> _Column:
    return {
        "rows": str(agreement.rows),
        "accuracy on the same rows": " against ".join(map(_number, agreement.accuracies or ())),
        "same answer": _number(agreement.same_answer),
        "mean change in probability": _number(agreement.mean_change, ".4f"),
        "largest change": _number(agreement.largest_change, ".4f"),
        "median latency": " against ".join(f"{each:.1f} ms" for each in agreement.median_ms),
    }


def _change(change: QuestionChange) -> _Column:
    def before_and_after(own: AccuracyChange | None) -> str:
        return f"{own.before:.3f} to {own.after:.3f} on {own.rows}" if own else ""

    return {
        "earlier rows, held out": before_and_after(change.earlier_rows),
        "new rows, held out": before_and_after(change.new_rows),
        "new rows that it had wrong": str(change.corrected),
        "of those, right now": str(change.corrected - len(change.still_wrong)),
    }


def _cascade(cascade: CascadeFigures) -> list[Rows]:
    stages = [
        [each.model, str(each.answers), _number(each.share), _number(each.accuracy)]
        for each in cascade.stages
    ]
    title = "to keep the fallback's accuracy"
    advice = [[title, "no threshold is known"]]
    if cut := cascade.threshold:
        advice = [
            [title, f"PARAMETER min_confidence {cut.min_confidence:.4f}"],
            ["share sent on", _number(cut.sent_on)],
            ["accuracy on these rows", _number(cut.accuracy)],
            ["the fallback's alone", _number(cut.fallback_accuracy)],
        ]
    return [[["stage", "answers", "share", "accuracy"], *stages], advice]


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def _number(value: float | None, style: str = ".3f") -> str:
    return "" if value is None else format(value, style)


def _table(corner: str, columns: Mapping[str, _Column]) -> Rows:
    """Return the columns side by side, without the rows that are empty in all of them."""
    names = next(iter(columns.values()), ())
    rows = [[name, *(column[name] for column in columns.values())] for name in names]
    return [[corner, *columns], *(row for row in rows if any(row[1:]))]
