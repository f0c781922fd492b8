"""Fine-tuned classifiers, on tiny weights."""

import json

import pytest
from tokenizers import processors

import ollaya
from ollaya.core.calibration import Calibration
from ollaya.networks.families.modernbert import ModernBert
from ollaya.sources.pull import pull
from ollaya.store.progress import Progress
from ollaya.util.errors import UnsupportedModel
from tests.support import tiny
from tests.support.stores import QUESTIONS, derive, import_folder, store_at, ticket_rows


@pytest.fixture
def load(tmp_path):
    def load(labels, **config):
        store = store_at(tmp_path / "models")
        import_folder(store, "mine", tiny.bert(tmp_path / "c", labels=labels, **config))
        return ollaya.load("mine", models=store.root)

    return load


def test_its_labels_in_any_order_and_case_or_one_as_a_noul(load):
    model = load(["SAFE", "Spam", "rude"])
    shares = model.decide("a bug").choices["label"].probabilities
    asked = {"x": ollaya.Choice("", ["rude", "safe", "spam"]), "y": ollaya.Noul("spam")}
    result = model.decide("a bug", asked)
    assert result.choices["x"].probabilities == {k.lower(): share for k, share in shares.items()}
    assert result.nouls["y"].noul == pytest.approx(shares["Spam"], abs=1e-4)
    for other in ollaya.Choice("", ["safe", "spam"]), ollaya.Noul("Is it spam?"):
        with pytest.raises(ollaya.InvalidRequest, match="knows only the labels SAFE, Spam, rude"):
            model.decide("a bug", {"q": other})


def test_many_labels_are_a_noul_each(load):
    model = load(["rude", "threat"], problem_type="multi_label_classification")
    answers = model.decide("a bug", extras=["logits"]).answers
    assert list(answers) == ["rude", "threat"]
    assert [answer.logits[0] for answer in answers.values()] == [0, 0]


def test_one_output_is_about_a_pair(load):
    model = load(["LABEL_0"])
    assert (
        model.decide(["a", "bug"]).answers
        == model.decide("bug", {"label": ollaya.Noul("a")}).answers
    )
    assert not model.decide(["a", "bug . " * 400], overflow="windows").state_truncated
    with pytest.raises(ollaya.InvalidRequest, match="compares two texts"):
        model.decide("a bug")


POOLED = [{"type": "m.Transformer", "path": ""}, {"type": "m.Pooling", "path": "p"}]


@pytest.mark.parametrize(
    ("labels", "config", "files", "message"),
    [
        (["a", "b"], {"problem_type": "regression"}, {}, "is regression"),
        (["a", "a"], {}, {}, "the same name"),
        (["a", "b"], {"id2label": {0: "a", 1: "b", 2: "c"}}, {}, "3 labels and 2 outputs"),
        (["a", "b"], {"hidden_act": "relu"}, {}, "hidden_act"),
        (["a", "b"], {}, {"tokenizer.json": None}, "no tokenizer.json"),
        (None, {"architectures": ["BertForSequenceClassification"]}, {}, "no classifier.weight"),
        (None, {}, {"modules.json": [*POOLED, {"type": "m.LayerNorm"}]}, "its modules are"),
        (
            None,
            {},
            {"modules.json": POOLED, "p/config.json": {"pooling_mode_lasttoken": True}},
            "lasttoken",
        ),
    ],
)
def test_what_cannot_run_is_refused_before_the_download(
    registry, tmp_path, labels, config, files, message
):
    folder = tiny.bert(tmp_path / "c", labels=labels, **config)
    served = {path.name: path.read_bytes() for path in folder.iterdir()}
    served |= {name: content and json.dumps(content).encode() for name, content in files.items()}
    registry.publish_on_hub("a/b", {name: data for name, data in served.items() if data})
    store = store_at(tmp_path / "models", hub_url=registry.url)
    with pytest.raises(UnsupportedModel, match=message):
        pull(store, store.settings.name("hf.co/a/b"), Progress())
    assert not list(store.root.glob("blobs/*"))


