"""Classifiers and sentence encoders as people have them, against their authors' code."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest
import sentence_transformers as st
import torch
import transformers
from safetensors.numpy import load_file, save_file

import ollaya
from ollaya.core.jobs import EmbedJob
from ollaya.pipeline.local import LocalModel
from tests.support import real, tasks, tiny
from tests.support.stores import import_folder, pull_as_pinned, store_at

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["A lovely film!", "Ünsure… it's 42 € of NOTHING,\nreally. 我的", "So very dull. " * 200]


def pulled(repository):
    return ollaya.load(f"hf.co/{repository}", models=real.library_store(f"hf.co/{repository}").root)


def their_logits(folder, *texts):
    oracle = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    cutting = {"truncation": "only_second" if texts[1:] else True, "max_length": 512}
    with torch.no_grad():
        return oracle(**tokenizer(*texts, **cutting, return_tensors="pt")).logits[0]


def assert_classifies_alike(model, folder):
    for text, result in zip(TEXTS, model.decide_many(TEXTS, extras=["logits"]), strict=True):
        expected = their_logits(folder, text)
        np.testing.assert_allclose(result.answers["label"].logits, expected, atol=1e-3, rtol=0)


def test_sst2_which_has_only_a_vocab_txt():
    with pulled(SST2) as model:
        assert_classifies_alike(model, real.hub_files(SST2))
        assert model.decide("I loved it.").choices["label"].choice == "POSITIVE"
        sour = {"NEGATIVE": {"type": "noul"}}
        long = "A lovely, warm and wonderful film. " * 100 + "Dull, ugly and stupid. " * 40
        assert model.decide(long, sour).nouls["NEGATIVE"].noul < 0.1
        assert model.decide(long, sour, overflow="windows").nouls["NEGATIVE"].noul > 0.9


def test_sst2_in_int8_on_labelled_reviews(server, tmp_path):
    server.pull(f"hf.co/{SST2}")
    (tmp_path / "Modelfile").write_text(f"FROM hf.co/{SST2}\nPARAMETER precision int8")
    server.cli("create", "sst2", cwd=tmp_path)
    sides = {0: "negative", 4: "positive"}
    rows = [row for row in tasks.rows_of("sentiment") if tasks.only_label(row) in sides]
    lines = (json.dumps({"text": r["state"], "y": sides[tasks.only_label(r)]}) for r in rows)
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    given = "sst2", tmp_path / "rows.jsonl", "--label", "y", "--format", "json"
    assert json.loads(server.cli("eval", *given).stdout)["questions"]["label"]["accuracy"] >= 0.9
    fitted = json.loads(server.cli("calibrate", *given, cwd=tmp_path).stdout)
    assert fitted["types"].keys() == {"choice"}


def test_a_cross_encoder():
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "How many people live in Berlin?"
    passages = ["Berlin has 3.5 million inhabitants.", *TEXTS]
    with pulled(name) as model:
        for passage in passages:
            (expected,) = their_logits(real.hub_files(name), query, passage).tolist()
            own = model.decide({"passage": passage, "query": query}, extras=["logits"])
            asked = model.decide(passage, {"label": ollaya.Noul(query)}, extras=["logits"])
            assert own.answers == asked.answers
            assert own.answers["label"].logits == pytest.approx([0, expected], abs=1e-3)
            assert (own.nouls["label"].noul > 0.5) == (passage == passages[0])


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
@pytest.mark.slow
def test_roberta_with_a_seeded_head(name, tmp_path):
    source, folder, store = real.hub_files(name), tmp_path / "c", store_at(tmp_path / "models")
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification
    kind.from_pretrained(source, num_labels=3, initializer_range=0.2).save_pretrained(folder)
    # RoBERTa goes without its tokenizer.json, as older checkpoints do.
    for file in ["tokenizer.json"] if "xlm" in name else ["vocab.json", "merges.txt"]:
        shutil.copy(source / file, folder)
    import_folder(store, "mine", folder)
    with ollaya.load("mine", models=store.root) as model:
        assert_classifies_alike(model, folder)
    shutil.rmtree(tmp_path)


def test_old_names_of_the_norms(tmp_path):
    folder, store = tiny.bert(tmp_path / "c", labels=["a", "b"]), store_at(tmp_path / "models")
    import_folder(store, "new", folder)
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(renamed, folder / "model.safetensors")
    import_folder(store, "old", folder)
    new, old = (ollaya.load(name, models=store.root).decide("a bug") for name in ("new", "old"))
    assert new.answers == old.answers


def assert_embeds_alike(store, name, theirs):
    with closing(LocalModel(store, name)) as model:
        ours = [r.vector for r in model.embed_many([EmbedJob("", text) for text in TEXTS])]
    np.testing.assert_allclose(ours, theirs.encode(TEXTS, normalize_embeddings=True), atol=1e-4)


@pytest.mark.parametrize(
    "name", ["intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L12-v2"]
)
def test_sentence_encoders(name):
    store = real.library_store(f"hf.co/{name}")
    as_its_card_asks = {"prompts": {"e5": "query: "}, "default_prompt_name": "e5"}
    theirs = st.SentenceTransformer(name, **(as_its_card_asks if "e5" in name else {}))
    assert_embeds_alike(store, f"hf.co/{name}", theirs)
    if "e5" in name:
        with closing(LocalModel(store, f"hf.co/{name}")) as model:
            bare, prompted = model.embed_many([EmbedJob("", t) for t in ("Hi", "query: Hi")])
        assert bare.vector == prompted.vector


@pytest.mark.parametrize("pooling", ["cls", ["max", "mean_sqrt_len_tokens", "cls"]])
def test_pooling_dense_layers_length_and_a_prompt(pooling, tmp_path):
    torch.manual_seed(0)
    modules = st.sentence_transformer.modules
    network = modules.Transformer("sentence-transformers/all-MiniLM-L6-v2", max_seq_length=40)
    pool = modules.Pooling(384, pooling_mode=pooling)
    first = modules.Dense(pool.get_embedding_dimension(), 32)
    second = modules.Dense(32, 16, bias=False, activation_function=torch.nn.Identity())
    prompts = {"prompts": {"sort": "classify: "}, "default_prompt_name": "sort"}
    theirs = st.SentenceTransformer(
        modules=[network, pool, first, second], truncate_dim=12, **prompts
    )
    theirs.save(str(tmp_path / "c"), create_model_card=False)
    import_folder(store := store_at(tmp_path / "models"), "mine", tmp_path / "c")
    assert_embeds_alike(store, "mine", theirs)


def test_gliclass_on_random_weights(registry, tmp_path, monkeypatch):
    import gliclass

    source = real.hub_files("MoritzLaurer/deberta-v3-base-zeroshot-v2.0")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(source / "tokenizer.json"), cls_token="[CLS]", pad_token="[PAD]"
    )
    tokenizer.add_tokens(["<<LABEL>>", "<<SEP>>", "<<EXAMPLE>>"], special_tokens=True)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 2, "vocab_size": len(tokenizer), "initializer_range": 0.2}
    config = gliclass.GLiClassModelConfig(
        encoder_config=transformers.AutoConfig.from_pretrained(source, **sizes),
        encoder_model="tiny",
        class_token_index=128001,
        text_token_index=128002,
        example_token_index=128003,
        prompt_first=True,
        scorer_type="mlp",
        use_calibrator=True,
        calibrator_use_bias=True,
    )
    torch.manual_seed(0)
    oracle = gliclass.GLiClassModel(config).float().eval()
    for name, weight in oracle.named_parameters():
        if "encoder_model" not in name:
            weight.data += torch.randn_like(weight) / weight.shape[-1:].numel() ** 0.5
    oracle.save_pretrained(folder := tmp_path / "c")
    tokenizer.save_pretrained(folder)
    store = store_at(tmp_path / "models")
    pull_as_pinned(registry, store, "gliclass:v4-edge", folder, monkeypatch)
    pipe = gliclass.ZeroShotClassificationPipeline(oracle, tokenizer, device="cpu").pipe
    cases = {
        "team": (
            ollaya.Choice("Who?", {"a": "bills", "b": None, "c": None}),
            ["a: bills", "b", "c"],
        ),
        "mood": (ollaya.Score("How?", ["calm", "cross"]), ["level 0: calm", "level 1: cross"]),
        "sided": (ollaya.Noul("Late?", {"true": "yes", "false": "no"}), ["no", "yes"]),
        "lone": (ollaya.Noul("It is late."), ["It is late."]),
    }
    with ollaya.load("gliclass:v4-edge", models=store.root) as model:
        for state in "Where is it?", "A <<LABEL>> inside.", "Very long. " * 500:
            asked = {key: question for key, (question, _) in cases.items()}
            answers = model.decide(state, asked, extras=["logits"]).answers
            for key, (question, labels) in cases.items():
                prompt = question.instructions if labels[1:] else None
                text = pipe.prepare_input(state.replace("<<LABEL>>", " "), labels, prompt=prompt)
                inputs = tokenizer(text, truncation=True, max_length=1024, return_tensors="pt")
                with torch.no_grad():
                    given = inputs.input_ids, inputs.attention_mask
                    expected = oracle(*given, max_num_classes=len(labels)).logits[0]
                assert expected.abs().max() > 0.01
                ours = answers[key].logits[-len(labels) :]
                np.testing.assert_allclose(ours, expected, atol=1e-3, rtol=0)
