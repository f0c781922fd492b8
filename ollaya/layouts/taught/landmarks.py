"""The arithmetic of `taught-kernel-v1`, which teaching and answering share.

A landmark is a taught text, kept as its embedding and a sample of its letter sequences. A state's
score for an option is a weighted sum of its similarities to the landmarks.
"""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.layouts.taught.spelling import Spellings

Floats = NDArray[np.floating[Any]]


def products(lines: Floats, others: Floats) -> Floats:
    """Return [lines, others]: the dot product of each two.

    One large product would wake BLAS threads beside the encoder's, and would round a line
    differently with the number of lines.
    """
    return np.asarray(others[:, None, None, :] @ lines[:, :, None])[:, :, 0, 0].T


def as_stored(vectors: Floats) -> Floats:
    """Return the vectors as they will be after their time in the heads layer."""
    return vectors.astype(np.float16).astype(np.float32)


def centred(token_means: Floats, centre: Floats) -> Floats:
    """Return the quick way's vectors: the direction of each mean from the taught texts' centre."""
    vectors = token_means - centre
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def similarities(cosines: Floats, spelling: Floats, sharpness: float) -> Floats:
    return np.ascontiguousarray(np.exp(sharpness * (cosines - 1)) + spelling, np.float32)


class Head(NamedTuple):
    """One question's arrays. Those about the base model are empty without one."""

    # [landmarks, options]
    weights: Floats
    # Each option's share of the rows.
    prior: Floats
    # How much each of `evidence`'s columns counts.
    link: Floats
    # The mean and the spread of the base's logits, and [landmarks, options] of them scaled by that.
    base_scale: Floats
    base_views: Floats

    def logits(self, similarities: Floats, base: Floats | None, ordered: bool) -> Floats:
        """Return [states, options], given [states, landmarks] and any logits of the base's."""
        if base is not None:
            base = base - base.mean(axis=1, keepdims=True)
            views = (base - self.base_scale[0]) / self.base_scale[1]
            similarities = similarities + agreement(views, self.base_views)
        scores = np.ascontiguousarray(products(similarities, self.weights.T)) + self.prior
        return np.asarray(evidence(scores, self.prior, base, ordered) @ self.link)


class Way(NamedTuple):
    """The landmarks' vectors of one kind, and each question's head on those."""

    vectors: Floats
    heads: Sequence[Head]


class Arrays(NamedTuple):
    """The heads layer."""

    spellings: Spellings
    # On the network's embeddings.
    full: Way
    # Only with a quick way: on the means of token vectors, and the centre of those.
    quick: Way | None = None
    centre: Floats = np.empty(0)


def agreement(views: Floats, others: Floats) -> Floats:
    """Return [views, others]: how alike the base model finds two texts, from 0 to 1."""
    squares = (views**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray(np.exp(views @ others.T - squares / 2))


def evidence(scores: Floats, prior: Floats, base: Floats | None, ordered: bool) -> Floats:
    """Return [rows, options, kinds]: the numbers of which a logit is a weighted sum.

    The kinds that speak for an option come first, as `monotone_kinds` counts them. A score's square
    root sets apart the many options near zero, which would otherwise take too much probability.
    """
    kinds = [scores, np.sqrt(np.maximum(scores, 0))]
    if base is not None:
        kinds.append(base)
    if ordered:
        # Each row teaches every level, through the direction from the lowest to the highest.
        line = np.linspace(-1, 1, len(prior))
        kinds += [(scores * line).sum(axis=1, keepdims=True) * line, line, line**2]
    kinds.append(np.log(prior * len(prior) + 0.01))
    stacked = np.empty((*scores.shape, len(kinds)))
    for index, kind in enumerate(kinds):
        stacked[..., index] = kind
    return stacked


def monotone_kinds(has_base: bool, ordered: bool) -> int:
    """Return how many of `evidence`'s kinds, from the first, speak for an option."""
    return 2 + [has_base, ordered].count(True)


def pack(arrays: Arrays) -> bytes:
    """Return the heads layer: arrays in numpy's .npy format, one after another."""

    def of_heads(way: Way) -> list[Floats]:
        return [array.astype(np.float32) for head in way.heads for array in head]

    full, quick, file = arrays.full, arrays.quick, io.BytesIO()
    stored = [full.vectors.astype(np.float16), *arrays.spellings.arrays(), *of_heads(full)]
    if quick:
        stored += [arrays.centre, quick.vectors.astype(np.float16), *of_heads(quick)]
    for array in stored:
        np.save(file, array)
    return file.getvalue()


def unpack(data: bytes, option_counts: Sequence[int], has_quick_way: bool) -> Arrays:
    file = io.BytesIO(data)
    vectors, hashes, owners = (np.load(file) for _ in range(3))

    def read_way(own: Floats) -> Way:
        heads = [Head(*(np.load(file) for _ in Head._fields)) for _ in option_counts]
        shapes = [(len(vectors), count) for count in option_counts]
        if len(own) != len(vectors) or [head.weights.shape for head in heads] != shapes:
            raise ValueError("they do not fit its questions")
        # A product reads one option's weights after another.
        heads = [head._replace(weights=np.asfortranarray(head.weights)) for head in heads]
        return Way(own.astype(np.float32), heads)

    arrays = Arrays(Spellings(hashes, owners, len(vectors)), read_way(vectors))
    if has_quick_way:
        arrays = arrays._replace(centre=np.load(file), quick=read_way(np.load(file)))
    return arrays
