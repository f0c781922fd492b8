"""Tiny checkpoints with seeded random weights, in the folder layouts that their authors use."""

import json
import string
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from ollaya.models.recipe import Recipe
from ollaya.store.manifest import Kind

SPECIAL = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
WORDS = (  # noqa: SIM905
    "the a is it to of and my i was this text about what which team does customer want "
    "refund money "
    "back charged twice billing other technical help bug crash cancel plan urgent today calm angry "
    "choice score noul question level false true no yes statement holds not hold word"
).split()
VOCABULARY = [*SPECIAL, *WORDS, *string.digits, *string.punctuation, *string.ascii_uppercase]
WIDTH, INNER, HEADS, LAYERS = 128, 192, 2, 4
LABELS = {"id2label": {"0": "contradiction", "1": "entailment", "2": "neutral"}}
SIZES = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
}
MODERNBERT = SIZES | {
    "model_type": "modernbert",
    "local_attention": 16,
    "norm_eps": 1e-5,
    "global_rope_theta": 160_000.0,
    "local_rope_theta": 10_000.0,
    "cls_token_id": 1,
    "bos_token_id": 1,
    "sep_token_id": 2,
    "eos_token_id": 2,
}


class Weights(dict):
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def table(self, name, *shape, spread=1.0):
        self[name] = self.random.standard_normal(shape, np.float32) * spread

    def linear(self, name, outputs, inputs, bias=True):
        self.table(f"{name}.weight", outputs, inputs, spread=inputs**-0.5)
        if bias:
            self.table(f"{name}.bias", outputs, spread=0.1)

    def norm(self, name, width=WIDTH, bias=True):
        self.table(f"{name}.weight", width, spread=0.1)
        self[f"{name}.weight"] += 1
        if bias:
            self.table(f"{name}.bias", width, spread=0.1)

    def save(self, path, dtype="F32"):
        encode = {
            "F32": lambda array: array.astype("<f4"),
            "F16": lambda array: array.astype("<f2"),
            "BF16": lambda array: (array.astype("<f4").view("<u4") >> 16).astype("<u2"),
        }[dtype]
        header, offset = {"__metadata__": {"format": "pt"}}, 0
        for name, array in self.items():
            end = offset + array.size * (4 if dtype == "F32" else 2)
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, end]}
            offset = end
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with path.open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.writelines(encode(array).tobytes() for array in self.values())


def word_tokenizer():
    """One token a word. It carries padding and truncation, as real files do."""
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(VOCABULARY)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.enable_truncation(6)
    tokenizer.enable_padding(length=6)
    return tokenizer


def _write(folder, weights, config, dtype="F32"):
    folder.mkdir(parents=True, exist_ok=True)
    weights.save(folder / "model.safetensors", dtype)
    (folder / "config.json").write_text(json.dumps(config))
    word_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def _post_norm_layers(weights, prefix, suffix):
    for index in range(LAYERS):
        layer = f"{prefix}encoder.layer.{index}"
        for part in "query", "key", "value":
            weights.linear(f"{layer}.attention.self.{part}{suffix}", WIDTH, WIDTH)
        weights.linear(f"{layer}.attention.output.dense", WIDTH, WIDTH)
        weights.norm(f"{layer}.attention.output.LayerNorm")
        weights.linear(f"{layer}.intermediate.dense", INNER, WIDTH)
        weights.linear(f"{layer}.output.dense", WIDTH, INNER)
        weights.norm(f"{layer}.output.LayerNorm")
    weights.table(f"{prefix}embeddings.word_embeddings.weight", len(VOCABULARY), WIDTH)
    weights.norm(f"{prefix}embeddings.LayerNorm")
    weights.linear("pooler.dense", WIDTH, WIDTH)


