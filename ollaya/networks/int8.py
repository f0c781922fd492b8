"""int8 matrix products that keep a model's answers.

A few huge activations would swamp a shared scale. So inputs and weights are both rotated by a
Hadamard matrix, which spreads them out and cancels in the product, and then each token and each
output channel gets its own scale. No scale depends on another row.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ollaya.networks.checkpoint import Floats
from ollaya.networks.graph import Graph, Value
from ollaya.util import machine

_ROTATION_WIDTH = 64
_ZERO = np.uint8(128)


def hadamard(width: int) -> Floats:
    matrix = np.ones((1, 1))
    while len(matrix) < width:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return (matrix / math.sqrt(width)).astype(np.float32)


def quantise_weight(weight: Floats, *, limits_pairs: bool) -> tuple[NDArray[np.int8], Floats]:
    """Return the integers of an [out, in] weight, and a scale for each output.

    `limits_pairs` keeps the sum of each two neighbours within 128, so that their products with
    inputs of up to 255 fit in 16 bits. That costs half a bit, where halving them all costs one.
    """
    largest = np.abs(weight).max(axis=1)
    if limits_pairs:
        pairs = np.add.reduceat(weight, np.arange(0, weight.shape[1], 2), axis=1)
        largest = np.maximum(largest, np.abs(pairs).max(axis=1))
    scales = np.maximum(largest, 1e-30) / np.float32(127)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


class Int8Products:
    """Builds int8 products, quantising each input only once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._limits_pairs = machine.sums_int8_pairs_narrowly()
        self._quantised: dict[Value, tuple[Value, Value]] = {}

    def multiply(self, x: Value, weight: Floats) -> Value:
        width = weight.shape[1]
        rotation = hadamard(math.gcd(width, _ROTATION_WIDTH))
        if x not in self._quantised:
            rotated = (x.reshape(-1, len(rotation)) @ rotation).reshape(-1, width)
            self._quantised[x] = self._quantise_tokens(rotated)
        tokens, token_scales = self._quantised[x]
        weight = (weight.reshape(-1, len(rotation)) @ rotation).reshape(weight.shape)
        integers, scales = quantise_weight(weight, limits_pairs=self._limits_pairs)
        return tokens.op("MatMulIntegerToFloat", integers.T, 1.0, scales, _ZERO) * token_scales

    def _quantise_tokens(self, x: Value) -> tuple[Value, Value]:
        largest = x.op("ReduceMax", [1]).op("Max", x.op("ReduceMin", [1]).op("Neg"), 1e-20)
        scales = largest * (1 / 127)
        zeros = self._graph.op("Expand", _ZERO, x.size(0))
        return x.op("QuantizeLinear", scales.reshape(-1), zeros, axis=0), scales
