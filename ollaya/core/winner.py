"""Which option an answer stands for. Every interface asks here, so that all agree."""

from collections.abc import Sequence

from ollaya.core.results import Answer, Decision


def winner(probabilities: Sequence[float]) -> int:
    """Return the index of the likeliest option. A tie goes to the first, so a noul of 0.5 is no."""
    return probabilities.index(max(probabilities))


def shares(answer: Answer) -> dict[str, float]:
    """Return each option's probability. A noul's options are "false" and "true"."""
    if answer.noul is not None:
        return {"false": round(1 - answer.noul, 4), "true": answer.noul}
    return answer.probabilities or {}


def best_option(answer: Answer) -> str:
    """Return the winning label, level, "false" or "true"."""
    # A choice names the option that won before the probabilities were rounded.
    if answer.choice is not None:
        return answer.choice
    by_option = shares(answer)
    return list(by_option)[winner(list(by_option.values()))]


def unanswered(decision: Decision) -> set[str]:
    """Return the ids of the questions that have no winner, as they abstain as unanswerable."""
    return {key for key, answer in decision.answers.items() if answer.abstain == "unanswerable"}
