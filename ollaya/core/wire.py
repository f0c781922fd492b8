"""Decisions as JSON. `Decision.from_json` reads them back."""

from attrs import asdict, evolve

from ollaya.core.results import Answer, Decision
from ollaya.util.jsontext import JsonObject

_WIRE_ORDER = (
    "type",
    "choice",
    "score",
    "noul",
    "confidence",
    "legend",
    "probabilities",
    "laya",
    "logits",
    "model",
)


def system_one_json(decision: Decision) -> JsonObject:
    """Return the reply of `/v1/systemone`, which has only TypeSafe's fields."""
    answers = {
        q: answer_json(evolve(a, may_abstain=False, model=None))
        for q, a in decision.answers.items()
    }
    return {"model": decision.model, "answers": answers, "usage": asdict(decision.usage)}


def decision_json(decision: Decision) -> JsonObject:
    """Return the fields of `/api/decide` before its timings."""
    fields = {
        "model": decision.model,
        "answers": {key: answer_json(answer) for key, answer in decision.answers.items()},
        "usage": asdict(decision.usage),
        "routing": decision.routing and asdict(decision.routing),
        "state_truncated": decision.state_truncated,
    }
    optional = {"state_cleaned": decision.state_cleaned, "remote_failure": decision.remote_failure}
    return fields | {key: value for key, value in optional.items() if value}


def answer_json(answer: Answer) -> JsonObject:
    fields = {key: value for key in _WIRE_ORDER if (value := getattr(answer, key)) is not None}
    return fields | {"abstain": answer.abstain} if answer.may_abstain else fields
