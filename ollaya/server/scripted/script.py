"""A script's rules, and the `Evaluator` that answers by them."""

import math
from collections import deque
from pathlib import Path
from typing import Any

from attrs import Factory, define, evolve, field

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question, Questions, as_text
from ollaya.core.requests import writable_name
from ollaya.layouts.taught.questions import require_taught
from ollaya.models.stored import StoredModel
from ollaya.runner.messages import decode_jobs
from ollaya.server.scheduling.scheduler import Served
from ollaya.util import jsontext
from ollaya.util.errors import (
    ERRORS_BY_CODE,
    InvalidInput,
    InvalidRequest,
    Issue,
    OllayaError,
)
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, expect, validate, wire

SCRIPTED = "scripted"
_REMEMBERED_REQUESTS = 1000
_IMPOSSIBLE = -1e4


def _error_code(raw: object) -> str:
    if expect(str, raw) not in ERRORS_BY_CODE:
        raise Fault(f"expected one of {', '.join(ERRORS_BY_CODE)}")
    return str(raw)


@define(kw_only=True)
class Rule:
    """Answers or an error, and the requests that get them."""

    answers: dict[str, Any] = Factory(dict)
    error: str | None = field(default=None, metadata=wire(_error_code))
    # Text that the state must contain.
    when: str = ""
    # How many requests it applies to. None is all of them.
    times: int | None = None

    def __attrs_post_init__(self) -> None:
        if bool(self.answers) == bool(self.error):
            raise Fault("a rule has either answers or an error")


@define
class Double:
    """Another name for the double, which stands in for an application's own model."""

    name: str = field(metadata=wire(writable_name))
    questions: Questions | None = None
    # Whether it refuses other questions than its own, as a taught model does.
    taught: bool = True
    # Whether a real model of that name, if the store has one, answers in its place.
    unless_stored: bool = False


@define
class Rules:
    """The content of a script."""

    rules: list[Rule] = Factory(list)
    models: list[Double] = Factory(list)

    def __attrs_post_init__(self) -> None:
        self.models.insert(0, Double(SCRIPTED))


class Script:
    """The test double's `Evaluator`, with its rules and the requests that it got."""

    def __init__(self, path: Path) -> None:
        try:
            raw = jsontext.parse(path.read_bytes())
            if not (isinstance(raw, dict) and raw.keys() & {"rules", "models"}):
                raise jsontext.JsonError("it is not an object with rules or models")
            self._from_file = validate(raw, Rules)
        except (OSError, jsontext.JsonError, InvalidRequest) as error:
            raise InvalidInput(f"the script {path} cannot be used: {error}") from None
        self.requests: deque[JsonObject] = deque(maxlen=_REMEMBERED_REQUESTS)
        self.reset()

    def reset(self) -> None:
        self.rules = [evolve(rule) for rule in self._from_file.rules]
        self.doubles = list(self._from_file.models)
        self.requests.clear()

    def extend(self, added: Rules) -> None:
        self.rules += added.rules
        self.doubles += added.models[1:]

    def note_request(self, body: JsonObject) -> None:
        self.requests.append(body)

    async def evaluate(self, model: StoredModel, jobs: bytes, keep_alive: float | None) -> Served:
        results: list[RawResult | OllayaError] = []
        for job in decode_jobs(jobs, model):
            try:
                if model.config.family == "taught" and model.questions:
                    require_taught(job.model, model.questions, job.questions)
                results.append(self._answer(job))
            except InvalidRequest as error:
                # As with a real model, only a 422 is one state's own.
                results.append(error)
        return Served(results)

    async def load(self, model: StoredModel, keep_alive: float | None) -> float:
        return 0.0

    async def unload(self, model: StoredModel) -> None:
        """Do nothing, as nothing is loaded."""

    def _answer(self, job: Job) -> RawResult:
        """Return the scripted logits. The latest rule that applies wins, question by question."""
        state = as_text(job.state)
        stated: dict[str, Any] = {}
        missing = {question.id for question in job.questions}
        for rule in reversed(self.rules):
            if (
                missing
                and rule.times != 0
                and rule.when in state
                and (rule.error or missing & rule.answers.keys())
            ):
                rule.times = None if rule.times is None else rule.times - 1
                if rule.error:
                    kind = ERRORS_BY_CODE[rule.error]
                    issue = Issue((), f"scripted {rule.error}")
                    raise kind.of(issue) if kind.status == 422 else kind(issue.msg)
                stated = rule.answers | stated
                missing -= stated.keys()
        if unscripted := [question.id for question in job.questions if question.id in missing]:
            raise InvalidRequest.of(
                *(
                    Issue(("questions", q), "the script has no answer for this question")
                    for q in unscripted
                )
            )
        shares = (_probabilities(question, stated[question.id]) for question in job.questions)
        return RawResult(
            [Logits([math.log(p) if p else _IMPOSSIBLE for p in row]) for row in shares]
        )


def _probabilities(question: Question, stated: Any) -> list[float]:
    options = list(question.options)
    if question.type == "noul" and isinstance(stated, int | float):
        stated = [1 - stated, float(stated)]
    elif isinstance(stated, str | int):
        stated = {str(stated): 1}
    if isinstance(stated, dict) and stated.keys() <= set(options):
        stated = [stated.get(option, 0) for option in options]
    is_valid = isinstance(stated, list) and all(
        type(p) in (int, float) and 0 <= p <= 1 for p in stated
    )
    if (
        not is_valid
        or len(stated) != len(options)
        or not math.isclose(sum(stated), 1, abs_tol=0.01)
    ):
        message = (
            "the scripted answer is not one of this question's options, "
            "nor probabilities for them that sum to 1"
        )
        raise InvalidRequest.of(Issue(("questions", question.id), message))
    return list(stated)
