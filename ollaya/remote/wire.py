"""A job as a request to another server, and its reply as a raw result. Replies are untrusted."""

import math
from contextlib import suppress

from attrs import Factory, field, frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question
from ollaya.core.requests import share
from ollaya.util import jsontext
from ollaya.util.errors import ERRORS_BY_CODE, InvalidRequest, RemoteError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import each, expect, validate, wire

# A probability that was rounded to nothing still needs a logit.
_LEAST_SHARE = 1e-9
# A server may round each probability to two decimals.
_ROUNDING = 0.005
# Rounding can tie the server's choice with another option. This breaks the tie, and does not show.
_TIE_BREAK = 1e-6


def _shares(raw: object) -> dict[str, float]:
    return each(expect(dict, raw).items(), lambda _, value: share(value))


@frozen(kw_only=True)
class _Answer:
    type: str
    choice: str | None = None
    noul: float | None = field(default=None, metadata=wire(share))
    probabilities: dict[str, float] = field(default=Factory(dict), metadata=wire(_shares))


@frozen(kw_only=True)
class _Usage:
    input_tokens: int = 0


@frozen(kw_only=True)
class _Reply:
    answers: dict[str, _Answer]
    usage: _Usage = Factory(_Usage)


def request_body(remote_name: str, job: Job) -> bytes:
    body = {
        "model": remote_name,
        "state": job.state,
        "questions": {question.id: _question_json(question) for question in job.questions},
    }
    return jsontext.compact(body | ({"images": job.images} if job.images else {}))


def raw_result(job: Job, body: bytes) -> RawResult:
    """Return what a successful reply says. Raise `RemoteError` unless it answers each question."""
    try:
        reply = validate(jsontext.parse(body), _Reply)
    except (jsontext.JsonError, InvalidRequest):
        raise RemoteError("its reply is not one of /v1/systemone") from None
    shares = [_checked_shares(q, reply.answers.get(q.id)) for q in job.questions]
    logits = [
        _logits(question, own, reply.answers[question.id].choice)
        for question, own in zip(job.questions, shares, strict=True)
    ]
    # `/v1` has no `abstain`. Even probabilities are how a server says that it has no answer.
    even = [q.id for q, own in zip(job.questions, shares, strict=True) if len(set(own)) == 1]
    return RawResult(logits, input_tokens=max(0, reply.usage.input_tokens), unanswered=even)


def error_code(body: bytes) -> str:
    """Return an error's code if it is one of ours. Its text may quote a state, and is not used."""
    with suppress(jsontext.JsonError):
        reply = jsontext.parse(body)
        code = str(reply.get("code")) if isinstance(reply, dict) else ""
        if code in ERRORS_BY_CODE:
            return code
    return ""


def _question_json(question: Question) -> JsonObject:
    asked: JsonObject = {"type": question.type, "instructions": question.instructions}
    criteria: object = question.options
    if question.type == "score":
        criteria = list(question.options.values())
    elif question.type == "noul":
        criteria = {side: text for side, text in question.options.items() if text is not None}
    return asked | {"criteria": criteria} if criteria else asked


def _checked_shares(question: Question, answer: _Answer | None) -> list[float]:
    if not answer or answer.type != question.type:
        raise RemoteError("its reply leaves a question unanswered")
    given = answer.probabilities
    if answer.noul is not None and question.type == "noul":
        given = {"false": 1 - answer.noul, "true": answer.noul}
    if given.keys() != question.options.keys():
        raise RemoteError("its reply has other options than were asked")
    total = sum(given.values())
    if not total or abs(total - 1) > _ROUNDING * (len(given) + 1):
        raise RemoteError("its reply has probabilities that do not add up to 1")
    return [given[option] for option in question.options]


def _logits(question: Question, shares: list[float], choice: str | None) -> Logits:
    values = [
        math.log(max(own, _LEAST_SHARE)) + _TIE_BREAK * (option == choice)
        for option, own in zip(question.options, shares, strict=True)
    ]
    return Logits(values)
