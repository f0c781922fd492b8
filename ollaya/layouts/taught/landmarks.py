"""The arithmetic of `taught-kernel-v1`, which teaching and answering share.

A landmark is a taught text, kept as its embedding and a sample of its letter sequences. A state's
score for an option is a weighted sum of its similarities to the landmarks.
"""

import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Grams = NDArray[np.uint32]

_WORD = re.compile(r"\w+")
_MOST_GRAMS = 256
# Spelling catches the names and typos that an embedding blurs, but it is the lesser evidence.
_SPELLING_WEIGHT = 0.15
_STEP, _SCRAMBLE, _HALF = np.uint64(1_000_003), np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def grams(text: str) -> Grams:
    """Return hashes of the runs of 3 to 5 characters.

    Keeping the smallest samples a text evenly.
    """
    spaced = f" {' '.join(_WORD.findall(text.casefold()))} "
    letters = np.frombuffer(spaced.encode("utf-32-le"), "<u4").astype(np.uint64)
    runs = [letters]
    for length in range(1, 5):
        runs.append(runs[-1][:-1] * _STEP + letters[length:])
    hashes = np.concatenate(runs[2:]) * _SCRAMBLE >> _HALF
    return np.unique(hashes.astype(np.uint32))[:_MOST_GRAMS]


class Landmarks:
    """The taught texts that a state is compared with."""

    def __init__(self, vectors: Floats, hashes: Grams, owners: NDArray[np.uint16]) -> None:
        """Keep the arrays.

        `hashes` are all landmarks' grams in order, and `owners` say whose each is.
        """
        self.vectors, self._hashes, self._owners = vectors.astype(np.float32), hashes, owners
        counts = np.bincount(owners, minlength=len(vectors))
        self._scales = _SPELLING_WEIGHT / np.sqrt(np.maximum(counts, 1))

    @classmethod
    def of(cls, vectors: Floats, all_grams: Sequence[Grams]) -> Self:
        hashes = np.concatenate(all_grams)
        owners = np.repeat(np.arange(len(all_grams), dtype=np.uint16), list(map(len, all_grams)))
        order = np.argsort(hashes, kind="stable")
        return cls(vectors.astype(np.float16), hashes[order], owners[order])

    def cosines(self, embedding: Sequence[float]) -> Floats:
        # A dot product each, as one large product would wake BLAS threads beside the encoder's.
        return np.asarray(self.vectors[:, None] @ np.array(embedding, np.float32))[:, 0]

    def similarities(self, cosines: Floats, own: Grams, sharpness: float) -> Floats:
        starts = self._hashes.searchsorted(own)
        counts = self._hashes.searchsorted(own, "right") - starts
        indexes = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        shared = np.bincount(self._owners[indexes], minlength=len(self.vectors))
        spelling = shared * self._scales / max(len(own), 1) ** 0.5
        return np.asarray(np.exp(sharpness * (cosines - 1)) + spelling, np.float32)

    def arrays(self) -> list[NDArray[Any]]:
        return [self.vectors.astype(np.float16), self._hashes, self._owners]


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

    def logits(self, similarities: Floats, base: Sequence[float], ordered: bool) -> list[float]:
        centred = None
        if base:
            centred = np.array([base]) - np.mean(base)
            view = (centred - self.base_scale[0]) / self.base_scale[1]
            similarities = similarities + agreement(view, self.base_views)[0]
        scores = np.einsum("l,lo->o", similarities, self.weights) + self.prior
        return list((evidence(scores[None], self.prior, centred, ordered)[0] @ self.link).tolist())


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
        kinds += [(scores @ line)[:, None] * line, line, line**2]
    kinds.append(np.log(prior * len(prior) + 0.01))
    stacked = np.empty((*scores.shape, len(kinds)))
    for index, kind in enumerate(kinds):
        stacked[..., index] = kind
    return stacked


def monotone_kinds(has_base: bool, ordered: bool) -> int:
    """Return how many of `evidence`'s kinds, from the first, speak for an option."""
    return 2 + [has_base, ordered].count(True)


def pack(landmarks: Landmarks, heads: Sequence[Head]) -> bytes:
    """Return the heads layer: arrays in numpy's .npy format, one after another."""
    file = io.BytesIO()
    for array in [*landmarks.arrays(), *(a.astype(np.float32) for head in heads for a in head)]:
        np.save(file, array)
    return file.getvalue()


def unpack(data: bytes, option_counts: Sequence[int]) -> tuple[Landmarks, list[Head]]:
    file = io.BytesIO(data)
    vectors, hashes, owners = (np.load(file) for _ in range(3))
    heads = [Head(*(np.load(file) for _ in Head._fields)) for _ in option_counts]
    if [head.weights.shape for head in heads] != [(len(vectors), n) for n in option_counts]:
        raise ValueError("they do not fit its questions")
    return Landmarks(vectors, hashes, owners), heads
