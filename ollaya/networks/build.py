"""Writes a network's graph and its weights."""

from pathlib import Path

from ollaya.core.hardware import Precision
from ollaya.networks.architecture import Architecture
from ollaya.networks.checkpoint import Checkpoint
from ollaya.networks.graph import Graph
from ollaya.networks.layers import Layers


def write_graph(
    arch: Architecture,
    checkpoint: Checkpoint,
    precision: Precision,
    max_length: int,
    graph_path: Path,
    weights_path: Path,
) -> None:
    with weights_path.open("wb") as weights:
        graph = Graph(weights, weights_path.name)
        net = Layers(graph, checkpoint, precision, max_length)
        outputs = arch.head.build(net, arch.backbone) | net.side_outputs
        if arch.backbone.is_causal:
            outputs |= net.past.outputs
    graph_path.write_bytes(graph.finish(outputs))
