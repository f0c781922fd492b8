"""Writes the graph of any network that we know."""

from pathlib import Path

from ollaya.networks import architecture as known
from ollaya.networks.checkpoint import Checkpoint
from ollaya.networks.families import bert, deberta, modernbert, t5
from ollaya.networks.graph import Graph, Value
from ollaya.networks.heads import laya
from ollaya.networks.layers import Layers


def write_graph(
    arch: known.Architecture,
    checkpoint: Checkpoint,
    precision: str,
    max_length: int,
    graph_path: Path,
    weights_path: Path,
) -> None:
    with weights_path.open("wb") as weights:
        graph = Graph(weights, weights_path.name)
        outputs = _network(Layers(graph, checkpoint, precision), arch, max_length)
    graph_path.write_bytes(graph.finish(outputs))


def _network(net: Layers, arch: known.Architecture, max_length: int) -> dict[str, Value]:
    match arch.backbone, arch.head:
        case known.Deberta() as backbone, known.Classifier():
            return deberta.classifier(net, backbone, max_length)
        case known.ModernBert() as backbone, known.Classifier() as head:
            return modernbert.classifier(net, backbone, head, max_length)
        case known.ModernBert() as backbone, known.LayaHead() as head:
            return laya.network(net, backbone, head, max_length)
        case known.T5() as backbone, known.LabelLogits() as head:
            return t5.network(net, backbone, head, max_length)
        case known.Bert() as backbone, known.MeanEmbedding():
            return bert.mean_embedding(net, backbone)
    raise AssertionError("NETWORKS lists a pair that has no builder")
