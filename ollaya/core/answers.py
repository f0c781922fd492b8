"""From logits to answers: calibrated, rounded, and held against a threshold."""

from collections.abc import Collection, Sequence

from attrs import evolve

from ollaya.core.calibration import Calibration, normalised_entropy
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question
from ollaya.core.results import Abstain, Answer
from ollaya.core.winner import winner
from ollaya.util.jsontext import JsonObject

_DECIMALS = 4
_STEPS = 10**_DECIMALS


def calibrated(job: Job, result: RawResult, calibration: Calibration) -> list[list[float]]:
    """Return the probabilities of each question's options, unrounded."""
    calibration = calibration.for_media(bool(job.images))
    return [
        calibration.probabilities(question.type, logits.values, result.state_tokens)
        for question, logits in zip(job.questions, result.question_logits, strict=True)
    ]


def answer(
    question: Question,
    probabilities: Sequence[float],
    logits: Logits | None = None,
    extras: Collection[str] = (),
) -> Answer:
    more = _extras(question, logits, probabilities, extras) if logits else {}
    if question.type == "noul":
        return Answer(type="noul", noul=_rounded(probabilities[1]), **more)
    more["confidence"] = confidence(probabilities)
    # Several times faster than `round` with digits, which goes through text.
    rounded = [round(share * _STEPS) / _STEPS for share in probabilities]
    more["probabilities"] = dict(zip(question.options, rounded, strict=True))
    if question.type == "choice":
        return Answer(type="choice", choice=list(question.options)[winner(probabilities)], **more)
    score = _rounded(sum(level * p for level, p in enumerate(probabilities)))
    return Answer(type="score", score=score, legend=dict(question.options), **more)


def confidence(probabilities: Sequence[float]) -> float:
    """Return 0 when all options are equally likely, rising to 1 when one is certain."""
    count = len(probabilities)
    return _rounded(max(0.0, (count * max(probabilities) - 1) / (count - 1)))


def shown_confidence(question_type: str, probabilities: Sequence[float]) -> float:
    """Return the confidence that a threshold is held against. A noul's follows from its `noul`."""
    if question_type == "noul":
        return _rounded(abs(2 * _rounded(probabilities[1]) - 1))
    return confidence(probabilities)


def checked(
    given: Answer, probabilities: Sequence[float], threshold: float | None, in_scope: bool | None
) -> Answer:
    """Return the answer with its `abstain`. None is a check that does not apply."""
    if threshold is None and in_scope is None:
        return given
    reason: Abstain | None = None
    if in_scope is False:
        reason = "out_of_scope"
    elif shown_confidence(given.type, probabilities) < (threshold or 0):
        reason = "low_confidence"
    return evolve(given, abstain=reason, may_abstain=True)


def _extras(
    question: Question, logits: Logits, probabilities: Sequence[float], extras: Collection[str]
) -> JsonObject:
    fields: JsonObject = {}
    if "laya" in extras:
        is_noul = question.type == "noul"
        sureness = max(probabilities) if is_noul else 1 - normalised_entropy(probabilities)
        act = logits.act_probability
        fields["laya"] = {
            "confidence": _rounded(max(0.0, sureness)),
            "act_probability": None if act is None else _rounded(act),
        }
    if "logits" in extras:
        fields["logits"] = list(logits.values)
    return fields


def _rounded(value: float) -> float:
    return round(value, _DECIMALS)
