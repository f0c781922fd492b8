"""The library's two models of photos, on tiny seeded weights."""

import io

import numpy as np
from PIL import Image

from ollaya.models.recipe import Recipe
from ollaya.sources import library
from ollaya.store.manifest import Kind
from tests.support import tiny

WIDTH = 16
SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}
VIEW = {"size": 16, "patch_size": 4}
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def photo(colour, seed=0, kind="JPEG", size=(40, 30), **options):
    noise = np.random.default_rng(seed).integers(-25, 25, size=(size[1], size[0], 3))
    Image.fromarray((noise + colour).astype(np.uint8)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def photo_folder(folder, count=6, first_seed=0):
    for label, colour in COLOURS.items():
        (folder / label).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            (folder / label / f"{seed}.jpg").write_bytes(photo(colour, seed))
    return folder


def dinov2_recipe(store, folder):
    weights = tiny.Weights(0)
    _patches(weights, "embeddings.patch_embeddings.projection")
    weights.table("embeddings.cls_token", 1, 1, WIDTH)
    weights.table("embeddings.position_embeddings", 1, 1 + 7 * 7, WIDTH, spread=0.1)
    parts = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    for layer in "encoder.layer.0", "encoder.layer.1":
        _layer(weights, layer, ["norm1", "norm2"], [*parts, "attention.output.dense"])
        for number in 1, 2:
            weights.table(f"{layer}.layer_scale{number}.lambda1", WIDTH)
    weights.norm("layernorm", WIDTH)
    entry = library.entry("dinov2", "small")
    entry["decision"] |= VIEW
    entry["arch"]["backbone"] |= SIZES
    return _recipe(store, folder, entry, weights, [])


def smolvlm_recipe(store, folder):
    weights, eye, text = tiny.Weights(0), "model.vision_model", "model.text_model"
    _patches(weights, f"{eye}.embeddings.patch_embedding")
    weights.table(f"{eye}.embeddings.position_embedding.weight", 16, WIDTH)
    weights.norm(f"{eye}.post_layernorm", WIDTH)
    weights.linear("model.connector.modality_projection.proj", WIDTH, 4 * WIDTH, bias=False)
    weights.table(f"{text}.embed_tokens.weight", len(tiny.VOCABULARY), WIDTH)
    weights.linear("lm_head", len(tiny.VOCABULARY), WIDTH, bias=False)
    weights.norm(f"{text}.norm", WIDTH, bias=False)
    for index in range(2):
        attention = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
        _layer(weights, f"{eye}.encoder.layers.{index}", ["layer_norm1", "layer_norm2"], attention)
        layer = f"{text}.layers.{index}"
        for name in "input_layernorm", "post_attention_layernorm":
            weights.norm(f"{layer}.{name}", WIDTH, bias=False)
        for part, outputs in {"q": WIDTH, "k": WIDTH // 2, "v": WIDTH // 2, "o": WIDTH}.items():
            weights.linear(f"{layer}.self_attn.{part}_proj", outputs, WIDTH, bias=False)
        for part in "gate", "up", "down":
            weights.linear(f"{layer}.mlp.{part}_proj", WIDTH, WIDTH, bias=False)
    entry = library.entry("smolvlm", "256m")
    entry["decision"] |= {"tokens_per_image": 4, "max_len": 128}
    entry["decision"]["vision"] |= VIEW
    arch, vision = entry["arch"], entry["arch"]["networks"]["vision"]
    arch["backbone"] |= SIZES | {"num_key_value_heads": 2}
    arch["head"]["token_ids"] = list(range(5, 33))
    vision["backbone"] |= SIZES
    vision["head"]["merge"] = 2
    tokenizer = store.add_blob(Kind.TOKENIZER, tiny.word_tokenizer().to_str().encode())
    return _recipe(store, folder, entry, weights, [tokenizer])


def _patches(weights, name):
    weights.table(f"{name}.weight", WIDTH, 3, 4, 4, spread=0.2)
    weights.table(f"{name}.bias", WIDTH, spread=0.1)


def _layer(weights, layer, norms, attention):
    for name in norms:
        weights.norm(f"{layer}.{name}", WIDTH)
    for name in *attention, "mlp.fc1", "mlp.fc2":
        weights.linear(f"{layer}.{name}", WIDTH, WIDTH)


def _recipe(store, folder, entry, weights, more):
    folder.mkdir(parents=True, exist_ok=True)
    weights.save(folder / "model.safetensors")
    config = {key: entry["config"][key] for key in ("model_format", "family")}
    files = [store.add_file(Kind.WEIGHTS, folder / "model.safetensors"), *more]
    return Recipe(config, files, {Kind.DECISION: entry["decision"], Kind.ARCH: entry["arch"]})
