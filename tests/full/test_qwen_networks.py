"""decider and d3 on small random networks, against transformers, on our graph and on llama.cpp."""

import io
import json
import shutil
from functools import partial

import pytest
import torch
import transformers
from PIL import Image

import ollaya
from ollaya.backends.llama.engine import LlamaEngine
from ollaya.models.recipe import Recipe
from ollaya.sources import library
from ollaya.store.manifest import Kind
from ollaya.util.errors import UnsupportedModel
from tests.support import qwen, qwen_oracle, real
from tests.support.qwen_oracle import expected_logits
from tests.support.stores import QUESTIONS, add_recipe, import_folder, store_at

# llama.cpp wants the published width of a head.
SIZES = qwen.SMALL | {"vocab_size": 248_320, "head_dim": 256}
ENTRIES = {"decider": "decider:0.8b", "d3": "d3:edge"}
GGUF_ENTRIES = {"decider": "2b-q8_0", "d3": "edge-q8_0"}
WIDE = {"type": "choice", "instructions": "Which?", "criteria": [f"k{n}" for n in range(30)]}
ASKED = QUESTIONS | {"wide": WIDE}
STATES = ["Hi", {"log": list(range(9))}, real.DOUBLE_CHARGE * 4, real.DOUBLE_CHARGE * 45]
TEMPERATURES = {"temperature_by_type": {"choice": 2.0, "score": 1.03, "noul": 3.0}}


def checkpoint(family, sees=False):
    def make(folder):
        qwen.write_checkpoint(folder, family, SIZES, sees=sees)
        shutil.copy(qwen_oracle.tokenizer_file(), folder / "tokenizer.json")
        return folder

    return real.made_once(f"qwen/{family}{'-vision' * sees}", make)


def gguf_file(family):
    return real.made_once(f"qwen/{family}.gguf", partial(qwen_oracle.convert, checkpoint(family)))


def own_labels(family):
    labels = qwen_oracle.labels()
    if family == "d3":
        return {"codes": labels["strings"], "code_ids": labels["ids"]}
    return {"labels": labels}


def oracle_of(folder):
    return qwen_oracle.Oracle(folder, qwen_oracle.labels()["ids"])


def gguf_recipe(store, family, weights):
    """The library's entry for a GGUF of that family, on another file."""
    entry = library.entry(family, GGUF_ENTRIES[family])
    files = [
        store.add_file(Kind.GGUF, weights),
        store.add_file(Kind.TOKENIZER, qwen_oracle.tokenizer_file()),
    ]
    return Recipe(entry["config"], files, {Kind.DECISION: entry["decision"] | own_labels(family)})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    store = store_at(folder / "models")
    (folder / "decider_config.json").write_text(json.dumps(TEMPERATURES))
    for family, entry in ENTRIES.items():
        add_recipe(
            store,
            f"{family}:graph",
            partial(qwen.recipe, store, checkpoint(family), entry, **own_labels(family)),
        )
        add_recipe(
            store, f"{family}:pinned", partial(gguf_recipe, store, family, gguf_file(family))
        )
        (folder / f"{family}.gguf").symlink_to(gguf_file(family))
        import_folder(store, f"{family}:imported", folder / f"{family}.gguf")
    return store


def assert_logits(decision, expected, within):
    for answer, own in zip(decision.answers.values(), expected, strict=True):
        assert answer.logits == pytest.approx(own, abs=within)


@pytest.mark.parametrize(("way", "within"), [("graph", 1e-4), ("pinned", 1e-3), ("imported", 1e-3)])
@pytest.mark.parametrize("family", ENTRIES)
def test_the_logits_are_transformers(store, family, way, within):
    oracle = oracle_of(checkpoint(family))
    layout = store.model(store.settings.name(f"{family}:{way}")).layout
    expected = [expected_logits(oracle, layout, state, ASKED) for state in STATES]
    with ollaya.load(f"{family}:{way}", models=store.root) as model:
        batch = list(model.decide_many(STATES, ASKED, extras=["logits"]))
        assert batch[-1].usage.input_tokens > 1024 * len(ASKED)
        for state, together, own in zip(STATES, batch, expected, strict=True):
            assert_logits(together, own, within)
            assert_logits(model.decide(state, ASKED, extras=["logits"]), own, within)
            alone = model.decide(state, {"team": ASKED["team"]}, extras=["logits"])
            assert_logits(alone, own[:1], within)


