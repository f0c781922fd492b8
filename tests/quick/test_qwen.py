"""decider and d3 on tiny networks: their prompts, what they share, and where they are refused."""

import json
from functools import partial

import numpy as np
import pytest

import ollaya
from ollaya.backends.onnx.session import Session
from ollaya.core.jobs import Job
from ollaya.core.names import ModelName
from ollaya.core.questions import Questions
from ollaya.layouts.decoders.d3 import D3
from ollaya.sources import library
from ollaya.util import runtime
from ollaya.util.errors import InvalidRequest, UnsupportedModel
from ollaya.util.validation import validate
from tests.support import pictures, qwen, real, tiny, tiny_vision
from tests.support.stores import QUESTIONS, TICKET, add_recipe, store_at, ticket_rows

NAMES = {"decider": "decider:0.8b", "d3": "d3:edge", "sees": "decider:2b-vision"}
NOULS = {
    word: {"type": "noul", "instructions": f"the customer want a {word}"}
    for word in ("refund", "plan", "bug", "help", "money back today")
}


class Characters:
    """A tokenizer whose ids spell the text."""

    def encode(self, text):
        return list(map(ord, text))

    def decode(self, ids):
        return "".join(map(chr, ids))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    store = store_at(folder / "models")
    for name, entry in NAMES.items():
        for precision in "fp32", "int8":
            made = partial(qwen.tiny_recipe, store, folder / name, entry, precision)
            add_recipe(store, f"{name}:{precision}", made)
    return store.root


def golden(name):
    return json.loads(real.shared(f"goldens/{name}.json").read_text())


def logits(model, state, questions, **options):
    answers = model.decide(state, questions, extras=["logits"], **options).answers
    return np.concatenate([answer.logits for answer in answers.values()])


def state_of(tokens):
    return " ".join((TICKET.split() * tokens)[:tokens])


@pytest.mark.parametrize("is_ours", [True, False])
def test_d3s_prompts_are_the_goldens(is_ours):
    decision = library.entry("d3", "edge")["decision"] if is_ours else golden("d3-edge-decision")
    layout = validate(decision, D3)
    for case in real.shared_rows("goldens/d3-prompts.jsonl"):

        def prompts(case=case):
            job = Job("m", case["state"], validate(case["questions"], Questions))
            return [
                Characters().decode(row.ids) for (row,) in layout.encode(job, Characters()).rows
            ]

        if "error" in case:
            with pytest.raises(InvalidRequest):
                prompts()
        else:
            assert prompts() == list(case["prompts"].values()), case["id"]


def test_d3_cuts_the_state_and_never_the_question():
    layout = validate(library.entry("d3", "edge")["decision"] | {"max_length": 500}, D3)
    job = Job("m", "x" * 900, validate({"q": QUESTIONS["refund"]}, Questions))
    ((row,),) = layout.encode(job, Characters()).rows
    assert len(row.ids) == 500
    assert row.truncated
    assert "xxx\n\nQuestion:\nthe customer want a refund\n" in Characters().decode(row.ids)


def test_the_library_has_the_originals_files_and_network():
    for family, tags in {"decider": "0.8b 2b 4b 2b-vision", "d3": "edge lite nano mini"}.items():
        for tag in tags.split():
            theirs = json.loads(real.shared(f"manifests/{family}/{tag}.json").read_text())["layers"]
            ours = library.recipe(ModelName.parse(f"{family}:{tag}")).files
            large = [
                each for each in theirs if each["mediaType"].endswith(("weights", "tokenizer"))
            ]
            assert [(f.digest, f.size) for f in ours] == [(f["digest"], f["size"]) for f in large]
    labels = library.entry("decider", "2b-q8_0")["decision"]["labels"]
    assert labels.items() <= golden("decider-0.8b-decision")["labels"].items()
    assert library.entry("d3", "lite-q8_0")["decision"]["code_ids"] == labels["ids"]
    backbone = library.entry("decider", "2b")["arch"]["backbone"]
    assert backbone.items() <= golden("decider-2b-arch")["backbone"].items()


