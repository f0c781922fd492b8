"""A checkpoint's settings are followed as transformers follows them, or refused by name."""

import json
import shutil

import numpy as np
import pytest
import sentence_transformers as st
import torch
import transformers
from tokenizers import Tokenizer, processors

import ollaya
from ollaya.sources.importing.known_settings import require_known
from tests.support import real
from tests.support.stores import import_folder, store_at

QUERY, PASSAGE = "Où EST Berlin,  then?", " Ｂerlin's café\thas 3.5 MILLION guests…\n我的 "
SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
SIZES |= {"num_hidden_layers": 1, "initializer_range": 0.3}
BERT, ROBERTA = "sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"
XLM, DEBERTA = "FacebookAI/xlm-roberta-base", "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
AS_IT_IS = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
WITH_TYPES = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}


def scorer(folder, source, settings, template=None):
    """A small seeded network of the source's family, with its vocabulary and one output."""
    files = real.hub_files(source, "config.json", "tokenizer.json")
    config = transformers.AutoConfig.from_pretrained(files, **SIZES, pooler_hidden_size=64)
    config.num_labels = 1
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification
    kind.from_config(config, dtype=torch.float32).save_pretrained(folder)
    shutil.copyfile(files / "tokenizer.json", folder / "tokenizer.json")
    if template:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        special = [(text, tokenizer.token_to_id(text)) for text in ("[CLS]", "[SEP]", "[MASK]")]
        tokenizer.post_processor = processors.TemplateProcessing(*template, special)
        tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def our_logit(folder):
    import_folder(store := store_at(folder.parent / "models"), "mine", folder)
    with ollaya.load("mine", models=store.root) as model:
        return model.decide([QUERY, PASSAGE], extras=["logits"]).answers["label"].logits[1]


@pytest.mark.parametrize(
    ("source", "settings", "template"),
    [
        (BERT, {"do_lower_case": False}, None),
        (BERT, {"strip_accents": False, "tokenize_chinese_chars": False}, None),
        (BERT, {"model_input_names": ["input_ids", "attention_mask"]}, None),
        (BERT, {"tokenizer_class": "DistilBertTokenizerFast"}, None),
        (BERT, {"tokenizer_class": "BertTokenizer"}, ("$A [SEP]", "$A [MASK] $B")),
        (BERT, AS_IT_IS | {"do_lower_case": False}, None),
        (BERT, AS_IT_IS | WITH_TYPES, None),
        (BERT, AS_IT_IS | WITH_TYPES, ("[MASK] $A [CLS]", "[MASK] $A [CLS] [SEP] $B [CLS]")),
        (ROBERTA, {"add_prefix_space": True}, None),
        (XLM, {}, None),
        (DEBERTA, {"do_lower_case": True, "split_by_punct": True}, None),
    ],
)
def test_a_tokenizer_is_the_one_that_transformers_makes(source, settings, template, tmp_path):
    folder = scorer(tmp_path / "c", source, settings, template)
    oracle = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(QUERY, PASSAGE, return_tensors="pt")
    assert our_logit(folder) == pytest.approx(oracle(**inputs).logits.item(), abs=1e-3)
    shutil.rmtree(tmp_path)


def test_a_cross_encoders_prompt(tmp_path):
    prompts = {"prompts": {"ask": "question: "}, "default_prompt_name": "ask"}
    theirs = st.CrossEncoder(str(scorer(tmp_path / "c", BERT, {})), **prompts)
    theirs.save(str(tmp_path / "saved"), create_model_card=False)
    probability = 1 / (1 + np.exp(-our_logit(tmp_path / "saved")))
    assert probability == pytest.approx(theirs.predict([(QUERY, PASSAGE)])[0], abs=1e-4)


@pytest.mark.parametrize(
    "kind", ["bert", "distilbert", "roberta", "xlm-roberta", "deberta-v2", "modernbert", "mpnet"]
)
def test_transformers_defaults_are_all_known(kind):
    require_known("config.json", transformers.AutoConfig.for_model(kind).to_dict())
