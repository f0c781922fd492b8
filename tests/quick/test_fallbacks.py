"""A GPU that fails, as a runtime that pretends to have one shows it, and numbers that overflow."""

import numpy as np
import onnxruntime
import pytest

import ollaya
from ollaya.backends import cuda
from ollaya.backends.onnx import placement
from ollaya.core.hardware import Device, DeviceKind
from ollaya.runner import preparing
from ollaya.util.errors import InferenceFailed
from tests.support import tiny
from tests.support.stores import QUESTIONS, TICKET, import_folder


def crash(results):
    raise RuntimeError("CUDNN_STATUS_EXECUTION_FAILED")


def overflow(results):
    return [np.where(result == result.min(), -np.inf, result) for result in results]


@pytest.fixture(params=[crash, overflow])
def gpu(request, monkeypatch):
    """A GPU on which graphs load, and then fail. Lists what was done with it."""
    events = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **more):
            super().__init__(path, options, ["CPUExecutionProvider"], **more)
            self.is_on_gpu = len(providers) > 1
            events.append("gpu" if self.is_on_gpu else "cpu")

        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def run(self, *given):
            results = super().run(*given)
            return request.param(results) if self.is_on_gpu else results

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("libraries"))
    monkeypatch.setattr(placement, "installed_gpu", lambda _: Device(DeviceKind.CUDA, 0))
    monkeypatch.setattr(preparing, "_why_unusable", lambda *_: None)
    monkeypatch.setattr(cuda, "require", lambda _: None)
    return events


def test_auto_moves_to_the_cpu_when_the_first_run_fails(gpu, store, tiny_server, caplog):
    with ollaya.load("nli", models=store.root) as model:
        assert gpu == ["libraries", "gpu"]
        noul = model.decide(TICKET, QUESTIONS).nouls["refund"].noul
    assert noul == tiny_server.decide("nli", TICKET, QUESTIONS)["answers"]["refund"]["noul"]
    assert "nli:latest runs on the CPU" in caplog.text


def test_a_named_gpu_that_fails_is_an_error(gpu, store):
    with (
        ollaya.load("nli", models=store.root, device="cuda") as model,
        pytest.raises(InferenceFailed),
    ):
        model.decide(TICKET, QUESTIONS)
    assert "cpu" not in gpu


def test_an_overflow_in_fp16_is_never_an_answer(store, tmp_path, monkeypatch):
    linear = tiny.Weights.linear

    def with_huge_weights(self, name, *shape, **more):
        linear(self, name, *shape, **more)
        if name.endswith("intermediate.dense"):
            self[f"{name}.weight"] *= 1e6

    monkeypatch.setattr(tiny.Weights, "linear", with_huge_weights)
    folder = tiny.deberta(tmp_path / "huge")
    for precision in "fp32", "fp16":
        import_folder(store, precision, folder, parameters={"precision": precision})
    assert ollaya.load("fp32", models=store.root).decide(TICKET, QUESTIONS).answers
    with pytest.raises(InferenceFailed, match="fp32 tag"):
        ollaya.load("fp16", models=store.root).decide(TICKET, QUESTIONS)
