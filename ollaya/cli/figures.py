"""The results of `eval`, `calibrate` and `teach` as tables, with a column per question."""

from collections.abc import Callable, Mapping

from ollaya.util.jsontext import JsonObject

_DOUBTFUL_ROWS = 10
Rows = list[list[str]]
_Measures = dict[str, Callable[[JsonObject], str]]


def evaluation(result: JsonObject) -> list[Rows]:
    measures = _quality("accuracy") | {
        f"for precision {result['precision']:g}": _threshold,
        "median latency": lambda figures: f"{figures['median_ms']:.1f} ms",
    }
    against = result["against"]
    outside: _Measures = {"rows": _number("rows", "d"), "declined": _number("declined")}
    tables = []
    for run in filter(None, (result, against)):
        if run["questions"]:
            tables.append(_table(run["model"], run["questions"], measures))
            tables += classes(run["questions"])
        if run["out_of_scope"]:
            tables.append(_table(f"not an option of {run['model']}", run["out_of_scope"], outside))
    if "cascade" in result:
        tables += _cascade(result["cascade"])
    if against:
        comparison: _Measures = {
            "rows": _number("rows", "d"),
            "accuracy on the same rows": lambda figures: (
                "{:.3f} against {:.3f}".format(*both) if (both := figures["accuracies"]) else ""
            ),
            "same answer": _number("same_answer"),
            "mean change in probability": _number("mean_change", ".4f"),
            "largest change": _number("largest_change", ".4f"),
            "median latency": lambda figures: "{:.1f} ms against {:.1f} ms".format(
                *figures["median_ms"]
            ),
        }
        tables.append(
            _table(
                f"{result['model']} against {against['model']}", against["agreement"], comparison
            )
        )
    return tables


def calibration(by_type: JsonObject) -> Rows:
    def change(key: str) -> Callable[[JsonObject], str]:
        return lambda figures: f"{figures['before'][key]:.3f} to {figures['after'][key]:.3f}"

    measures: _Measures = {
        "rows": lambda figures: str(figures["before"]["rows"]),
        "temperature": _number("temperature"),
        "log loss, held out": change("log_loss"),
        "calibration error, held out": change("calibration_error"),
    }
    return _table("type", by_type, measures)


def fitted_questions(questions: JsonObject, word: str) -> Rows:
    own = {
        "commonest class": _number("commonest_share"),
        "abstains below confidence": _number("min_confidence", ".4f"),
    }
    return _table("question", questions, _quality(word) | own)


def classes(questions: JsonObject) -> list[Rows]:
    """Return a table for each question, with a row for each of its classes."""
    measures = {
        "rows": _number("rows", "d"),
        **{key: _number(key) for key in ("recall", "precision")},
    }
    return [
        [
            [key, *measures],
            *(
                [name, *(show(own) or "-" for show in measures.values())]
                for name, own in figures["classes"].items()
            ),
        ]
        for key, figures in questions.items()
    ]


def doubtful_labels(questions: JsonObject) -> list[Rows]:
    tables = []
    for key, figures in questions.items():
        found = figures["doubtful_labels"]
        rows = [[d["row"], d["label"], f"{d['answer']} {d['probability']:.2f}"] for d in found]
        if more := len(rows[_DOUBTFUL_ROWS:]):
            rows[_DOUBTFUL_ROWS:] = [[f"and {more} more, in --report", "", ""]]
        if rows:
            tables.append([[f"{key} looks wrong in", "label", "rather"], *rows])
    return tables


def additions(added: JsonObject | None) -> list[Rows]:
    """Return what `teach --add` changed."""
    if not added:
        return []

    def change(key: str) -> Callable[[JsonObject], str]:
        return lambda own: (
            "{before:.3f} to {after:.3f} on {rows}".format(**own[key]) if own[key] else ""
        )

    measures: _Measures = {
        "earlier rows, held out": change("earlier_rows"),
        "new rows, held out": change("new_rows"),
        "new rows that it had wrong": lambda own: str(own["corrected"]),
        "of those, right now": lambda own: str(own["corrected"] - len(own["still_wrong"])),
    }
    tables = [_table("before and after", added["questions"], measures)]
    if changed := added["changed_labels"]:
        rows = [[each[key] for key in ("row", "question", "from", "to")] for each in changed]
        tables.append([["changed label in", "question", "from", "to"], *rows])
    for key, own in added["questions"].items():
        if rows := [[each["row"], each["label"], each["answer"]] for each in own["still_wrong"]]:
            tables.append([[f"{key} is still wrong in", "label", "answer"], *rows])
    return tables


def _cascade(cascade: JsonObject) -> list[Rows]:
    stages = [
        [each["model"], str(each["answers"]), f"{each['share']:.3f}", _number("accuracy")(each)]
        for each in cascade["stages"]
    ]
    title = "to keep the fallback's accuracy"
    advice = [[title, "no threshold is known"]]
    if cut := cascade["threshold"]:
        advice = [
            [title, f"PARAMETER min_confidence {cut['min_confidence']:.4f}"],
            ["share sent on", f"{cut['sent_on']:.3f}"],
            ["accuracy on these rows", f"{cut['accuracy']:.3f}"],
            ["the fallback's alone", f"{cut['fallback_accuracy']:.3f}"],
        ]
    return [[["stage", "answers", "share", "accuracy"], *stages], advice]


def _quality(word: str) -> _Measures:
    return {
        "rows": _number("rows", "d"),
        f"{word} (95% interval)": lambda f: "{:.3f} ({:.2f} to {:.2f})".format(
            f[word], *f[f"{word}_interval"]
        ),
        "macro F1": _number("macro_f1"),
        "mean level error": _number("mean_level_error"),
        "log loss": _number("log_loss"),
        "calibration error": _number("calibration_error"),
        "answered": _number("answered"),
        f"{word} of those": _number(f"answered_{word}"),
    }


def _threshold(figures: JsonObject) -> str:
    if not (cut := figures["threshold"]):
        return "not reached"
    # A noul has no `confidence` on the wire, and a file of answers has only probabilities.
    also = "" if figures["type"] == "noul" else f" (confidence {cut['confidence']:.4f})"
    return f"probability >= {cut['probability']:.4f}{also} keeps {cut['coverage']:.0%}"


def _number(key: str, style: str = ".3f") -> Callable[[JsonObject], str]:
    return lambda figures: "" if figures[key] is None else format(figures[key], style)


def _table(corner: str, columns: Mapping[str, JsonObject], measures: _Measures) -> Rows:
    rows = [[name, *map(show, columns.values())] for name, show in measures.items()]
    return [[corner, *columns], *(row for row in rows if any(row[1:]))]
