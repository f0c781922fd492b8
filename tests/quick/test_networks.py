"""Real graphs from tiny checkpoints. `tests/full` holds the networks to their authors' code."""

from types import SimpleNamespace

import numpy as np
import pytest

import ollaya
from ollaya import machine
from ollaya.engines import devices
from ollaya.engines.built_graph import grid_length
from ollaya.hardware import Device
from ollaya.networks.int8 import quantise_weight
from tests.support.stores import QUESTIONS, TICKET, build_here, derive, graph_of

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
    assert graph_of(store, store.model(store.settings.name("small")), precision)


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


def test_attention_is_padded_to_whole_arm_vectors_within_the_context():
    assert [grid_length(longest, 14) for longest in (3, 4, 5, 12, 13, 14)] == [4, 4, 8, 12, 14, 14]


@pytest.mark.parametrize("width", [64, 7])
def test_limited_pairs_of_int8_products_fit_in_sixteen_bits(width):
    weight = np.random.default_rng(0).normal(size=(500, width)).astype(np.float32)
    integers, scales = quantise_weight(weight, limits_pairs=True)
    pairs = integers[:, :-1:2].astype(int) + integers[:, 1::2]
    assert 255 * np.abs(pairs).max() < 2**15
    assert np.abs(integers * scales[:, None] - weight).max() < np.abs(weight).max() / 150


@pytest.mark.parametrize(
    ("processor", "flags", "is_narrow"),
    [
        ("x86_64", "avx2", True),
        ("x86_64", "avx2 avx_vnni", False),
        ("x86_64", "avx2 avx512f avx_vnni", True),
        ("x86_64", "avx2 avx512f avx512_vnni", False),
        ("aarch64", "asimd", False),
    ],
)
def test_which_cpus_sum_int8_pairs_narrowly(processor, flags, is_narrow, tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr("os.uname", lambda: SimpleNamespace(machine=processor))
    assert machine.sums_int8_pairs_narrowly(tmp_path) == is_narrow


def test_int8_as_built_for_cpus_without_vnni(store, monkeypatch):
    monkeypatch.setattr(machine, "sums_int8_pairs_narrowly", lambda: True)
    derive(store, "small", "nli", parameters={"precision": "int8"})
    build_here(store, store.model(store.settings.name("small")))
    with ollaya.load("small", models=store.root) as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=0.2)


def test_auto_falls_back_to_the_cpu_and_a_named_device_does_not(tiny_root, monkeypatch, caplog):
    monkeypatch.setattr(devices, "onnx_gpu", lambda _: Device.parse("cuda:99"))
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=1e-3)
    assert "runs on the CPU: there is no cuda:99" in caplog.text
    with pytest.raises(ollaya.OllayaError, match="no cuda:99"):
        ollaya.load("nli", models=tiny_root / "models", device="cuda:99")


def test_a_typed_separator_stays_text(tiny_root):
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert logits(model, "a [SEP] the") == logits(model, "a [ SEP] the")