def test_a_medium_inherits_the_range_of_temperatures():
    raw = {"temperature_range": [0.1, 50], "media": {"image": {"temperature": [20]}}}
    assert Calibration.from_json(raw).for_media(True).temperatures == {"choice": 20}


def test_calibrating_keeps_what_it_did_not_fit(store, start_server, tmp_path):
    mapping = {"kind": "von-entropy-length-v1", "bias": 7.0}
    media = {"image": {"temperature": [3, 3, 3]}}
    derive(store, "mine", "nli", calibration={"temperature_map": mapping, "media": media})
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ticket_rows())))
    flags = "--questions", json.dumps(QUESTIONS), "--label", "team", "--format", "json"
    result = json.loads(
        start_server().cli("calibrate", "mine", "rows.jsonl", *flags, cwd=tmp_path).stdout
    )
    before, after = (
        store.model(store.settings.name("mine")).calibration,
        Calibration.from_json(result["calibration"]),
    )
    text, fitted = after.for_media(False), result["types"]["choice"]["temperature"]
    assert after.for_media(True) == before.for_media(True)
    assert text.probabilities("noul", [0, 1]) == before.probabilities("noul", [0, 1])
    assert text.probabilities("choice", [0, fitted]) == pytest.approx([0.2689, 0.7311], abs=1e-4)


def framed(single):
    tokenizer = tiny.word_tokenizer()
    special = [("[CLS]", 1), ("[SEP]", 2)]
    tokenizer.post_processor = processors.TemplateProcessing(single, "$A [SEP] $B", special)
    return json.loads(tokenizer.to_str())


@pytest.mark.parametrize(
    ("setting", "config", "files"),
    [
        ("problem_type", {"problem_type": "regression"}, {}),
        ("activation_fn", {"sentence_transformers": {"activation_fn": "torch.nn.Tanh"}}, {}),
        ("is_decoder", {"is_decoder": True}, {}),
        ("auto_map", {"auto_map": {"AutoModel": "own.Model"}}, {}),
        ("logit_softcap", {"logit_softcap": 30}, {}),
        ("never_split", {}, {"tokenizer_config.json": {"never_split": ["a.b"]}}),
        (
            "tokenizer_class",
            {},
            {"tokenizer_config.json": {"tokenizer_class": "BertweetTokenizer"}},
        ),
        ("tokenizer_class", {"tokenizer_class": "RobertaTokenizer"}, {}),
        ("post_processor", {"tokenizer_class": "PreTrainedTokenizerFast"}, {}),
        ("post_processor", {}, {"tokenizer.json": framed("[CLS] [CLS] $A [SEP]")}),
        ("post_processor", {}, {"tokenizer.json": framed("[CLS] $A:1 [SEP]")}),
        ("do_lower_case", {}, {"sentence_bert_config.json": {"do_lower_case": True}}),
        ("query_length", {}, {"sentence_bert_config.json": {"query_length": 32}}),
    ],
)
def test_a_setting_that_is_not_followed_is_refused_by_name(setting, config, files, store, tmp_path):
    folder = tiny.bert(tmp_path / "c", labels=["score"], **config)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    with pytest.raises(UnsupportedModel, match=setting):
        import_folder(store, "mine", folder)


@pytest.mark.parametrize(
    "config",
    [
        {"rope_scaling": {"rope_type": "linear", "factor": 2}},
        {"rope_parameters": {"rope_type": "yarn", "factor": 2}},
        {"rope_parameters": {"full_attention": {"rope_theta": 1, "partial_rotary_factor": 0.5}}},
    ],
)
def test_a_scaled_rotation_is_refused(config):
    with pytest.raises(ValueError, match=next(iter(config))):
        ModernBert.read_config(tiny.MODERNBERT | config)
