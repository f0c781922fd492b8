"""The arithmetic of `taught-kernel-v1`, which teaching and answering share.

A landmark is a Nyström point of the kernel: a taught text, kept as its embedding and a sample of
its character n-grams. A state's score for an option is a weighted sum of its similarities to those.
"""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.layouts.taught.spelling import NgramIndex

Floats = NDArray[np.floating[Any]]
# Returns the dot product of each row of one matrix with each row of another.
Product = Callable[[Floats, Floats], Floats]


def products(rows: Floats, others: Floats) -> Floats:
    """Return [rows, others]: the dot product of each two.

    One large product would wake BLAS threads beside the encoder's, and would round a row
    differently with the number of rows.
    """
    return np.asarray(others[:, None, None, :] @ rows[:, :, None])[:, :, 0, 0].T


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
    """One question's arrays. Those about the base model are empty without one."""

    # [landmarks, options]
    weights: Floats
    # Each option's share of the rows.
    prior: Floats
    # How much each of `link_inputs` counts.
    link: Floats
    # The mean and the spread of the base's logits, and [landmarks, options] of them scaled by that.
    base_scale: Floats
    base_landmarks: Floats

    def logits(
        self, kernel: Floats, base: Floats | None, ordered: bool, product: Product = products
    ) -> Floats:
        """Return [states, options], given [states, landmarks] and any logits of the base's."""
        if base is not None:
            base = base - base.mean(axis=1, keepdims=True)
            standardised = (base - self.base_scale[0]) / self.base_scale[1]
            kernel = kernel + base_similarities(standardised, self.base_landmarks, product)
        scores = np.ascontiguousarray(product(kernel, self.weights.T)) + self.prior
        return np.asarray(link_inputs(scores, self.prior, base, ordered) @ self.link)


class HeadSet(NamedTuple):
    """The landmarks' vectors of one kind, and each question's head on those."""

    vectors: Floats
    heads: Sequence[KernelHead]


class HeadsLayer(NamedTuple):
    """The heads layer."""

    spellings: NgramIndex
    # On the network's embeddings.
    main: HeadSet
    # Only with a fast path: on the means of token vectors, and the centre of those.
    fast: HeadSet | None = None
    centre: Floats = np.empty(0)


def base_similarities(logits: Floats, others: Floats, product: Product) -> Floats:
    """Return [logits, others]: a Gaussian kernel on the base model's standardised logits."""
    squares = (logits**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray(np.exp(product(logits, others) - squares / 2))


def link_inputs(scores: Floats, prior: Floats, base: Floats | None, ordered: bool) -> Floats:
    """Return [rows, options, inputs]: the numbers of which a logit is a weighted sum.

    The monotone ones come first: the higher, the likelier the option. A score's square root sets
    apart the many options near zero, which would otherwise take too much probability.
    """
    inputs = [scores, np.sqrt(np.maximum(scores, 0))]
    if base is not None:
        inputs.append(base)
    if ordered:
        # Each row teaches every level, through the direction from the lowest to the highest.
        line = np.linspace(-1, 1, len(prior))
        inputs += [(scores * line).sum(axis=1, keepdims=True) * line, line, line**2]
    inputs.append(np.log(prior * len(prior) + 0.01))
    stacked = np.empty((*scores.shape, len(inputs)))
    for index, column in enumerate(inputs):
        stacked[..., index] = column
    return stacked


def monotone_inputs(has_base: bool, ordered: bool) -> int:
    """Return how many of `link_inputs`, from the first, may only raise an option's logit."""
    return 2 + [has_base, ordered].count(True)


def pack(arrays: HeadsLayer) -> bytes:
    """Return the heads layer: arrays in numpy's .npy format, one after another."""

    def of_heads(own: HeadSet) -> list[Floats]:
        return [array.astype(np.float32) for head in own.heads for array in head]

    main = arrays.main
    fast = arrays.fast
    file = io.BytesIO()
    stored = [main.vectors.astype(np.float16), *arrays.spellings.arrays(), *of_heads(main)]
    if fast:
        stored += [arrays.centre, fast.vectors.astype(np.float16), *of_heads(fast)]
    for array in stored:
        np.save(file, array)
    return file.getvalue()


def unpack(data: bytes, option_counts: Sequence[int], has_fast_path: bool) -> HeadsLayer:
    file = io.BytesIO(data)
    vectors, hashes, owners = (np.load(file) for _ in range(3))

    def read_heads(own: Floats) -> HeadSet:
        heads = [KernelHead(*(np.load(file) for _ in KernelHead._fields)) for _ in option_counts]
        shapes = [(len(vectors), count) for count in option_counts]
        if len(own) != len(vectors) or [head.weights.shape for head in heads] != shapes:
            raise ValueError("they do not fit its questions")
        # A product reads one option's weights after another.
        heads = [head._replace(weights=np.asfortranarray(head.weights)) for head in heads]
        return HeadSet(own.astype(np.float32), heads)

    arrays = HeadsLayer(NgramIndex(hashes, owners, len(vectors)), read_heads(vectors))
    if has_fast_path:
        arrays = arrays._replace(centre=np.load(file), fast=read_heads(np.load(file)))
    return arrays
