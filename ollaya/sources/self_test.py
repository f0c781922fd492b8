"""Checks a library model on this machine, with cases that no working model can miss.

`known_answers.json` has the cases and their pictures. An encoder of photos answers no question,
and gets its `likenesses`. Library models under `choices_only` are too small, and too little known,
to be failed on a noul. `measured` holds the probability that a model is known to give each right
answer: from `python -m tests.fitting.known_answers`, or for a GGUF from other projects' tests.
"""

import json
import math
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from ollaya.core.answers import calibrated
from ollaya.core.calibration import softmax
from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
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
_MOST_DRIFT = 0.1
# Spreads two cosines into probabilities that damage would move.
_LIKENESS_SCALE = 4


class Finding(NamedTuple):
    """How a model answered one case."""

    case: str
    right: str
    given: str
    # The probability that it gave the right answer.
    probability: float


class Verdict(NamedTuple):
    """What is to be said of a model that did not fail."""

    text: str
    is_warning: bool = False
    was_tested: bool = True


def library_name(model: StoredModel) -> str | None:
    """Return the library's name for a model of the same family and weights, if it has one."""
    return library.name_of(model.manifest.layers, model.config.family)


def check(store: ModelStore, model: StoredModel, progress: Progress) -> Verdict:
    """Test a model that has a `library_name`. Raise `SelfTestFailed` on a wrong answer."""
    needed, available = preparing.memory_needed(store, model), machine.available_memory()
    if needed > available:
        cause = f"it needs {needed / 1e6:,.0f} MB of memory and {available / 1e6:,.0f} MB is free"
        return _untested(model, cause)
    try:
        findings = find(store, model, progress)
    except ChildKilled:
        return _untested(model, "its process was killed, perhaps for lack of memory")
    for each in findings:
        if each.given != each.right:
            raise SelfTestFailed(
                f"{model.name} failed its self-test: in the case {each.case} it answered "
                f"{each.given}, where {each.right} is right. Ollaya runs it wrongly on this "
                "machine; use another precision or model, and report this"
            )
    measured = _measured(model)
    drifts = [
        f"{each.case} {each.probability:.2f} for {measured[each.case]:.2f}"
        for each in findings
        if abs(each.probability - measured.get(each.case, each.probability)) > _MOST_DRIFT
    ]
    passed = f"{model.name} answers its {len(findings)} known cases rightly"
    if drifts:
        text = f"{passed}, but its probabilities have drifted: {', '.join(drifts)}"
        return Verdict(text, is_warning=True)
    return Verdict(passed)


def find(store: ModelStore, model: StoredModel, progress: Progress) -> list[Finding]:
    """Return the model's answers to the cases that suit it, from a child process."""
    known = json.loads(KNOWN_ANSWERS.read_bytes())
    ask = _likenesses if isinstance(model.layout, ImageEncoder) else _answers
    return list(ask(store, model, known, progress))


def _answers(
    store: ModelStore, model: StoredModel, known: JsonObject, progress: Progress
) -> Iterator[Finding]:
    choices_only = str(library_name(model)).partition(":")[0] in known["choices_only"]
    jobs = {}
    for name, case in known["cases"].items():
        (question,) = questions = validate({name: case["question"]}, Questions)
        images = [known["images"][case["image"]]] if "image" in case else []
        is_fair = question.type == "choice" or not choices_only
        if is_fair and model.can_answer(question) and len(images) <= model.max_images:
            modes = model.overflow, model.text_mode
            jobs[name] = Job(str(model.name), case["state"], questions, images, True, *modes)
    order = messages.Rehearse(messages.ModelRef.of(store, model), list(jobs.values()))
    results = run_one_shot(order, messages.Evaluated, progress).results
    for (name, job), result in zip(jobs.items(), results, strict=True):
        if isinstance(result, OllayaError):
            raise SelfTestFailed(f"{model.name} failed its self-test in the case {name}: {result}")
        (shares,) = calibrated(job, result, model.calibration)
        options, right = list(job.questions[0].options), known["cases"][name]["answer"]
        yield Finding(name, right, options[winner(shares)], shares[options.index(right)])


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


def _measured(model: StoredModel) -> dict[str, float]:
    """Return its known probabilities, unless it is asked or calibrated otherwise than they were."""
    name = str(library_name(model))
    entry = library.entry(*name.split(":"))
    own = model.decision, model.documents.get(Kind.CALIBRATION)
    if own != (entry.get("decision"), entry.get("calibration")):
        return {}
    measured: dict[str, float] = json.loads(KNOWN_ANSWERS.read_bytes())["measured"].get(name, {})
    return measured


def _untested(model: StoredModel, cause: str) -> Verdict:
    remedy = f"`ollaya verify --answers {model.name}` tries again"
    return Verdict(
        f"{model.name} was not tested, as {cause}; {remedy}", is_warning=True, was_tested=False
    )
