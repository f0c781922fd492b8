"""Finds rows that are near-copies: one template with other numbers or names, or a burst of photos.

A row is easy while its near-copy is among the taught ones, so a test leaves them out together.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.spelling import Grams
from ollaya.teaching.features import Features
from ollaya.teaching.fitting.link import Indexes

# The cosine of two photos' embeddings, and that of two texts' sets of character n-grams.
_SAME_SCENE = 0.93
_SAME_WORDING = 0.7
_SKETCH_WIDTH = 256
# A row is compared with the first rows of this many of the latest groups, which bounds the time.
_COMPARED = 4096
# With fewer, leaving a group out leaves too little of its class to learn from.
FEWEST_GROUPS = 3


class NearCopies(NamedTuple):
    """The texts' groups."""

    # For each text, the index of its group's first text.
    groups: Indexes
    # The options whose rows are too alike to be left out in groups, by question id.
    too_alike: dict[str, list[int]]

    @property
    def count_in_groups(self) -> int:
        """How many texts have a near-copy."""
        return sum(size for size in Counter(self.groups.tolist()).values() if size > 1)


def find_near_copies(features: Features, questions: Sequence[Question]) -> NearCopies:
    texts = features.texts
    groups = _grouped(features)
    sizes = Counter(groups.tolist())
    too_alike = defaultdict(list)
    undone = set()
    for question in questions:
        by_label: dict[int, list[int]] = defaultdict(list)
        for text, group in zip(texts, groups.tolist(), strict=True):
            for label in set(text.labels(question)):
                by_label[label].append(group)
        for label, own in sorted(by_label.items()):
            if len(set(own)) < min(FEWEST_GROUPS, len(own)):
                too_alike[question.id].append(label)
                undone |= {group for group in own if sizes[group] > 1}
    alone = np.isin(groups, list(undone))
    return NearCopies(np.where(alone, np.arange(len(texts)), groups), dict(too_alike))


def _grouped(features: Features) -> Indexes:
    """Return each text's group.

    Compare each text with a group's first member only, so that a chain of small edits does not join
    unlike texts.
    """
    texts = features.texts
    groups = np.arange(len(texts))
    is_photo = texts[0].is_photo
    width = features.embeddings.shape[1] if is_photo else _SKETCH_WIDTH
    vectors = np.zeros((_COMPARED, width), np.float32)
    firsts = np.zeros(_COMPARED, np.intp)
    spellings: dict[int, Grams] = {}
    count = 0
    for index, text in enumerate(texts):
        if text.is_unlabelled or text.name_of:
            continue
        own = text.template
        vector = features.embeddings[index] if is_photo else _sketch(own)
        cosines = vectors[: max(1, min(count, _COMPARED))] @ vector
        best = int(cosines.argmax())
        if is_photo:
            is_near = cosines[best] >= _SAME_SCENE
        else:
            is_near = count > 0 and _overlap(own, spellings[best]) >= _SAME_WORDING
        if is_near:
            groups[index] = firsts[best]
        else:
            slot = count % _COMPARED
            count = count + 1
            vectors[slot] = vector
            firsts[slot] = index
            spellings[slot] = own
    return groups


def _sketch(hashes: Grams) -> Floats:
    """Return a short vector whose cosine to another's is about their `_overlap`."""
    signs = np.where(hashes & _SKETCH_WIDTH, 1, -1)
    sums = np.bincount(hashes % _SKETCH_WIDTH, signs, _SKETCH_WIDTH)
    return (sums / max(float(np.linalg.norm(sums)), 1)).astype(np.float32)


def _overlap(first: Grams, second: Grams) -> float:
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return float(shared / max(len(first) * len(second), 1) ** 0.5)
