"""Checks a library model on this machine, with cases that no working model can miss.

`known_answers.json` has the cases and their pictures. An encoder of photos answers no question,
and gets its `likenesses`. `expected` lists the cases of each model or tag, with the log odds that
it is known to give the right answer, or null. Those come from `tests.fitting.known_answers`, or for
a GGUF from other projects' tests. A small model that was never run gets only the easiest cases.
"""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from ollaya.core.answers import calibrated
from ollaya.core.calibration import softmax
from ollaya.core.jobs import Job
from ollaya.core.questions import Question, Questions
from ollaya.core.winner import winner
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner import messages, preparing
from ollaya.runner.one_shot import ChildKilled, run_one_shot
from ollaya.sources import library
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.util import machine
from ollaya.util.errors import OllayaError, SelfTestFailed
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate

KNOWN_ANSWERS = files(__package__) / "known_answers.json"
# In log odds. int8 moves a case by up to 0.3, and a scrambled matrix moves one by 1.8 or more.
_WARNING_DRIFT = 0.5
_FAILING_DRIFT = 1.5
# A GGUF differs more between devices, and its figures are not ours, so its drift only warns.
_GGUF_WARNING_DRIFT = 1.2
# With lower known odds, a working model may miss the case, and only its drift counts.
_SAFE_LOG_ODDS = 0.8
_MOST_LOG_ODDS = 6.0
# Spreads two cosines into probabilities that damage would move.
_LIKENESS_SCALE = 4


class Finding(NamedTuple):
    """How a model answered one case."""

    case: str
    right: str
    given: str
    # The probability that it gave the right answer.
    probability: float

    @property
    def log_odds(self) -> float:
        bound = 1 / (1 + math.exp(_MOST_LOG_ODDS))
        share = min(max(self.probability, bound), 1 - bound)
        return math.log(share / (1 - share))


class SelfTestResult(NamedTuple):
    """What is to be said of a model that did not fail."""

    text: str
    is_warning: bool = False
    was_tested: bool = True


def library_name(model: StoredModel) -> str | None:
    """Return the library's name for a model of the same family and weights, if it has one."""
    return library.name_of(model.manifest.layers, model.config.family)


def expectations(model: StoredModel) -> dict[str, float | None]:
    """Return a library model's cases, each with the log odds that it should give, if known."""
    name, _, tag = str(library_name(model)).partition(":")
    listed = json.loads(KNOWN_ANSWERS.read_bytes())["expected"]
    entry = library.entry(name, tag)
    expected: dict[str, float | None] = listed.get(name, {}) | listed.get(f"{name}:{tag}", {})
    own = model.decision, model.documents.get(Kind.CALIBRATION)
    is_as_measured = own == (entry.get("decision"), entry.get("calibration"))
    if is_as_measured:
        return expected
    return {case: None for case, odds in expected.items() if odds is None or odds >= _SAFE_LOG_ODDS}


def check(store: ModelStore, model: StoredModel, progress: Progress) -> SelfTestResult:
    """Test a model that has a `library_name`. Raise `SelfTestFailed` on a wrong answer."""
    needed = preparing.memory_needed(store, model)
    available = machine.available_memory()
    if needed > available:
        cause = f"it needs {needed / 1e6:,.0f} MB of memory and {available / 1e6:,.0f} MB is free"
        return _untested(model, cause)
    expected = expectations(model)
    try:
        findings = find(store, model, expected, progress)
    except ChildKilled:
        return _untested(model, "its process was killed, perhaps for lack of memory")
    return _judged(model, findings, expected)