@pytest.mark.parametrize("length", [5, 300, 1300])
@pytest.mark.parametrize("name", NAMES)
def test_a_question_gets_the_same_answer_alone(models, name, length):
    with ollaya.load(f"{name}:fp32", models=models) as model:
        together = logits(model, state_of(length), QUESTIONS)
        alone = [logits(model, state_of(length), dict([asked])) for asked in QUESTIONS.items()]
    assert together == pytest.approx(np.concatenate(alone), abs=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_int8_stays_near_fp32(models, name):
    found = []
    for precision in "fp32", "int8":
        with ollaya.load(f"{name}:{precision}", models=models) as model:
            states = [TICKET, *(row["text"] for row in ticket_rows(5))]
            found.append(np.concatenate([logits(model, state, QUESTIONS) for state in states]))
    assert 0 < np.abs(found[0] - found[1]).mean() < 0.15 * found[0].std()


@pytest.mark.parametrize("length", [50, 300, 1300])
def test_decider_reads_the_state_once(models, monkeypatch, length):
    counts, run = [], Session.run

    def counting(session, outputs, feeds, **options):
        counts.append(len(feeds["positions"]))
        return run(session, outputs, feeds, **options)

    monkeypatch.setattr(Session, "run", counting)
    with ollaya.load("decider:fp32", models=models) as model:
        model.decide(state_of(length), NOULS)
    assert length < sum(counts) < length + 5 * 30


def test_the_answer_follows_the_image(models):
    with ollaya.load("sees:fp32", models=models) as model:
        red, blue, again = (
            logits(model, "", QUESTIONS, images=[tiny_vision.photo(colour)])
            for colour in [(200, 0, 0), (0, 0, 200), (200, 0, 0)]
        )
    assert red == pytest.approx(again)
    assert np.abs(red - blue).max() > 0.05


def test_an_older_runtime_refuses_these_alone(models, tiny_root, monkeypatch):
    import onnxruntime

    assert ".".join(map(str, runtime.onnx_runtime_version())) == onnxruntime.__version__
    monkeypatch.setattr(runtime, "onnx_runtime_version", lambda: (1, 25, 0))
    with pytest.raises(UnsupportedModel, match=r"1\.25\.1 or later.*--upgrade onnxruntime"):
        ollaya.load("d3:fp32", models=models)
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert model.decide(TICKET, QUESTIONS).answers.keys() == QUESTIONS.keys()


def test_the_originals_manifest_with_an_arch_layer_is_built_here(registry, models, start_server):
    source = store_at(models)
    config, layers = registry.layers_of(source, "decider:fp32")
    arch = golden("decider-2b-arch")
    arch["backbone"] |= qwen.SMALL
    layers = [each for each in layers if not each["mediaType"].endswith(("arch", "params"))]
    unused = registry.blob("graph.onnx", b"\x0aprefix_ids")
    server = start_server()
    name = registry.publish("decider:2b", config, [unused, *layers, registry.blob("arch", arch)])
    server.pull(name)
    answers = server.decide(name, TICKET, QUESTIONS, extras=["logits"])["answers"]
    with ollaya.load("decider:fp32", models=models) as model:
        expected = logits(model, TICKET, QUESTIONS)
    assert np.concatenate([each["logits"] for each in answers.values()]) == pytest.approx(expected)
    assert not registry.requests_for(registry.path_of(unused))


def test_the_originals_d3_runs_on_its_published_graph(registry, start_server):
    decision = golden("d3-edge-decision") | {"special_tokens": {"pad": 0}}
    layers = [
        registry.blob("graph.onnx", pictures.d3_graph()),
        registry.blob("tokenizer", tiny.word_tokenizer().to_str().encode()),
        registry.blob("decision", decision),
        registry.blob("calibration", golden("d3-calibration")),
    ]
    server = start_server()
    server.pull(
        name := registry.publish("d3:edge", {"model_format": "onnx", "family": "d3"}, layers)
    )
    reply = server.decide(name, TICKET, QUESTIONS, extras=["logits"])
    last_token = tiny.word_tokenizer().token_to_id(">")
    lengths = [answer["logits"][0] for answer in reply["answers"].values()]
    assert sum(lengths) == reply["usage"]["input_tokens"]
    assert {answer["logits"][1] for answer in reply["answers"].values()} == {last_token}
