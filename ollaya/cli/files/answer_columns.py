"""The columns that `run --input` adds to a table."""

from collections.abc import Collection, Iterable

from ollaya.tables.delimited import fold
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

_PER_ROW = ("state_truncated", "error")


def added_columns(
    questions: JsonObject, may_abstain: bool, unanswerable: Collection[str], taken: Iterable[str]
) -> dict[str, str]:
    """Each with the name that it gets beside the `taken` ones."""
    groups = []
    for key, question in questions.items():
        kind = question.get("type") if isinstance(question, dict) else None
        parts = ["probability", "score"] if kind == "score" else ["probability"]
        if may_abstain or key in unanswerable:
            parts.append("abstain")
        if may_abstain and kind != "noul":
            parts += ["runner_up", "runner_up_probability"]
        groups.append([key, *(f"{key}_{part}" for part in parts)])
    groups += [[name] for name in _PER_ROW]
    names = distinct(groups, taken)
    if len(set(names.values())) < sum(map(len, groups)):
        raise InvalidInput("two columns of answers would have the same name; rename a question")
    return names


def distinct(groups: Iterable[list[str]], taken: Iterable[str]) -> dict[str, str]:
    """Where the input has one of a group's names already, all of the group get a prefix."""
    folded, chosen = set(map(fold, taken)), dict[str, str]()
    for group in groups:
        prefix = ""
        while any(fold(prefix + name) in folded for name in group):
            prefix += "ollaya_"
        chosen |= {name: prefix + name for name in group}
    return chosen


def cells(result: JsonObject) -> JsonObject:
    found = {key: result[key] for key in _PER_ROW}
    for key, answer in (result["answers"] or {}).items():
        if answer.get("abstain") == "unanswerable":
            # It has no best guess, and the first option must not pass for one.
            found[f"{key}_abstain"] = "unanswerable"
            continue
        if answer["type"] == "noul":
            shares = {False: round(1 - answer["noul"], 4), True: answer["noul"]}
        else:
            shares = answer["probabilities"]
        best = answer["choice"] if "choice" in answer else max(shares, key=shares.__getitem__)
        found |= {key: best, f"{key}_probability": shares[best]}
        if answer["type"] == "score":
            found[f"{key}_score"] = answer["score"]
        if "abstain" in answer:
            found[f"{key}_abstain"] = answer["abstain"]
        if "abstain" in answer and answer["type"] != "noul":
            second = max((option for option in shares if option != best), key=shares.__getitem__)
            found |= {f"{key}_runner_up": second, f"{key}_runner_up_probability": shares[second]}
    return found
