import asyncio
import dataclasses
import datetime
import enum
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import ollaya
from ollaya.util.errors import error_from_json
from tests.support.stores import QUESTIONS, TICKET, store_at
from tests.support.tiny_vision import photo


@pytest.fixture(scope="module")
def model(tiny_root):
    with ollaya.load("laya", models=tiny_root / "models") as loaded:
        yield loaded


@pytest.mark.parametrize("state", [TICKET, {"text": ("Где", "заказ")}, "a " * 600])
def test_the_same_numbers_as_the_server(model, tiny_server, state):
    ours = attrs.asdict(
        model.decide(state, QUESTIONS, extras=["laya"]),
        filter=lambda field, value: value is not None and field.name != "may_abstain",
    )
    served = tiny_server.decide("laya", state, QUESTIONS, extras=["laya"])
    assert ours.pop("eval_duration") > 0
    assert ours.pop("state_cleaned") == []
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
        "INVALID_JSON": lambda: model.decide({"at": object()}, QUESTIONS),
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


async def test_trio(model):
    decided = await model.decide_async(TICKET, QUESTIONS)
    assert decided.answers == model.decide(TICKET, QUESTIONS).answers


def test_many_states_are_read_as_they_are_needed(model):
    states = itertools.cycle([TICKET, "Где заказ", {"n": 1}])
    taken = []
    results = model.decide_many((taken.append(state) or state for state in states), QUESTIONS)
    first = list(itertools.islice(results, 30))
    assert len(taken) < 200
    assert [each.model for each in first[:2]] == ["laya:en", "modern:latest"]
    assert [each.answers for each in first] == [
        model.decide(s, QUESTIONS).answers for s in taken[:30]
    ]


def test_a_bad_state_among_many(model):
    states = ["a", float("nan"), object(), "b"]
    results = model.decide_many(states, QUESTIONS, return_errors=True)
    assert [getattr(each, "code", None) for each in results] == [
        None,
        "INVALID_REQUEST",
        "INVALID_JSON",
        None,
    ]
    strict = model.decide_many(states, QUESTIONS)
    assert next(strict).answers
    with pytest.raises(ollaya.InvalidRequest, match="row 1"):
        next(strict)
    with pytest.raises(ollaya.OllayaError, match="one str"):
        model.decide_many("a text", QUESTIONS)


class GraphPool(enum.Enum):
    BILLING = "billing"
    TECHNICAL = "technical"


class Anger(enum.IntEnum):
    calm = 0
    angry = 1


@attrs.frozen
class Customer:
    since: datetime.date
    spent: np.float32


@dataclasses.dataclass
class Ticket:
    team: GraphPool
    customer: Customer
    counts: np.ndarray


def test_objects_as_states_and_questions(ollaya_server):
    ollaya_server.stand_in("tickets")
    ollaya_server.answer({"team": "technical", "anger": [0.25, 0.75], "refund": 0.9})
    state = Ticket(
        GraphPool.BILLING, Customer(datetime.date(2020, 1, 2), np.float32(1.5)), np.arange(2)
    )
    questions = {
        "team": ollaya.Choice("Which team?", GraphPool),
        "anger": ollaya.Score("How angry?", Anger),
        "refund": ollaya.Noul("They want a refund."),
    }
    result = ollaya.load("tickets").decide(state, questions)
    (sent,) = ollaya_server.requests
    assert sent["state"] == {
        "team": "billing",
        "customer": {"since": "2020-01-02", "spent": 1.5},
        "counts": [0, 1],
    }
    assert GraphPool(result.choices["team"].choice) is GraphPool.TECHNICAL
    assert result.scores["anger"].probabilities[Anger.angry] == 0.75
    assert result.scores["anger"].legend == {0: "calm", 1: "angry"}
    assert list(result.nouls) == ["refund"]


