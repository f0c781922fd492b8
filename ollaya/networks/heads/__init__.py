"""Heads: what is read from a family's states."""

from ollaya.networks.heads.base import Head
from ollaya.networks.heads.gliclass import GliClassHead
from ollaya.networks.heads.laya import LayaHead
from ollaya.networks.heads.patches import MergedPatches, QwenMerger
from ollaya.networks.heads.sentence import SentenceEmbedding
from ollaya.networks.heads.simple import (
    Classifier,
    FirstEmbedding,
    LabelLogits,
    MeanEmbedding,
    Readout,
)

# By the arch layer's `head.type`.
HEADS: dict[str, type[Head]] = {
    "sequence-classification": Classifier,
    "mean-embedding": MeanEmbedding,
    "sentence-embedding": SentenceEmbedding,
    "gliclass-calibrated": GliClassHead,
    "first-embedding": FirstEmbedding,
    "merged-patches": MergedPatches,
    "label-logits": LabelLogits,
    "readout": Readout,
    "qwen-merger": QwenMerger,
    "laya": LayaHead,
}
