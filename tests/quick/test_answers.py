import math
from types import SimpleNamespace

import pytest

from ollaya.core.answers import answer
from ollaya.core.calibration import Calibration
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question
from ollaya.core.wire import answer_json, decision_json
from ollaya.models.stored import Parameters
from ollaya.models.strategies import OneTurn, Step
from ollaya.pipeline.advancing import to_decision
from ollaya.pipeline.plan import AnswerOptions, Plan

LEVELS = Question("q", "score", "", {"0": "low", "1": {"is": "mid"}, "2": "high"})


def temperature(layer, kind="choice", options=3, tokens=0):
    p = Calibration.from_json(layer).probabilities(kind, [1.0, *[0.0] * (options - 1)], tokens)
    return 1 / math.log(p[0] / p[1])


def test_the_contracts_worked_example():
    assert list(answer_json(answer(LEVELS, [0.1203, 0.5612, 0.3185])).items()) == [
        ("type", "score"),
        ("score", 1.1982),
        ("confidence", 0.3418),
        ("legend", {"0": "low", "1": {"is": "mid"}, "2": "high"}),
        ("probabilities", {"0": 0.1203, "1": 0.5612, "2": 0.3185}),
    ]


def test_a_tie_goes_to_the_first_option():
    tied = answer(Question("q", "choice", "", dict.fromkeys("bac")), [1 / 3] * 3)
    assert tied.choice == "b"
    assert str(tied.confidence) == "0.0"


def test_extras():
    job = Job("m", "", [LEVELS, Question("n", "noul", "", {"false": None, "true": None})])
    evaluation = RawResult([Logits([0, 0, math.log(2)], 0.25), Logits([math.log(3), 0])])
    model = SimpleNamespace(calibration=Calibration(), parameters=Parameters(), known_layout=None)
    plan = Plan(model, OneTurn([Step(model)]), AnswerOptions(["laya", "logits"]), job)
    given = decision_json(to_decision(plan, evaluation).decision)["answers"]
    assert given["q"]["laya"] == {"confidence": 0.0536, "act_probability": 0.25}
    assert given["n"] == {
        "type": "noul",
        "noul": 0.25,
        "laya": {"confidence": 0.75, "act_probability": None},
        "logits": [math.log(3), 0],
    }


@pytest.mark.parametrize(
    ("layer", "kind", "options", "expected"),
    [
        ({}, "choice", 3, 1),
        ({"temperature": [2, 3, 4]}, "noul", 2, 4),
        ({"temperature": [2], "temperature_by_options": {"choice:3-5": 1.5}}, "choice", 5, 1.5),
        ({"temperature": [2], "temperature_by_options": {"choice:3-5": 1.5}}, "choice", 6, 2),
        ({"temperature": [2], "temperature_by_options": {"choice:11+": 0.1}}, "choice", 11, 0.5),
        ({"temperature": [40]}, "choice", 2, 5),
        ({"temperature": [40], "temperature_range": [0.2, 40]}, "choice", 2, 40),
        ({"temperature": [40], "temperature_range": [0, 40]}, "choice", 2, 5),
        ({"temperature": ["hot"]}, "choice", 2, 1),
        ({"temperature": [2], "temperature_map": {"kind": "other", "bias": 3}}, "choice", 2, 2),
    ],
)
def test_which_temperature_applies(layer, kind, options, expected):
    assert temperature(layer, kind, options) == pytest.approx(expected)


def test_temperature_map():
    mapping = {
        "kind": "von-entropy-length-v1",
        "bias": 1,
        "entropy": 1,
        "log_tokens": 2,
        "n_options": 4,
    }
    assert temperature({"temperature_map": mapping}, options=2, tokens=100) == pytest.approx(
        1 + 0.83994 + 1 + 1, abs=1e-4
    )


def test_images_may_have_their_own_temperatures():
    calibration = Calibration.from_json(
        {"temperature": [2], "media": {"image": {"temperature": [3]}}}
    )
    assert [calibration.for_media(images).temperatures["choice"] for images in (False, True)] == [
        2,
        3,
    ]
