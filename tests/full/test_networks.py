"""Our graphs against transformers, on the same token ids."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch
import transformers

import ollaya
from ollaya.backends.loaded import LoadedModel
from ollaya.core.jobs import EmbedJob
from ollaya.layouts.passes import Pass, Row
from ollaya.pipeline.local import LocalModel
from ollaya.runner.preparing import built_graph
from ollaya.sources import library
from ollaya.store.progress import Progress
from tests.support import real, tiny
from tests.support.stores import import_folder, store_at

LENGTHS = {"short": [9, 9], "longest": [512], "mixed": [3, 17, 64, 65, 130, 300, 512, 40]}
PROSE = (
    "The parcel never came, and nobody answers my letters. Is 42 euros a fair price? Ünsure… " * 40
)


def outputs(store, name, lengths, most=512, first=1):
    model = store.model(store.settings.name(name))
    loaded = LoadedModel(store, model, partial(built_graph, store, model, progress=Progress()))
    engine = loaded.engines["main"]
    words = engine.tokenizer.encode_plain(
        PROSE if "tiny" not in name else " ".join(tiny.WORDS * 20)
    )
    rows = [
        Row([first, *words[i : i + min(length, most) - 2], 2]) for i, length in enumerate(lengths)
    ]
    by_row = engine.run([Pass("main", rows)], lambda: None).by_row
    engine.close()
    return [(torch.tensor([row.ids]), np.array(by_row[row][0])) for row in rows]


def assert_classifies_alike(store, name, folder, lengths):
    oracle = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, dtype=torch.float32
    )
    for ids, ours in outputs(store, name, lengths):
        with torch.no_grad():
            np.testing.assert_allclose(ours, oracle(input_ids=ids).logits[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_nli_small(lengths):
    assert_classifies_alike(
        real.library_store("nli:small"), "nli:small", real.library_checkpoint("nli:small"), lengths
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: tiny.modernbert(folder, dtype="BF16", pooling="mean"),
        lambda folder: tiny.modernbert(folder, dtype="F32", pooling="cls"),
        lambda folder: tiny.deberta(folder, dtype="F16"),
    ],
    ids=["modernbert-mean-bf16", "modernbert-cls", "deberta-f16"],
)
def test_tiny_classifiers(make, tmp_path):
    store, folder = store_at(tmp_path / "models"), make(tmp_path / "checkpoint")
    import_folder(store, "tiny", folder)
    assert_classifies_alike(store, "tiny", folder, LENGTHS["mixed"])


def test_berts_classifier_reads_token_types(tmp_path):
    name = "BertForSequenceClassification"
    torch.manual_seed(0)
    config = transformers.BertConfig(**tiny.SIZES, num_labels=1, initializer_range=0.1)
    oracle, store = getattr(transformers, name)(config).eval(), store_at(tmp_path / "models")
    oracle.save_pretrained(tmp_path)
    tiny.word_tokenizer().save(str(tmp_path / "tokenizer.json"))
    import_folder(store, "tiny", tmp_path)
    with ollaya.load("tiny", models=store.root) as model:
        asked = {"q": {"type": "noul", "instructions": "the a is"}}
        ours = model.decide("of and", asked, extras=["logits"]).answers["q"].logits
    ids, types = torch.tensor([[[1, 5, 6, 7, 2, 10, 11, 2]], [[0, 0, 0, 0, 0, 1, 1, 1]]])
    with torch.no_grad():
        expected = oracle(input_ids=ids, token_type_ids=types).logits[0, 0]
    np.testing.assert_allclose(ours[1] - ours[0], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["nli:base", "nli:multilingual"])
@pytest.mark.slow
def test_the_judges(name):
    lengths = [3, 17, 130, 512]
    assert_classifies_alike(real.library_store(name), name, real.library_checkpoint(name), lengths)


def test_the_multilingual_encoder_from_text_to_embedding():
    folder = real.hub_files("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    oracle = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    texts = ["Où est ma commande ?", "Где мой заказ?", "我的订单在哪里？"]
    with closing(
        LocalModel(real.library_store("minilm:multilingual"), "minilm:multilingual")
    ) as model:
        results = model.embed_many([EmbedJob("", text) for text in texts])
    for text, result in zip(texts, results, strict=True):
        with torch.no_grad():
            mean = oracle(torch.tensor([tokenizer.encode(text)])).last_hidden_state[0].mean(0)
        np.testing.assert_allclose(result.vector, mean / mean.norm(), atol=1e-4, rtol=0)


def test_flan_base():
    oracle = transformers.T5ForConditionalGeneration.from_pretrained(
        real.library_checkpoint("flan:base")
    )
    labels = library.entry("flan", "base")["arch"]["head"]["token_ids"]
    for ids, ours in outputs(real.library_store("flan:base"), "flan:base", LENGTHS["mixed"]):
        with torch.no_grad():
            expected = oracle(input_ids=ids, decoder_input_ids=torch.tensor([[0]])).logits[
                0, 0, labels
            ]
        np.testing.assert_allclose(ours, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "repository", "most"),
    [("minilm", "all-MiniLM-L6-v2", 256), ("mpnet", "all-mpnet-base-v2", 384)],
)
def test_encoders_against_the_authors_weights(name, repository, most):
    oracle = transformers.AutoModel.from_pretrained(
        real.hub_files(f"sentence-transformers/{repository}")
    )
    # The first id is not 1, which is MPNet's padding and takes no position.
    for ids, ours in outputs(real.library_store(name), name, LENGTHS["mixed"], most, first=0):
        with torch.no_grad():
            mean = oracle(input_ids=ids).last_hidden_state[0].mean(0)
        np.testing.assert_allclose(ours, mean / mean.norm(), atol=1e-4, rtol=0)
