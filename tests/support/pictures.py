"""PNGs, and a small real pair of graphs with the inputs of decider's vision model."""

import base64
import io

import numpy as np
import onnx
import png

from ollaya.networks.graph import Graph
from tests.support import tiny

LETTERS = list("ABCDEFGHIJ")
IMAGE = {
    "patch_size": 16,
    "merge_size": 2,
    "temporal_patch_size": 2,
    "min_pixels": 65536,
    "max_pixels": 16777216,
    "rescale_factor": 1 / 255,
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
    "position_table_side": 48,
}
TEXT_DECISION = {
    "engine": "onnx",
    "family": "decider",
    "layout": "decider-slots-v1",
    "max_ctx_tokens": 1536,
    "max_options": 10,
    "isolated_levels": True,
    "labels": {
        "strings": LETTERS,
        "ids": [tiny.VOCABULARY.index(letter) for letter in LETTERS],
        "open_ids": [1],
    },
}
VISION_DECISION = TEXT_DECISION | {
    "layout": "decider-vision-v1",
    "isolated_levels": False,
    "tokens": {"vision_start": 1, "vision_end": 2, "image": 4},
    "image": IMAGE,
}


def encoded(samples, **options):
    """`samples` is [height, width, planes]."""
    height, width = samples.shape[:2]
    png.Writer(width, height, **{"greyscale": False} | options).write(
        file := io.BytesIO(), samples.reshape(height, -1).tolist()
    )
    return base64.b64encode(file.getvalue()).decode()


def plain(colour, width=40, height=30):
    return encoded(np.full((height, width, 3), colour))


def _graph(build):
    graph = Graph(io.BytesIO(), "unused")
    model = onnx.load_from_string(graph.finish(build(graph)))
    assert not any(tensor.external_data for tensor in model.graph.initializer)
    return model


def _tower(graph):
    """Each merged cell's embedding is its mean red, green and blue."""
    patches = graph.input("patches", np.float32, "n", "values")
    graph.input("pos_idx", np.int64, "n", "taps")
    graph.input("rot_ids", np.int64, "n", "axes")
    total_weight = graph.input("pos_w", np.float32, "n", "taps").sum(1)
    colours = (patches * total_weight).reshape(-1, 4, 3, 512).op("ReduceMean", [1, 3], keepdims=0)
    return {"image_embeds": colours}


def _decoder(graph, sees):
    """Causal: the logits at a slot are the mean of all embeddings up to it, three colours first."""
    ids, slots = (
        graph.input("input_ids", np.int64, "r", "t"),
        graph.input("slot_pos", np.int64, "r"),
    )
    table = np.random.default_rng(0).normal(size=(len(tiny.VOCABULARY), 3)) / 10
    # Fails unless the length is a multiple of 64, as the published graphs do.
    x = graph.value(table).take(ids.reshape(0, -1, 64).reshape(-1))
    if sees:
        graph.input("position_ids", np.int64, "axes", "r", "t")
        places = graph.input("image_pos", np.int64, "m").unsqueeze(1)
        x = x.op("ScatterND", places, graph.input("image_embeds", np.float32, "m", 3))
    sums = (
        x.reshape(ids.size(0), -1, 3)
        .op("CumSum", 1)
        .op("GatherND", slots.unsqueeze(1), batch_dims=1)
    )
    logits = (sums / slots.unsqueeze(1).cast(np.float32)) @ (5 * np.eye(3, 10))
    return {"letter_logits" if sees else "label_logits": logits}


def publish_decider(registry, sees):
    layers = [
        registry.blob("graph.onnx", _graph(lambda graph: _decoder(graph, sees)).SerializeToString())
    ]
    if sees:
        layers.append(
            registry.blob(
                "graph.onnx",
                _graph(_tower).SerializeToString(),
                annotations={"org.ollaya.graph": "vision"},
            )
        )
    layers.append(registry.blob("tokenizer", tiny.word_tokenizer().to_str().encode()))
    layers.append(registry.blob("decision", VISION_DECISION if sees else TEXT_DECISION))
    return registry.publish(
        f"decider:{'vision' if sees else 'text'}",
        {"model_format": "onnx", "family": "decider"},
        layers,
    )


def d3_graph():
    """Has the inputs of d3's published graph. Its logits are a row's length and its last token."""

    def build(graph):
        ids = graph.input("input_ids", np.int64, "r", "t").reshape(0, -1, 64).reshape(0, -1)
        lengths = graph.input("lengths", np.int64, "r").unsqueeze(1)
        last = ids.op("GatherElements", graph.input("markers", np.int64, "r", 1), axis=1)
        both = lengths.op("Concat", last, axis=1).cast(np.float32)
        return {"logits": (both @ np.eye(2, 255)).unsqueeze(1)}

    return _graph(build).SerializeToString()