def deberta(folder, seed=0, dtype="F32"):
    weights = Weights(seed)
    _post_norm_layers(weights, "deberta.", "_proj")
    weights.table("deberta.encoder.rel_embeddings.weight", 32, WIDTH)
    weights.norm("deberta.encoder.LayerNorm")
    weights.linear("classifier", 3, WIDTH)
    config = SIZES | LABELS
    config |= {
        "architectures": ["DebertaV2ForSequenceClassification"],
        "model_type": "deberta-v2",
        "layer_norm_eps": 1e-7,
        "pooler_hidden_size": WIDTH,
        "relative_attention": True,
        "share_att_key": True,
        "position_biased_input": False,
        "position_buckets": 16,
        "norm_rel_ebd": "layer_norm",
        "pos_att_type": ["p2c", "c2p"],
        "type_vocab_size": 0,
    }
    return _write(folder, weights, config, dtype)


def bert(folder, seed=0, labels=None, **more):
    """With `labels` it is a classifier."""
    weights = Weights(seed)
    _post_norm_layers(weights, "", "")
    weights.table("embeddings.position_embeddings.weight", 512, WIDTH, spread=0.1)
    weights.table("embeddings.token_type_embeddings.weight", 2, WIDTH, spread=0.1)
    config = SIZES | {"architectures": ["BertModel"], "model_type": "bert", "layer_norm_eps": 1e-12}
    if labels:
        weights.linear("classifier", len(labels), WIDTH)
        config |= {"architectures": ["BertForSequenceClassification"]}
        config |= {"id2label": dict(enumerate(labels))}
    return _write(folder, weights, config | more)


