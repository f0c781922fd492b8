"""Answers as the API gives them."""

from collections.abc import Collection, Sequence

from ollaya.decision.calibration import Calibration, normalised_entropy
from ollaya.decision.jobs import Evaluation, Job, Reading
from ollaya.decision.questions import Question
from ollaya.jsontext import JsonObject

_DECIMALS = 4


def calibrated(job: Job, evaluation: Evaluation, calibration: Calibration) -> list[list[float]]:
    """The probabilities of each question's options, unrounded."""
    calibration = calibration.for_media(bool(job.images))
    return [
        calibration.probabilities(question.type, reading.logits, evaluation.state_tokens)
        for question, reading in zip(job.questions, evaluation.readings, strict=True)
    ]


def answers(
    job: Job, evaluation: Evaluation, calibration: Calibration, extras: Collection[str] = ()
) -> JsonObject:
    return {
        question.id: answer(question, probabilities)
        | _extras(question, reading, probabilities, extras)
        for question, reading, probabilities in zip(
            job.questions,
            evaluation.readings,
            calibrated(job, evaluation, calibration),
            strict=True,
        )
    }


def answer(question: Question, probabilities: Sequence[float]) -> JsonObject:
    if question.type == "noul":
        return {"type": "noul", "noul": _rounded(probabilities[1])}
    count, top = len(probabilities), max(probabilities)
    confidence = _rounded(max(0.0, (count * top - 1) / (count - 1)))
    by_option = dict(zip(question.options, map(_rounded, probabilities), strict=True))
    if question.type == "choice":
        return {
            "type": "choice",
            "choice": list(question.options)[probabilities.index(top)],
            "confidence": confidence,
            "probabilities": by_option,
        }
    return {
        "type": "score",
        "score": _rounded(sum(level * p for level, p in enumerate(probabilities))),
        "confidence": confidence,
        "legend": question.options,
        "probabilities": by_option,
    }


def _extras(
    question: Question, reading: Reading, probabilities: Sequence[float], extras: Collection[str]
) -> JsonObject:
    fields: JsonObject = {}
    if "laya" in extras:
        is_noul = question.type == "noul"
        confidence = max(probabilities) if is_noul else 1 - normalised_entropy(probabilities)
        act = reading.act_probability
        fields["laya"] = {
            "confidence": _rounded(max(0.0, confidence)),
            "act_probability": None if act is None else _rounded(act),
        }
    if "logits" in extras:
        fields["logits"] = list(reading.logits)
    return fields


def _rounded(value: float) -> float:
    return round(value, _DECIMALS)
