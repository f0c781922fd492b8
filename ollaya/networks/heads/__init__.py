"""Heads: what is read from a family's states."""

from ollaya.networks.heads.base import Head
from ollaya.networks.heads.laya import LayaHead
from ollaya.networks.heads.simple import Classifier, LabelLogits, MeanEmbedding

# By the arch layer's `head.type`.
HEADS: dict[str, type[Head]] = {
    "sequence-classification": Classifier,
    "mean-embedding": MeanEmbedding,
    "label-logits": LabelLogits,
    "laya": LayaHead,
}