def _modernbert(weights, prefix, config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    weights.table(f"{prefix}embeddings.tok_embeddings.weight", config["vocab_size"], width)
    weights.norm(f"{prefix}embeddings.norm", width, bias=False)
    weights.norm(f"{prefix}final_norm", width, bias=False)
    for index in range(config["num_hidden_layers"]):
        layer = f"{prefix}layers.{index}"
        if index:
            weights.norm(f"{layer}.attn_norm", width, bias=False)
        weights.linear(f"{layer}.attn.Wqkv", 3 * width, width, bias=False)
        weights.linear(f"{layer}.attn.Wo", width, width, bias=False)
        weights.norm(f"{layer}.mlp_norm", width, bias=False)
        weights.linear(f"{layer}.mlp.Wi", 2 * inner, width, bias=False)
        weights.linear(f"{layer}.mlp.Wo", width, inner, bias=False)


def modernbert(folder, seed=0, dtype="BF16", pooling="mean"):
    weights = Weights(seed)
    _modernbert(weights, "model.", MODERNBERT)
    weights.linear("head.dense", WIDTH, WIDTH, bias=False)
    weights.norm("head.norm", bias=False)
    weights.linear("classifier", 3, WIDTH)
    config = (
        MODERNBERT
        | LABELS
        | {"architectures": ["ModernBertForSequenceClassification"], "classifier_pooling": pooling}
    )
    return _write(folder, weights, config, dtype)


def laya(
    folder,
    seed=0,
    encoder=MODERNBERT,
    pretrained=None,
    tokenizer=None,
    max_len=512,
    head_max_len=192,
):
    """`pretrained` replaces the encoder's weights, and `tokenizer` names a real tokenizer.json."""
    weights, width = Weights(seed), encoder["hidden_size"]
    if pretrained:
        weights.update(pretrained)
    else:
        _modernbert(weights, "encoder.", encoder)
    weights.table("type_emb.weight", 3, width, spread=0.5)
    weights["temperature"] = np.ones(3, np.float32)
    for layer in "head.layers.0", "head.layers.1":
        weights.table(f"{layer}.self_attn.in_proj_weight", 3 * width, width, spread=width**-0.5)
        weights.table(f"{layer}.self_attn.in_proj_bias", 3 * width, spread=0.1)
        weights.linear(f"{layer}.self_attn.out_proj", width, width)
        weights.linear(f"{layer}.linear1", 4 * width, width)
        weights.linear(f"{layer}.linear2", width, 4 * width)
        weights.norm(f"{layer}.norm1", width)
        weights.norm(f"{layer}.norm2", width)
    weights.norm("scorer.0", width)
    weights.linear("scorer.1", width, width)
    weights.linear("scorer.3", 1, width)
    weights.linear("act_head.0", 256, width + 4)
    weights.linear("act_head.2", 2, 256)
    # Large enough that a mistake in the four features would show in the act probability.
    weights["act_head.0.weight"][:, width:] *= 20

    for part in "encoder", "tokenizer":
        (folder / part).mkdir(parents=True, exist_ok=True)
    weights.save(folder / "model.safetensors", "F16")
    (folder / "tokenizer/tokenizer.json").write_bytes(
        Path(tokenizer).read_bytes() if tokenizer else word_tokenizer().to_str().encode()
    )
    names = {f"{token.strip('[]').lower()}_token": token for token in SPECIAL}
    documents = {
        "tokenizer/tokenizer_config.json": names | {"tokenizer_class": "PreTrainedTokenizerFast"},
        "encoder/config.json": encoder,
        "rl_agent_config.json": {
            "encoder": "answerdotai/ModernBERT-base",
            "head_layers": 2,
            "max_len": max_len,
            "head_max_len": head_max_len,
            "act_costs": {"escalate": 0.5},
            "temperature": [1.6, 1.25, 2.0],
            "temperature_by_options": {"choice:3-5": 0.8},
        },
    }
    for path, document in documents.items():
        (folder / path).write_text(json.dumps(document))
    return folder


def t5(folder, seed=0):
    weights = Weights(seed)
    weights.table("shared.weight", len(VOCABULARY), WIDTH)
    weights.linear("lm_head", len(VOCABULARY), WIDTH, bias=False)
    for stack, attentions in (
        ("encoder", ["SelfAttention"]),
        ("decoder", ["SelfAttention", "EncDecAttention"]),
    ):
        weights.norm(f"{stack}.final_layer_norm", bias=False)
        weights.table(
            f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight", 32, HEADS
        )
        for block in f"{stack}.block.0.layer", f"{stack}.block.1.layer":
            for place, attention in enumerate(attentions):
                weights.norm(f"{block}.{place}.layer_norm", bias=False)
                for part in "qkv":
                    weights.linear(f"{block}.{place}.{attention}.{part}", 64, WIDTH, bias=False)
                weights[f"{block}.{place}.{attention}.q.weight"] /= 4
                weights.linear(f"{block}.{place}.{attention}.o", WIDTH, 64, bias=False)
            last = f"{block}.{len(attentions)}"
            weights.norm(f"{last}.layer_norm", bias=False)
            weights.linear(f"{last}.DenseReluDense.wi_0", INNER, WIDTH, bias=False)
            weights.linear(f"{last}.DenseReluDense.wi_1", INNER, WIDTH, bias=False)
            weights.linear(f"{last}.DenseReluDense.wo", WIDTH, INNER, bias=False)
    config = {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "vocab_size": len(VOCABULARY),
    }
    return _write(folder, weights, config)


def flan_recipe(store, folder):
    """`flan:base`'s entry, on the tiny T5."""
    from ollaya.sources import library

    entry = library.entry("flan", "base")
    sizes = {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": 2,
        "num_decoder_layers": 2,
    }
    entry["arch"]["backbone"] |= sizes
    labels = ["no", "yes", *entry["decision"]["letters"]]
    entry["arch"]["head"]["token_ids"] = [VOCABULARY.index(label) for label in labels]
    files = [
        store.add_file(Kind.WEIGHTS, folder / "model.safetensors"),
        store.add_file(Kind.TOKENIZER, folder / "tokenizer.json"),
    ]
    return Recipe(
        {"model_format": "onnx", "family": "flan"},
        files,
        {Kind.DECISION: entry["decision"], Kind.ARCH: entry["arch"]},
    )