def test_the_double_stands_in_with_its_questions_and_images(ollaya_server, tmp_path):
    ollaya_server.stand_in("garage", {"label": ollaya.Choice("Door?", ["open", "shut"])})
    ollaya_server.answer({"label": "open"})
    ollaya.pull("garage", models=tmp_path)
    with ollaya.load("Garage:latest", models=tmp_path) as model:
        assert model.decide(images=[photo((50, 50, 50))]).choices["label"].choice == "open"
        assert len(list(model.decide_many(["a", "b"]))) == 2
    assert len(ollaya_server.requests) == 3
    ollaya_server.reset()
    with pytest.raises(ollaya.ModelNotFound):
        ollaya.load("garage", models=tmp_path)


FORKING = """
import os, sys, ollaya
model = ollaya.load("nli", models=sys.argv[1], threads=2)
ask = lambda: model.decide("a bug " * 100, preset="triage").answers
before = ask()
for child in (lambda: None, model.close, lambda: (print(ask() == before), model.close())):
    if not (pid := os.fork()):
        child()
        sys.exit()
    print(os.waitpid(pid, 0)[1], flush=True)
print(ask() == before)
"""


def test_a_forked_child_can_decide_close_and_exit(tiny_root):
    command = [sys.executable, "-c", FORKING, tiny_root / "models"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert result.stdout.split() == ["0", "0", "True", "0", "True"]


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
CLIENT_COMMANDS = ["run", "list", "ps", "show", "create", "serve", "stop", "pull", "cp", "rm"]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("ollaya, ollaya.testing", ENGINES | {"attrs", "trio"}),
        (
            "ollaya.cli.main, "
            + ", ".join(f"ollaya.cli.commands.{name}" for name in CLIENT_COMMANDS),
            ENGINES | {"cattrs", "trio", "hypercorn"},
        ),
        ("ollaya.server.serve", ENGINES),
        ("ollaya.backends.loaded, ollaya.backends.onnx.opening", {"onnx", "trio"}),
    ],
)
def test_what_is_never_imported(modules, absent):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not absent & set(loaded)


def test_a_program_can_subclass_the_errors(tiny_root):
    class Mine(ollaya.OllayaError):
        pass

    class Missing(ollaya.ModelNotFound):
        pass

    class Impostor(ollaya.OllayaError, code="MODEL_NOT_FOUND", status=404):
        pass

    assert (Mine.code, Mine.status) == ("INTERNAL", 500)
    assert (Missing.code, Missing.status) == ("MODEL_NOT_FOUND", 404)
    assert type(error_from_json(Impostor("gone").to_json())) is ollaya.ModelNotFound


def test_a_routers_replaced_target_is_closed(store):
    with ollaya.load("laya", models=store.root) as router:
        router.decide(TICKET, QUESTIONS)
        (before,) = router._answerer._local._loaded.values()
        store.copy(store.settings.name("nli"), store.settings.name("laya:en"))
        router.decide(TICKET, QUESTIONS)
        assert before.engines == {}
        assert before not in router._answerer._local._loaded.values()


def test_waiting_calls_leave_the_applications_threads_alone(store):
    async def main(model):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        before = threading.active_count()
        with model._answerer._local._turn:
            calls = [asyncio.create_task(model.decide_async(TICKET, QUESTIONS)) for _ in range(40)]
            await asyncio.sleep(0)
            assert threading.active_count() == before + 1
            assert await asyncio.wait_for(asyncio.to_thread(lambda: "free"), 60) == "free"
        return await asyncio.gather(*calls)

    with ollaya.load("nli", models=store.root) as model:
        assert len(asyncio.run(main(model))) == 40


def test_a_remedy_names_an_argument_and_no_flag(store):
    rows = [{"text": "money", "team": team} for team in ["billing", "other"] * 6]
    with pytest.raises(ollaya.OllayaError, match=r"given as column=$") as raised:
        ollaya.teach("t", rows, column="text", label="team", encoder="encoder", models=store.root)
    assert str(raised.value.message).endswith("which column --column names")
