"""The columns that `run --input` adds to a table."""

from collections.abc import Collection, Iterable

from ollaya.core import levels
from ollaya.core.results import Answer, Decision
from ollaya.core.winner import best_option, shares, winner
from ollaya.core.wire import answer_json
from ollaya.tables.names import fold
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

_PER_ROW = ("state_truncated", "error")


def added_columns(
    questions: JsonObject,
    may_abstain: bool,
    unanswerable: Collection[str],
    taken: Iterable[str],
    *,
    has_fallback: bool,
) -> dict[str, str]:
    """Return the columns of answers, each with the name that it gets beside the `taken` ones."""
    groups = []
    for key, question in questions.items():
        kind = question.get("type") if isinstance(question, dict) else None
        parts = ["probability", "score"] if kind == "score" else ["probability"]
        if may_abstain or key in unanswerable:
            parts.append("abstain")
        if may_abstain and kind != "noul":
            parts += ["runner_up", "runner_up_probability"]
        if has_fallback:
            parts.append("model")
        groups.append([key, *(f"{key}_{part}" for part in parts)])
    groups += [[name] for name in _PER_ROW]
    names = distinct(groups, taken)
    if len(set(names.values())) < sum(map(len, groups)):
        raise InvalidInput("two columns of answers would have the same name; rename a question")
    return names


def distinct(groups: Iterable[list[str]], taken: Iterable[str]) -> dict[str, str]:
    """Return a name for each column that none of the `taken` ones has.

    Where the input has one of a group's names already, all of the group get a prefix.
    """
    folded = set(map(fold, taken))
    chosen = dict[str, str]()
    for group in groups:
        prefix = ""
        while any(fold(prefix + name) in folded for name in group):
            prefix += "ollaya_"
        chosen |= {name: prefix + name for name in group}
    return chosen


def json_fields(result: Decision | str) -> JsonObject:
    """Return what is added to a row of JSON, given its decision or why it has none."""
    if isinstance(result, str):
        return {"answers": None, "state_truncated": None, "error": result}
    answers = {key: answer_json(answer) for key, answer in result.answers.items()}
    return {"answers": answers, "state_truncated": result.state_truncated, "error": None}


def cells(result: Decision | str) -> JsonObject:
    """Return a row's added cells by column, given its decision or why it has none."""
    if isinstance(result, str):
        return {"error": result}
    found: JsonObject = {"state_truncated": result.state_truncated}
    for key, answer in result.answers.items():
        found |= _answer_cells(key, answer)
    return found


def _answer_cells(key: str, answer: Answer) -> JsonObject:
    found: JsonObject = {f"{key}_abstain": answer.abstain} if answer.may_abstain else {}
    if answer.model:
        found[f"{key}_model"] = answer.model
    if answer.abstain == "unanswerable":
        # It has no best guess, and the first option must not pass for one.
        return found
    by_option = shares(answer)
    best = best_option(answer)
    found |= {key: levels.shown(answer, best), f"{key}_probability": by_option[best]}
    if answer.type == "score":
        found[f"{key}_score"] = levels.mean(answer)
    if answer.may_abstain and answer.type != "noul":
        others = [option for option in by_option if option != best]
        second = others[winner([by_option[option] for option in others])]
        found |= {
            f"{key}_runner_up": levels.shown(answer, second),
            f"{key}_runner_up_probability": by_option[second],
        }
    return found
