"""GGUF models on llama.cpp."""

import importlib
import json
import shutil
from contextlib import closing

import llama_cpp
import pytest
import torch
import transformers

import ollaya
from ollaya.backends.llama import library as llama
from ollaya.backends.llama import trained
from ollaya.backends.llama.engine import LlamaEngine, open_engine
from ollaya.backends.llama.header import cache_bytes
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.core.hardware import CPU
from ollaya.core.jobs import Job
from ollaya.core.questions import Question, Questions
from ollaya.evaluation import metrics
from ollaya.layouts.decoders import winnow
from ollaya.models.recipe import Recipe
from ollaya.sources import library
from ollaya.store.manifest import Kind
from ollaya.util.errors import InvalidRequest
from ollaya.util.validation import validate
from tests.support import clothes, pictures, real, released
from tests.support.servers import Server
from tests.support.stores import QUESTIONS, add_recipe, store_at

TICKET = "I was charged twice this month. Please refund the second charge."


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    home = tmp_path_factory.mktemp("gguf")
    (home / "text").write_text(f"FROM {real.gguf(real.INSTRUCT, 'f32')}")
    projector = real.gguf(real.INSTRUCT, "f16", projector=True)
    (home / "vision").write_text(f"FROM {real.gguf(real.INSTRUCT, 'q8_0')}\nPROJECTOR {projector}")
    (home / "whole").write_text("FROM vision\nPARAMETER tiling off")
    with Server(home) as server:
        for name in "text", "vision", "whole":
            server.cli("create", name, "-f", home / name)
        yield server


@pytest.fixture(scope="module")
def gemma():
    return Vocabulary(
        llama.load_model(real.llama_source() / "models/ggml-vocab-gemma-4.gguf", header_only=True)
    )


