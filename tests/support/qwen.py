"""Random Qwen3.5 networks, as decider's and d3's checkpoints, under the library's entries."""

import json

from ollaya.models.recipe import Recipe
from ollaya.sources import library
from ollaya.store.manifest import Kind
from tests.support import tiny

LINEAR, FULL = "linear_attention", "full_attention"
# Twice as many value heads as key heads, and layers in no regular order.
SMALL = {
    "vocab_size": len(tiny.VOCABULARY),
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 5,
    "layer_types": [LINEAR, FULL, LINEAR, LINEAR, FULL],
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
FULL_SIZE = {
    "vocab_size": 248_320,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "layer_types": [LINEAR, LINEAR, LINEAR, FULL] * 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}
TOWER = {"hidden_size": 64, "depth": 2, "num_heads": 2, "intermediate_size": 96}
_CONSTANTS = {
    "model_type": "qwen3_5_text",
    "linear_conv_kernel_dim": 4,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 32_768,
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
    },
}


def text_config(sizes):
    # The published sections are [11, 11, 10]: each frequency takes the next axis.
    frequencies = range(sizes["head_dim"] // 8)
    sections = [len(frequencies[axis::3]) for axis in range(3)]
    rope = _CONSTANTS["rope_parameters"] | {"mrope_section": sections}
    return _CONSTANTS | sizes | {"rope_parameters": rope}


def write_checkpoint(folder, family, sizes=SMALL, dtype="F32", sees=False):
    """Write decider's files or d3's, without a tokenizer."""
    folder.mkdir(parents=True, exist_ok=True)
    weights, width = tiny.Weights(0), sizes["hidden_size"]
    _add_text(weights, "language_model" if family == "d3" else "model.language_model", sizes)
    if sees:
        _add_tower(weights, "model.visual", width)
    weights.save(folder / "model.safetensors", dtype)
    config = {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "model_type": "qwen3_5",
        "tie_word_embeddings": True,
        "text_config": text_config(sizes),
        "vision_config": TOWER | {"out_hidden_size": width},
    }
    (folder / "config.json").write_text(json.dumps(config))
    if family == "d3":
        readout = tiny.Weights(1)
        readout.table("weight", 255, width, spread=width**-0.5)
        readout.save(folder / "readout.safetensors")
    return folder


def recipe(store, folder, name, precision="fp32", **decision):
    """Return the library's entry `name`, on the checkpoint in the folder."""
    entry = library.entry(*name.split(":"))
    sizes = json.loads((folder / "config.json").read_text())["text_config"]
    arch = entry["arch"]
    arch["backbone"] |= {key: sizes[key] for key in arch["backbone"] if key in sizes}
    if "networks" in arch:
        arch["networks"]["vision"]["backbone"] |= {
            "hidden_size": TOWER["hidden_size"],
            "num_hidden_layers": TOWER["depth"],
            "num_attention_heads": TOWER["num_heads"],
        }
    files = [store.add_file(Kind.WEIGHTS, path) for path in sorted(folder.glob("*.safetensors"))]
    files.append(store.add_file(Kind.TOKENIZER, folder / "tokenizer.json"))
    made = {
        Kind.DECISION: entry["decision"] | decision,
        Kind.ARCH: arch,
        Kind.PARAMS: {"precision": precision},
    }
    return Recipe({key: entry["config"][key] for key in ("model_format", "family")}, files, made)


def tiny_recipe(store, folder, name, precision="fp32", sizes=SMALL):
    """The same on a small new checkpoint, whose tokens are words."""
    family, sees = name.partition(":")[0], name.endswith("vision")
    write_checkpoint(folder, family, sizes, "BF16", sees)
    tiny.word_tokenizer().save(str(folder / "tokenizer.json"))
    letters = list("ABCDEFGHIJ")
    labels = {"strings": letters, "ids": list(map(tiny.VOCABULARY.index, letters)), "open_ids": [1]}
    own = {"codes": letters} if family == "d3" else {"labels": labels}
    if sees:
        own["tokens"] = {"vision_start": 1, "vision_end": 2, "image": 4}
    return recipe(store, folder, name, precision, max_options=10, **own)


def _add_text(weights, prefix, sizes):
    width, inner, head = sizes["hidden_size"], sizes["intermediate_size"], sizes["head_dim"]
    queries, keys = (head * sizes[key] for key in ("num_attention_heads", "num_key_value_heads"))
    value_heads = sizes["linear_num_value_heads"]
    values = value_heads * sizes["linear_value_head_dim"]
    channels = 2 * sizes["linear_num_key_heads"] * sizes["linear_key_head_dim"] + values

    def linears(module, **shapes):
        for name, shape in shapes.items():
            weights.linear(f"{module}.{name}", *shape, bias=False)

    def norms(module, count, *names):
        for name in names:
            weights.table(f"{module}.{name}.weight", count, spread=0.2)

    weights.table(f"{prefix}.embed_tokens.weight", sizes["vocab_size"], width, spread=width**-0.5)
    norms(prefix, width, "norm")
    for index, kind in enumerate(sizes["layer_types"]):
        layer = f"{prefix}.layers.{index}"
        norms(layer, width, "input_layernorm", "post_attention_layernorm")
        wide = inner, width
        linears(f"{layer}.mlp", gate_proj=wide, up_proj=wide, down_proj=(width, inner))
        if kind == FULL:
            mixer = f"{layer}.self_attn"
            linears(mixer, q_proj=(2 * queries, width), o_proj=(width, queries))
            linears(mixer, k_proj=(keys, width), v_proj=(keys, width))
            norms(mixer, head, "q_norm", "k_norm")
        else:
            mixer = f"{layer}.linear_attn"
            linears(mixer, in_proj_qkv=(channels, width), in_proj_z=(values, width))
            linears(mixer, in_proj_a=(value_heads, width), in_proj_b=(value_heads, width))
            linears(mixer, out_proj=(width, values))
            weights.table(f"{mixer}.conv1d.weight", channels, 1, 4, spread=0.5)
            weights.table(f"{mixer}.dt_bias", value_heads)
            # A slow decay, so that the last token still remembers the first.
            weights.table(f"{mixer}.A_log", value_heads)
            weights[f"{mixer}.A_log"] -= 4
            weights.norm(f"{mixer}.norm", sizes["linear_value_head_dim"], bias=False)


def _add_tower(weights, prefix, text_width):
    width, inner = TOWER["hidden_size"], TOWER["intermediate_size"]
    weights.table(f"{prefix}.patch_embed.proj.weight", width, 3, 2, 16, 16, spread=0.03)
    weights.table(f"{prefix}.patch_embed.proj.bias", width, spread=0.1)
    weights.table(f"{prefix}.pos_embed.weight", 48 * 48, width)
    for index in range(TOWER["depth"]):
        block = f"{prefix}.blocks.{index}"
        weights.norm(f"{block}.norm1", width)
        weights.norm(f"{block}.norm2", width)
        weights.linear(f"{block}.attn.qkv", 3 * width, width)
        weights.linear(f"{block}.attn.proj", width, width)
        weights.linear(f"{block}.mlp.linear_fc1", inner, width)
        weights.linear(f"{block}.mlp.linear_fc2", width, inner)
    weights.norm(f"{prefix}.merger.norm", width)
    weights.linear(f"{prefix}.merger.linear_fc1", 4 * width, 4 * width)
    weights.linear(f"{prefix}.merger.linear_fc2", text_width, 4 * width)
