"""Linear layers and norms over a checkpoint. Precision is decided here and nowhere else."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from onnx import TensorProto, helper

from ollaya.core.hardware import Precision
from ollaya.networks.checkpoint import Checkpoint, Floats
from ollaya.networks.graph import Graph, Value
from ollaya.networks.int8 import Int8Products
from ollaya.networks.packing import Packing
from ollaya.networks.past import Past

_NARROW_TYPES = [
    helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
]


class Layers:
    """Builds a graph's layers from a checkpoint, at one precision."""

    def __init__(
        self, graph: Graph, checkpoint: Checkpoint, precision: Precision, max_length: int
    ) -> None:
        self.graph = graph
        self.checkpoint = checkpoint
        self.max_length = max_length
        # Outputs that a family offers on its way, beside those of the head.
        self.side_outputs: dict[str, Value] = {}
        self._precision = precision
        self._int8 = Int8Products(graph) if precision is Precision.INT8 else None

    @cached_property
    def packing(self) -> Packing:
        return Packing(self.graph)

    @cached_property
    def past(self) -> Past:
        return Past(self.graph, self.packing)

    def weights(self, name: str) -> tuple[Floats, Floats | None]:
        """Return the [out, in] weight and the bias, if any, of the layer `name`."""
        return self.checkpoint[f"{name}.weight"], self.checkpoint.get(f"{name}.bias")

    def linear(self, x: Value, name: str, *, exact: bool = False) -> Value:
        return self.project(x, *self.weights(name), exact=exact)

    def project(
        self, x: Value, weight: Floats, bias: Floats | None = None, *, exact: bool = False
    ) -> Value:
        """Return a linear layer's output.

        `exact` keeps float32 at every precision, as heads need.
        """
        if self._int8 and not exact:
            product = self._int8.multiply(x, weight)
        elif self.is_fp16 and not exact:
            # Norms, softmax and the residual stream stay in float32, where they cannot overflow.
            product = (x.cast(np.float16) @ weight.T.astype(np.float16)).cast(np.float32)
        else:
            product = x @ self.stored_narrow(weight.T)
        return product if bias is None else product + bias

    def joined_linear(self, x: Value, names: Sequence[str]) -> Value:
        """Return several layers' outputs side by side. One wide product is quicker than theirs."""
        weights, biases = zip(*map(self.weights, names), strict=True)
        bias = [np.zeros(len(w)) if b is None else b for w, b in zip(weights, biases, strict=True)]
        return self.project(x, np.concatenate(weights), np.concatenate(bias))

    def project_parts(
        self, inputs: list[Value], weight: Floats, bias: Floats | None
    ) -> list[Value]:
        """Return a fused weight as one product per input, which saves splitting the result."""
        biases = [None] * len(inputs) if bias is None else np.split(bias, len(inputs))
        return list(map(self.project, inputs, np.split(weight, len(inputs)), biases))

    def stored_narrow(self, weight: Floats) -> Value:
        """Return the weight, stored in 16 bits if they hold it exactly and widened before each use.

        That halves their memory for a few percent of the time.
        """
        for narrow in _NARROW_TYPES:
            with np.errstate(over="ignore"):
                stored = weight.astype(narrow)
            if np.array_equal(stored.astype(np.float32), weight):
                return self.graph.value(stored).cast(np.float32)
        return self.graph.value(weight)

    def norm(self, x: Value, name: str, eps: float) -> Value:
        return x.op("LayerNormalization", *self.weights(name), epsilon=eps)

    def rms_norm(self, x: Value, name: str, eps: float) -> Value:
        return x.op("SimplifiedLayerNormalization", self.checkpoint[f"{name}.weight"], epsilon=eps)

    @property
    def is_fp16(self) -> bool:
        return self._precision is Precision.FP16

    @property
    def is_fp32(self) -> bool:
        return self._precision is Precision.FP32