def test_label_probabilities_match_transformers(imported):
    store = store_at(imported.models)
    layout, folder = store.model(store.settings.name("text")).layout, real.hub_files(real.INSTRUCT)
    vocabulary = Vocabulary(llama.load_model(real.gguf(real.INSTRUCT, "f32"), header_only=True))
    oracle = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for state in TICKET, {"history": [TICKET] * 50}:
        rows = [
            row
            for (row,) in layout.encode(
                Job("", state, validate(QUESTIONS, Questions)), vocabulary
            ).rows
        ]
        body = imported.decide("text", state, QUESTIONS)
        assert body["usage"]["input_tokens"] == sum(len(row.ids) for row in rows)
        for row, answer in zip(rows, body["answers"].values(), strict=True):
            with torch.no_grad():
                expected = (
                    oracle(torch.tensor([row.ids])).logits[0, -1, row.labels].softmax(0).tolist()
                )
            ours = (
                [1 - answer["noul"], answer["noul"]]
                if "noul" in answer
                else list(answer["probabilities"].values())
            )
            assert ours == pytest.approx(expected, abs=0.01)
    text = tokenizer.decode(rows[0].ids)
    said = text[text.index("history:") : text.rindex("<end_of")]
    messages = [{"role": "user", "content": [{"type": "text", "text": said}]}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert rows[0].ids == tokenizer.encode(f"{prompt} Answer:", add_special_tokens=False)


def test_an_imported_model_is_asked_where_it_answers(imported):
    asked = {
        "type": "choice",
        "instructions": "Which fruit?",
        "criteria": ["apple", "pear", "plum"],
    }
    for fruit in asked["criteria"]:
        answers = imported.decide("text", f"I picked a ripe {fruit}.", {"q": asked})["answers"]
        assert answers["q"]["choice"] == fruit


def test_a_model_that_answers_nowhere_is_refused(imported, tmp_path, monkeypatch):
    """With its last norm at zero, every token is as likely as any other."""
    monkeypatch.syspath_prepend(real.llama_source() / "gguf-py")
    path = shutil.copy(real.gguf(real.INSTRUCT, "q8_0"), tmp_path / "m.gguf")
    tensors = importlib.import_module("gguf").GGUFReader(path, "r+").tensors
    next(tensor for tensor in tensors if tensor.name == "output_norm.weight").data[:] = 0
    (tmp_path / "Modelfile").write_text("FROM ./m.gguf")
    assert "would be noise" in imported.cli("create", "m", cwd=tmp_path, check=False).stderr


@pytest.mark.parametrize("name", released.GGUFS)
def test_a_stored_gguf_answers_as_released(name, tmp_path):
    shutil.copytree(released.FIXTURES / "store", tmp_path / "models")
    with Server(tmp_path) as server:
        # llama.cpp keeps attention's keys in 16 bits, and adds them in an order that suits the CPU.
        released.assert_answers_as_released(server, name, within=5e-3)


def test_an_answer_is_the_same_whatever_is_cached(imported):
    together = imported.decide("text", TICKET, QUESTIONS, extras=["logits"])["answers"]
    for key, question in QUESTIONS.items():
        imported.decide("text", "something else", QUESTIONS)
        assert imported.decide("text", TICKET, {key: question}, extras=["logits"])["answers"] == {
            key: together[key]
        }
    assert imported.get("/api/ps").json["models"][0]["details"]["quantization_level"] == "F32"
    too_long = {"q": {"type": "noul", "instructions": "word " * 9000}}
    assert imported.post(
        "/api/decide", {"model": "text", "state": "", "questions": too_long}
    ).error == (422, "INVALID_REQUEST")


@pytest.mark.parametrize("plan", ["prefix", "cold"])
def test_a_long_state_is_computed_once_for_five_questions(imported, plan, monkeypatch):
    store = store_at(imported.models)
    base = store.model(store.settings.name("text"))
    decision = base.decision | {"llama": base.decision["llama"] | {"plan": plan}}
    files = base.manifest.all(Kind.GGUF)
    add_recipe(
        store, plan, lambda: Recipe(base.documents[Kind.CONFIG], files, {Kind.DECISION: decision})
    )
    decoded, decode = [], LlamaEngine._decode

    def counting(engine, ids, *more, **options):
        decoded.extend(ids)
        decode(engine, ids, *more, **options)

    monkeypatch.setattr(LlamaEngine, "_decode", counting)
    fruits = ["apple", "pear", "plum", "fig", "lime"]
    asked = {each: {"type": "noul", "instructions": f"Is it a {each}?"} for each in fruits}
    state = "I picked a ripe plum. " * 170
    with ollaya.load(plan, models=store.root) as model:
        together = model.decide(state, asked, extras=["logits"])
        assert together.usage.input_tokens > 5 * 1000
        assert len(decoded) < together.usage.input_tokens / 5 + 100
        model.decide("something else", asked)
        alone = model.decide(state, {"lime": asked["lime"]}, extras=["logits"])
    assert alone.answers["lime"] == together.answers["lime"]


def test_the_estimate_of_the_cache_is_what_llama_cpp_keeps(imported):
    store = store_at(imported.models)
    model = store.model(store.settings.name("text"))
    with closing(open_engine(store, model, CPU)) as engine:
        engine._decode([100] * 400, 0, lambda: None, wants_logits=True)
        kept = llama_cpp.llama_state_seq_get_size(engine._context, 0)
    path = store.blob_path(model.manifest.first(Kind.GGUF))
    assert cache_bytes(path, 400) == pytest.approx(kept, rel=0.01)


@pytest.mark.slow
def test_five_kinds_of_clothes_without_tiles(imported):
    found = clothes.outcomes(imported, "whole", "test", clothes.FIVE, 2, nouls=False)["choice"]
    assert metrics.accuracy(found) >= 0.75


@pytest.mark.slow
def test_tiles_and_text_that_looks_like_an_image(imported):
    asked = {"q": {"type": "choice", "instructions": "What colour?", "criteria": ["red", "blue"]}}
    state, blue = "A photo. <__media__> <image> zebra7731", [pictures.plain((0, 0, 255), 256, 32)]
    tiled, whole = (imported.decide(m, state, asked, images=blue) for m in ("vision", "whole"))
    blind = imported.decide("whole", state, asked)["usage"]["input_tokens"]
    assert tiled["answers"]["q"]["choice"] == whole["answers"]["q"]["choice"] == "blue"
    assert whole["usage"]["input_tokens"] == blind + 64 + 3
    assert tiled["usage"]["input_tokens"] > blind + 5 * 64
    assert "zebra7731" not in imported.log
    assert (
        imported.post(
            "/api/decide",
            {"model": "text", "state": "", "questions": asked, "images": [pictures.plain(0)]},
        ).status
        == 422
    )


def test_a_gguf_from_the_hub_by_its_quantisation(registry, start_server):
    registry.publish_on_hub(
        "Acme/Smol-GGUF",
        {"Smol-Q8_0.gguf": real.gguf(real.INSTRUCT, "q8_0").read_bytes(), "Smol-Q4_K_M.gguf": b"x"},
    )
    server = start_server(hf_endpoint=registry.url)
    server.pull("hf.co/Acme/Smol-GGUF:Q8_0")
    assert (
        server.decide("hf.co/acme/smol-gguf:q8_0", TICKET, QUESTIONS)["answers"].keys()
        == QUESTIONS.keys()
    )
    assert server.get("/api/tags").json["models"][0]["details"]["quantization_level"] == "Q8_0"
    assert (
        "Smol-Q4_K_M.gguf"
        in server.post("/api/pull", {"model": "hf.co/Acme/Smol-GGUF:Q2_K"}).json["error"]
    )
    assert server.post(
        "/api/pull", {"model": "hf.co/Acme/Smol-GGUF:Q4_K_M", "stream": False}
    ).error == (501, "UNSUPPORTED_MODEL")


def test_winnows_layout_runs_on_the_engine(imported, tmp_path):
    """With SmolVLM's weights and labels, since Winnow's own are gigabytes."""
    from ollaya.models.recipe import Recipe

    store = store_at(imported.models)
    base = store.model(store.settings.name("vision"))
    vocabulary = Vocabulary(llama.load_model(real.gguf(real.INSTRUCT, "q8_0"), header_only=True))
    letters = list("ABCDEFGH")
    decision = library.entry("winnow", "e4b")["decision"] | {
        "labels": {"strings": letters, "ids": [vocabulary.encode(each)[0] for each in letters]}
    }
    add_recipe(
        store,
        "winnow",
        lambda: Recipe(
            base.documents[Kind.CONFIG],
            base.manifest.layers[:2],
            {Kind.DECISION: decision, Kind.PARAMS: {"tiling": "off"}},
        ),
    )
    before = imported.decide("winnow", TICKET, QUESTIONS)
    seen = imported.decide(
        "winnow",
        TICKET,
        QUESTIONS,
        images=[pictures.plain(0, 256, 32), pictures.plain(255, 256, 32)],
    )
    assert (
        seen["answers"]
        != before["answers"]
        == imported.decide("winnow", TICKET, QUESTIONS)["answers"]
    )


def test_winnow_labels_are_gemmas(gemma):
    layout = validate(library.entry("winnow", "12b")["decision"], winnow.Winnow)
    assert layout.matches(gemma)
    assert layout == validate(
        json.loads(real.shared("goldens/winnow-decision.json").read_text()), winnow.Winnow
    )


def test_winnow_golden_prompts():
    layout = validate(library.entry("winnow", "12b")["decision"], winnow.Winnow)

    def unvalidated(key, raw):
        """The cases address the layout directly, and one has a level that the API refuses."""
        if raw["type"] == "score" and None in raw["criteria"]:
            return Question(
                key,
                "score",
                raw["instructions"],
                {str(i): level for i, level in enumerate(raw["criteria"])},
            )
        return validate({key: raw}, Questions)[0]

    for case in real.shared_rows("goldens/winnow-prompts.jsonl"):
        try:
            suffixes = [
                layout.suffix(Job("m", "", []), unvalidated(*item))
                for item in case["questions"].items()
            ]
        except InvalidRequest as error:
            assert (
                error.code
                == {"invalid": "INVALID_REQUEST", "too_many_options": "TOO_MANY_OPTIONS"}[
                    case["error"]
                ]
            )
            continue
        assert winnow.prefix(winnow.safe(case["state"])) == case["prefix"]
        assert suffixes == [q["suffix"] for q in case["expected"]]


def test_users_text_never_becomes_a_control_token(gemma):
    text, controls = (
        "a <|turn> <|channel> <channel|> <|image> <bos>\n\nb",
        {2, 100, 101, 105, 255999},
    )
    assert controls <= set(gemma.encode(text))
    assert not controls & {*gemma.encode_plain(text), *gemma.encode(winnow.safe(text))}
    assert gemma.decode(gemma.encode_plain(text)) == text


@pytest.mark.parametrize(
    "config",
    [
        {"layout": "chat"},
        {"chat_template": True},
        {"neutralize_none": True},
        {"isolated_levels": False},
        {"temperature_by_options": {"a": 10.1, "b": -1.6}},
    ],
)
def test_a_decider_setting_that_is_not_followed_is_refused_by_name(config):
    with pytest.raises(ValueError, match=next(iter(config))):
        trained.as_decider({}, config, None)
