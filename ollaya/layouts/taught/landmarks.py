"""The arithmetic of `taught-kernel-v2`, which teaching and answering share.

A landmark is a Nyström point of the kernel: a taught text, kept as its embedding and a sample of
its character n-grams. A state's score for an option is a weighted sum of its similarities to those.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
# Returns the dot product of each row of one matrix with each row of another.
Product = Callable[[Floats, Floats], Floats]


def products(rows: Floats, others: Floats) -> Floats:
    """Return [rows, others]: the dot product of each two.

    One large product would wake BLAS threads beside the encoder's, and would round a row
    differently with the number of rows.
    """
    return np.asarray(others[:, None, None, :] @ rows[:, :, None])[:, :, 0, 0].T


def matrix_product(rows: Floats, others: Floats) -> Floats:
    """Return what `products` does, but for rounding, and much faster. It is for teaching."""
    return rows @ others.T.astype(rows.dtype)


def as_stored(vectors: Floats) -> Floats:
    """Return the vectors rounded to float16, as they are stored."""
    return vectors.astype(np.float16).astype(np.float32)


def centred(token_means: Floats, centre: Floats) -> Floats:
    """Return the fast path's vectors: the direction of each mean from the taught texts' centre."""
    vectors = token_means - centre
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def similarities(cosines: Floats, spelling: Floats, sharpness: float) -> Floats:
    return np.ascontiguousarray(np.exp(sharpness * (cosines - 1)) + spelling, np.float32)


class KernelHead(NamedTuple):
    """One question's arrays, on one kind of vector."""

    # [landmarks, options]
    weights: Floats
    # Each option's share of the rows.
    prior: Floats
    # How much each of `link_inputs` counts.
    link: Floats

    def scores(self, kernel: Floats, product: Product = products) -> Floats:
        """Return [states, options], given [states, landmarks]. A clear option's is near 1."""
        return np.asarray(np.ascontiguousarray(product(kernel, self.weights.T)) + self.prior)

    def logits(self, scores: Floats, ordered: bool) -> Floats:
        return np.asarray(link_inputs(scores, self.prior, ordered) @ self.link)


def link_inputs(scores: Floats, prior: Floats, ordered: bool) -> Floats:
    """Return [rows, options, inputs]: the numbers of which a logit is a weighted sum.

    The monotone ones come first: the higher, the likelier the option. A score's square root sets
    apart the many options near zero, which would otherwise take too much probability.
    """
    inputs = [scores, np.sqrt(np.maximum(scores, 0))]
    if ordered:
        # Each row teaches every level, through the direction from the lowest to the highest.
        line = np.linspace(-1, 1, len(prior))
        inputs += [(scores * line).sum(axis=1, keepdims=True) * line, line, line**2]
    inputs.append(np.log(prior * len(prior) + 0.01))
    stacked = np.empty((*scores.shape, len(inputs)))
    for index, column in enumerate(inputs):
        stacked[..., index] = column
    return stacked


def monotone_inputs(ordered: bool) -> int:
    """Return how many of `link_inputs`, from the first, may only raise an option's logit."""
    return 3 if ordered else 2
