"""A decision as lines for a person."""

import sys

from ollaya.cli.output import bar, note, print_table
from ollaya.client import Reply
from ollaya.core import levels
from ollaya.core.results import Answer
from ollaya.core.winner import best_option, shares

NOUL_WORDS = {"true": "yes", "false": "no"}


def print_answers(reply: Reply, verbose: bool) -> None:
    rows = []
    for key, answer in reply.decision.answers.items():
        if answer.abstain == "unanswerable":
            rows.append([key, "-", "", "", "abstains: unanswerable"])
            continue
        remark = f"abstains: {answer.abstain.replace('_', ' ')}" if answer.abstain else ""
        if answer.model:
            remark = ", ".join(filter(None, [f"by {answer.model}", remark]))
        rows.append([key, _summary(answer), *_measure(answer, best_option(answer)), remark])
        if verbose:
            for option in _listed_options(answer):
                rows.append(
                    ["", f"  {_short(_name(answer, option))}", *_measure(answer, option), ""]
                )
    print_table(rows)
    if reply.decision.state_truncated:
        note(
            "the state was longer than the model reads, so part was left out; "
            "--overflow select reads what bears on the question, and windows all of it"
        )
    if verbose:
        print()
        _print_costs(reply)


def _summary(answer: Answer) -> str:
    best = best_option(answer)
    if answer.type != "score":
        return _short(_name(answer, best))
    if levels.numbers_of((answer.legend or {}).values()):
        return f"{_short(_name(answer, best), 32)} (mean {levels.mean(answer):.1f})"
    top = len(shares(answer)) - 1
    return f"{best}/{top} {_short(_name(answer, best), 32)} (mean {answer.score:.1f})"


def _measure(answer: Answer, option: str) -> list[str]:
    probability = shares(answer)[option]
    return [bar(probability, sys.stdout.isatty()), f"{probability:.2f}"]


def _listed_options(answer: Answer) -> list[str]:
    """Return yes before no, a score's levels in order, or a choice's labels from the likeliest."""
    by_option = shares(answer)
    if answer.type == "choice":
        return sorted(by_option, key=lambda option: -by_option[option])
    return list(NOUL_WORDS if answer.type == "noul" else by_option)


def _name(answer: Answer, option: str) -> str:
    names = NOUL_WORDS if answer.type == "noul" else answer.legend or {}
    return str(names.get(option, option))


def _print_costs(reply: Reply) -> None:
    decision = reply.decision
    model = decision.model
    if routing := decision.routing:
        model += f" (route {routing.route}: {routing.reason})"
    times = {
        "load": reply.load_duration,
        "eval": decision.eval_duration,
        "total": reply.total_duration,
    }
    print_table(
        [
            ["model", model],
            ["input tokens", decision.usage.input_tokens],
            *([part, f"{nanoseconds / 1e6:.1f} ms"] for part, nanoseconds in times.items()),
        ]
    )


def _short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
