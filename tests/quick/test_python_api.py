import asyncio
import datetime
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

import ollaya
from tests.support.stores import QUESTIONS, TICKET, store_at


@pytest.fixture(scope="module")
def model(tiny_root):
    with ollaya.load("laya", models=tiny_root / "models") as loaded:
        yield loaded


@pytest.mark.parametrize("state", [TICKET, {"text": ("Где", "заказ")}, "a " * 600])
def test_the_same_numbers_as_the_server(model, tiny_server, state):
    ours = attrs.asdict(
        model.decide(state, QUESTIONS, extras=["laya"]), filter=lambda _, value: value is not None
    )
    served = tiny_server.decide("laya", state, QUESTIONS, extras=["laya"])
    assert ours.pop("eval_duration") > 0
    assert ours == {key: served[key] for key in ours}


def test_errors_carry_the_apis_code(model, tiny_root, tiny_server):
    with pytest.raises(ollaya.InvalidRequest) as invalid:
        model.decide(1, {"q": {"type": "box"}})
    assert (
        invalid.value.to_json()
        == tiny_server.post(
            "/api/decide", {"model": "laya", "state": 1, "questions": {"q": {"type": "box"}}}
        ).json
    )
    attempts = {
        "MODEL_NOT_FOUND": lambda: ollaya.load("none", models=tiny_root / "models"),
        "INVALID_REQUEST": lambda: ollaya.load("a b"),
        "NOT_FOUND": lambda: model.decide("", preset="none"),
        "INVALID_JSON": lambda: model.decide({"at": datetime.date.min}, QUESTIONS),
    }
    for code, attempt in attempts.items():
        with pytest.raises(ollaya.OllayaError) as failure:
            attempt()
        assert failure.value.code == code


def test_threads_and_asyncio(model):
    states = [f"{TICKET} {n}" for n in range(8)]
    expected = [model.decide(state, preset="triage").answers for state in states]
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda state: model.decide(state, preset="triage").answers, states))
            == expected
        )

    async def all_at_once():
        return await asyncio.gather(
            *(model.decide_async(state, preset="triage") for state in states)
        )

    assert [decision.answers for decision in asyncio.run(all_at_once())] == expected


def test_pull_then_load_then_close(registry, tiny_root, tmp_path):
    name, lines = (
        registry.publish("m", *registry.layers_of(store_at(tiny_root / "models"), "nli")),
        [],
    )
    ollaya.pull(name, models=tmp_path, progress=lines.append)
    assert lines[-1] == {"status": "success"}
    with ollaya.load(name, models=tmp_path, threads=1) as model:
        assert 0 < model.decide(TICKET, QUESTIONS).answers["refund"].noul < 1
    with pytest.raises(ollaya.OllayaError, match="closed"):
        model.decide(TICKET, QUESTIONS)


ENGINES = {"numpy", "onnxruntime", "onnx", "tokenizers", "llama_cpp"}


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("ollaya, ollaya.testing", ENGINES | {"attrs", "trio"}),
        (
            "ollaya.cli.main, ollaya.cli.run, ollaya.cli.inspect, ollaya.cli.create, "
            "ollaya.cli.service",
            ENGINES | {"cattrs", "trio", "hypercorn"},
        ),
        ("ollaya.server.serve", ENGINES),
        ("ollaya.engines.loaded, ollaya.engines.onnx_engines", {"onnx", "trio"}),
    ],
)
def test_what_is_never_imported(modules, absent):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not absent & set(loaded)
