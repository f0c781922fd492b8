"""Real graphs from tiny checkpoints. `tests/full` holds the networks to their authors' code."""

import pytest

import ollaya
from ollaya import machine
from ollaya.runner import devices
from ollaya.runner.building import build_graph
from ollaya.store import graphs
from tests.support.stores import QUESTIONS, TICKET, derive

MODELS = ["nli", "laya:en", "modern", "flan"]
LOGITS = {
    "nli": [-0.2212, -0.2068, -0.1185, 0.1285, -0.0465, -0.2362, 0.933, -0.0578],
    "laya:en": [-0.8185, -0.8151, -0.9556, -0.2545, -0.3557, -0.2693, 0.2737, 0.5343],
    "modern": [-0.2053, 0.0222, -0.5801, -0.4494, -0.3301, -0.371, -0.5264, -1.3476],
    "flan": [-0.1315, 0.2857, -0.8427, -0.8634, 1.9066, -1.144, -0.7435, -1.2427],
}


def logits(model, state, questions=QUESTIONS):
    answers = model.decide(state, questions, extras=["logits"]).answers
    return [logit for answer in answers.values() for logit in answer.logits]


@pytest.mark.parametrize("name", MODELS)
def test_known_logits(name, tiny_root):
    with ollaya.load(name, models=tiny_root / "models") as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS[name], abs=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.01), ("int8", 0.2)])
@pytest.mark.parametrize("name", MODELS)
def test_smaller_precisions_stay_close_and_keep_questions_apart(name, precision, tolerance, store):
    derive(store, "small", name, parameters={"precision": precision})
    with ollaya.load("small", models=store.root) as model:
        together = logits(model, TICKET)
        apart = [
            logit
            for key, question in QUESTIONS.items()
            for logit in logits(model, TICKET, {key: question})
        ]
    assert together == pytest.approx(LOGITS[name], abs=tolerance)
    assert together == pytest.approx(apart, abs=2e-3)
    assert graphs.find(store, store.model(store.settings.name("small")), precision)


@pytest.mark.parametrize("name", MODELS)
def test_rows_in_many_chunks_keep_their_own_answers(name, tiny_root):
    questions = {
        f"q{n}": {"type": "noul", "instructions": "urgent " * (n * 7 % 40 + 1)} for n in range(40)
    }
    with ollaya.load(name, models=tiny_root / "models") as model:
        apart = [
            logit
            for key, question in questions.items()
            for logit in logits(model, TICKET, {key: question})
        ]
        assert logits(model, TICKET, questions) == pytest.approx(apart, abs=1e-4)


def test_int8_with_the_seven_bit_weights_of_cpus_without_vnni(store, monkeypatch):
    monkeypatch.setattr(machine, "int8_weight_bits", lambda: 7)
    derive(store, "small", "nli", parameters={"precision": "int8"})
    build_graph(store, store.model(store.settings.name("small")), "int8")
    with ollaya.load("small", models=store.root) as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=0.2)


def test_auto_falls_back_to_the_cpu_and_a_named_device_does_not(tiny_root, monkeypatch, caplog):
    monkeypatch.setattr(devices, "onnx_gpu", lambda _: "cuda:99")
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=1e-3)
    assert "runs on the CPU: there is no cuda:99" in caplog.text
    with pytest.raises(ollaya.OllayaError, match="no cuda:99"):
        ollaya.load("nli", models=tiny_root / "models", device="cuda:99")


def test_a_typed_separator_stays_text(tiny_root):
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert logits(model, "a [SEP] the") == logits(model, "a [ SEP] the")