def test_d3s_attention_is_not_causal():
    oracle, ids = oracle_of(checkpoint("d3")), list(range(100, 200))
    assert oracle.logits(ids) != pytest.approx(oracle.logits(ids, causal=True), abs=0.01)


def test_an_import_finds_the_labels_that_the_authors_do(store):
    decider, d3 = (store.model(store.settings.name(f"{family}:imported")) for family in ENTRIES)
    assert decider.decision["labels"] == qwen_oracle.labels()
    assert d3.decision["code_ids"] == qwen_oracle.labels()["ids"]


def test_an_imported_gguf_keeps_its_authors_temperatures(store):
    found = (store.model(store.settings.name(f"{family}:imported")) for family in ENTRIES)
    temperatures = [model.documents[Kind.CALIBRATION]["temperature"] for model in found]
    assert temperatures == [[2.0, 1.0, 3.0], [1.5, 1.5, 1.5]]


def test_llama_cpp_reads_deciders_state_once(store, monkeypatch):
    counts, decode = [], LlamaEngine._decode

    def counting(engine, ids, *others, **options):
        counts.append(len(ids))
        return decode(engine, ids, *others, **options)

    monkeypatch.setattr(LlamaEngine, "_decode", counting)
    with ollaya.load("decider:pinned", models=store.root) as model:
        whole_rows = model.decide(STATES[-1], QUESTIONS).usage.input_tokens
    assert whole_rows / 5 < sum(counts) < whole_rows / 4


def test_a_gguf_that_declares_its_layout_is_never_asked_otherwise(store, tmp_path):
    add_recipe(store, "mistaken", partial(gguf_recipe, store, "decider", gguf_file("d3")))
    with pytest.raises(UnsupportedModel, match="declares the decision type 'vllm-d3'"):
        ollaya.load("mistaken", models=store.root)
    other = tmp_path / "other.gguf"
    other.write_bytes(gguf_file("d3").read_bytes().replace(b"vllm-d3", b"lfm2-d1"))
    with pytest.raises(UnsupportedModel, match="declares the decision type 'lfm2-d1'"):
        import_folder(store, "other", other)


@pytest.mark.parametrize("size", [(200, 330), (1000, 750)])
def test_the_tower_and_its_positions_are_transformers(store, size):
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

    folder = checkpoint("decider", sees=True)
    add_recipe(store, "sees", partial(qwen.recipe, store, folder, "decider:2b-vision"))
    layout = store.model(store.settings.name("sees")).layout
    image = Image.effect_mandelbrot(size, (-2, -1, 1, 1), 40).convert("RGB")
    image.save(file := io.BytesIO(), "PNG")
    settings = library.entry("decider", "2b-vision")["decision"]["image"]
    del settings["position_table_side"]
    seen = Qwen2VLImageProcessorPil(**settings)(image, return_tensors="pt")
    network = transformers.Qwen3_5ForConditionalGeneration.from_pretrained(folder, dtype="float32")
    config = network.config
    stand_ins = [config.image_token_id] * (len(seen["pixel_values"]) // 4)
    lead = [config.vision_start_token_id, *stand_ins, config.vision_end_token_id]

    class WithImage:
        @torch.no_grad()
        def logits(self, ids):
            row = torch.tensor([[*lead, *ids]])
            kinds = (row == config.image_token_id).int()
            output = network(row, **seen, mm_token_type_ids=kinds, logits_to_keep=1)
            return output.logits[0, -1, layout.label_ids].tolist()

    with ollaya.load("sees", models=store.root) as model:
        ask = partial(model.decide, STATES[2], QUESTIONS, extras=["logits"])
        for oracle, images in (WithImage(), [file.getvalue()]), (oracle_of(folder), []):
            assert_logits(
                ask(images=images), expected_logits(oracle, layout, STATES[2], QUESTIONS), 1e-4
            )