def _judged(
    model: StoredModel, findings: Sequence[Finding], expected: Mapping[str, float | None]
) -> SelfTestResult:
    drifts = {}
    missed = []
    for each in findings:
        known = expected[each.case]
        if each.given != each.right and (known is None or known >= _SAFE_LOG_ODDS):
            missed.append(each)
        drifts[each.case] = 0.0 if known is None else abs(each.log_odds - known)
    # Without a figure, nothing shows that a working model gets that one case right.
    for each in missed:
        if len(missed) > 1 or expected[each.case] is not None:
            problem = f"it answered {each.given}, where {each.right} is right"
            raise _failure(model, each.case, problem)
    case, drift = max(drifts.items(), key=lambda item: item[1])
    is_gguf = model.manifest.first(Kind.GGUF) is not None
    if drift > _FAILING_DRIFT and not is_gguf:
        raise _failure(model, case, "its probability is far from the one that its weights give")
    if missed:
        text = f"{model.name} missed {missed[0].case}, one of its {len(findings)} known cases"
        return SelfTestResult(
            f"{text}; measure it with `ollaya eval` before relying on it", is_warning=True
        )
    passed = f"{model.name} passed its {len(findings)} known cases"
    if drift > (_GGUF_WARNING_DRIFT if is_gguf else _WARNING_DRIFT):
        return SelfTestResult(
            f"{passed}, but its probability in {case} has drifted", is_warning=True
        )
    return SelfTestResult(passed)


def _failure(model: StoredModel, case: str, problem: str) -> SelfTestFailed:
    return SelfTestFailed(
        f"{model.name} failed its self-test: in the case {case} {problem}. It does not run "
        "properly on this machine; use another precision or model, and report this"
    )


def find(
    store: ModelStore, model: StoredModel, cases: Collection[str], progress: Progress
) -> list[Finding]:
    """Return the model's answers to those of the cases that it can take, from a child process."""
    known = json.loads(KNOWN_ANSWERS.read_bytes())
    for kind in "cases", "likenesses":
        known[kind] = {name: case for name, case in known[kind].items() if name in cases}
    ask = _likenesses if isinstance(model.layout, ImageEncoder) else _answers
    return list(ask(store, model, known, progress))


def _answers(
    store: ModelStore, model: StoredModel, known: JsonObject, progress: Progress
) -> Iterator[Finding]:
    # Cases about one state are asked together, as a model may share its work between them.
    by_state: dict[tuple[str, ...], list[Question]] = {}
    for name, case in known["cases"].items():
        (question,) = validate({name: case["question"]}, Questions)
        images = [known["images"][case["image"]]] if "image" in case else []
        state = case["state"] + known["filler"] * case.get("fillers", 0)
        if model.can_answer(question) and len(images) <= model.max_images:
            by_state.setdefault((state, *images), []).append(question)
    jobs = [
        Job(
            str(model.name), state, questions, images, overflow=model.overflow, text=model.text_mode
        )
        for (state, *images), questions in by_state.items()
    ]
    order = messages.Rehearse(messages.ModelRef.of(store, model), jobs)
    results = run_one_shot(order, messages.Evaluated, progress).results
    for job, result in zip(jobs, results, strict=True):
        if isinstance(result, OllayaError):
            raise _failure(model, job.questions[0].id, f"it gave an error: {result}")
        all_shares = calibrated(job, result, model.calibration)
        for question, shares in zip(job.questions, all_shares, strict=True):
            options = list(question.options)
            right = known["cases"][question.id]["answer"]
            yield Finding(question.id, right, options[winner(shares)], shares[options.index(right)])


def _likenesses(
    store: ModelStore, model: StoredModel, known: JsonObject, progress: Progress
) -> Iterator[Finding]:
    order = messages.Look(messages.ModelRef.of(store, model), list(known["images"].values()))
    seen = run_one_shot(order, messages.Seen, progress).vectors
    vectors = dict(zip(known["images"], seen, strict=True))
    for name, case in known["likenesses"].items():
        options = [case["like"], case["unlike"]]
        cosines = [_cosine(vectors[case["image"]], vectors[option]) for option in options]
        shares = softmax([_LIKENESS_SCALE * each for each in cosines])
        yield Finding(name, case["like"], options[winner(shares)], shares[0])


def _cosine(one: list[float], other: list[float]) -> float:
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return product / (math.hypot(*one) * math.hypot(*other) or 1)


def _untested(model: StoredModel, cause: str) -> SelfTestResult:
    remedy = f"`ollaya verify --answers {model.name}` tries again"
    return SelfTestResult(
        f"{model.name} was not tested, as {cause}; {remedy}", is_warning=True, was_tested=False
    )
