"""Real graphs from tiny checkpoints. `tests/full` holds the networks to their authors' code."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import processors

import ollaya
from ollaya.backends.onnx import placement
from ollaya.backends.onnx.built_graph import grid_length
from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.core.hardware import Device
from ollaya.core.jobs import EmbedJob, Job
from ollaya.core.questions import Question
from ollaya.models.recipe import Recipe
from ollaya.networks.int8 import quantise_weight
from ollaya.pipeline.local import LocalModel
from ollaya.store.manifest import Kind
from ollaya.util import jsontext, machine
from tests.support import tiny
from tests.support.released import earlier_decision
from tests.support.stores import (
    QUESTIONS,
    TICKET,
    add_recipe,
    build_here,
    derive,
    graph_of,
    import_folder,
    store_at,
)

MODELS = ["nli", "laya:en", "modern", "flan"]
LOGITS = {
    "nli": [-0.1592, -0.1081, -0.3572, 0.1285, -0.0465, -0.2362, 0.933, -0.0578],
    "laya:en": [-0.8185, -0.8151, -0.9556, -0.2545, -0.3557, -0.2693, 0.2737, 0.5343],
    "modern": [-0.2741, 0.1601, -0.3815, -0.4494, -0.3301, -0.371, -0.5264, -1.3476],
    "flan": [-0.1315, 0.2857, -0.8427, -0.8634, 1.9066, -1.144, -0.7435, -1.2427],
}
# The logits of one question lie about 0.3 apart.
INT8_ERROR = 0.07


def logits(model, state, questions=QUESTIONS):
    answers = model.decide(state, questions, extras=["logits"]).answers
    return [logit for answer in answers.values() for logit in answer.logits]


@pytest.fixture
def store(store):
    """Its NLI models give their networks' own logits, which no fitted weights scale."""
    for name in map(store.settings.name, ("nli", "modern")):
        model = store.model(name)
        pairs = {"layout": "nli-pairs-v1", "templates": earlier_decision("nli:small")["templates"]}
        layer = store.add_blob(Kind.DECISION, jsontext.indented(model.decision | pairs))
        store.write_manifest(name, model.manifest.replacing(layer).to_bytes())
    return store


@pytest.mark.parametrize("name", MODELS)
def test_known_logits(name, store):
    with ollaya.load(name, models=store.root) as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS[name], abs=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.01), ("int8", INT8_ERROR)])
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
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=INT8_ERROR)


def test_auto_falls_back_to_the_cpu_and_a_named_device_does_not(store, monkeypatch, caplog):
    monkeypatch.setattr(placement, "installed_gpu", lambda _: Device.parse("cuda:99"))
    with ollaya.load("nli", models=store.root) as model:
        assert logits(model, TICKET) == pytest.approx(LOGITS["nli"], abs=1e-3)
    assert "runs on the CPU: there is no cuda:99" in caplog.text
    with pytest.raises(ollaya.OllayaError, match="no cuda:99"):
        ollaya.load("nli", models=store.root, device="cuda:99")


def test_a_typed_separator_stays_text(tiny_root):
    with ollaya.load("nli", models=tiny_root / "models") as model:
        assert logits(model, "a [SEP] the") == logits(model, "a [ SEP] the")


@pytest.mark.parametrize(
    ("part", "change", "named"),
    [
        ("backbone", {"hidden_size": "wide"}, "backbone.hidden_size"),
        ("backbone", {"type": "mamba"}, "backbone.type"),
        ("head", {"pooling": "max"}, "head.pooling"),
    ],
)
def test_a_bad_arch_field_is_named(store, part, change, named):
    base = store.model(store.settings.name("nli"))
    arch = base.documents[Kind.ARCH]
    made = {Kind.DECISION: base.decision, Kind.ARCH: arch | {part: arch[part] | change}}
    recipe = Recipe(base.documents[Kind.CONFIG], base.manifest.layers[:2], made)
    with pytest.raises(ollaya.OllayaError, match=named):
        add_recipe(store, "bad", lambda: recipe)


@pytest.mark.parametrize("name", ["nli", "modern", "flan"])
def test_a_head_fits_any_family(store, name):
    base = store.model(store.settings.name(name))
    encoder = store.model(store.settings.name("encoder"))
    arch = base.documents[Kind.ARCH] | {"head": {"type": "mean-embedding"}}
    made = {Kind.DECISION: encoder.decision, Kind.ARCH: arch}
    recipe = Recipe(encoder.documents[Kind.CONFIG], base.manifest.layers[:2], made)
    add_recipe(store, "mixed", lambda: recipe)
    with closing(LocalModel(store, "mixed")) as model:
        results = model.embed_many([EmbedJob("", text) for text in (TICKET, TICKET + " a", "bug")])
    ticket, alike, other = (np.array(result.vector) for result in results)
    assert ticket @ ticket == pytest.approx(1)
    assert ticket @ alike > ticket @ other


@pytest.mark.parametrize(
    ("processor", "between"),
    [
        (processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1)), None),
        (processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1)), [2, 2]),
        (
            processors.TemplateProcessing(
                "[CLS] $A [SEP]",
                "[CLS] $A [MASK] $B [SEP]",
                [("[CLS]", 1), ("[SEP]", 2), ("[MASK]", 4)],
            ),
            [4],
        ),
    ],
)
def test_a_pair_is_framed_as_the_checkpoints_tokenizer_frames_it(tmp_path, processor, between):
    store, folder, theirs = store_at(tmp_path), tiny.deberta(tmp_path / "c"), tiny.word_tokenizer()
    theirs.no_padding()
    theirs.no_truncation()
    theirs.post_processor = processor
    theirs.save(str(folder / "tokenizer.json"))
    import_folder(store, "m", folder)
    layout = store.model(store.settings.name("m")).layout
    job = Job("", TICKET, [Question("q", "noul", "a refund", {"false": None, "true": None})])
    (row,) = next(layout.decide(job, {"main": FileTokenizer(folder / "tokenizer.json")})).rows
    assert row.ids == theirs.encode(TICKET, "a refund").ids
    assert (layout.pair and layout.pair.between) == between
