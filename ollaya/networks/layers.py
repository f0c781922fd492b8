"""Linear layers and norms over a checkpoint. Precision is decided here and nowhere else."""

import numpy as np

from ollaya.networks.checkpoint import Checkpoint, Floats
from ollaya.networks.graph import Graph, Value
from ollaya.networks.int8 import Int8Products
from ollaya.networks.packing import Packing


class Layers:
    def __init__(self, graph: Graph, checkpoint: Checkpoint, precision: str) -> None:
        self.graph, self.checkpoint = graph, checkpoint
        self.packing = Packing(graph)
        self._precision = precision
        self._int8 = Int8Products(graph) if precision == "int8" else None

    def weights(self, name: str, scale: float = 1.0) -> tuple[Floats, Floats | None]:
        """The [out, in] weight and the bias, if any, of the linear layer `name`."""
        weight, bias = self.checkpoint[f"{name}.weight"], self.checkpoint.get(f"{name}.bias")
        return weight * np.float32(scale), None if bias is None else bias * np.float32(scale)

    def linear(self, x: Value, name: str, scale: float = 1.0, *, exact: bool = False) -> Value:
        return self.project(x, *self.weights(name, scale), exact=exact)

    def project(
        self, x: Value, weight: Floats, bias: Floats | None = None, *, exact: bool = False
    ) -> Value:
        """`exact` keeps float32 at every precision, for heads: small, and closest to the answer."""
        if self._int8 and not exact:
            product = self._int8.multiply(x, weight)
        elif self._precision == "fp16" and not exact:
            # Norms, softmax and the residual stream stay in float32, where they cannot overflow.
            product = (x.cast(np.float16) @ weight.T.astype(np.float16)).cast(np.float32)
        else:
            product = x @ weight.T
        return product if bias is None else product + bias

    def project_parts(
        self, inputs: list[Value], weight: Floats, bias: Floats | None, first_scale: float = 1.0
    ) -> list[Value]:
        """A fused weight as one product per input, which saves splitting the result."""
        count = len(inputs)
        scales = [np.float32(first_scale), *[np.float32(1)] * (count - 1)]
        biases = [None] * count if bias is None else np.split(bias, count)
        return [
            self.project(x, part * scale, None if offset is None else offset * scale)
            for x, part, offset, scale in zip(
                inputs, np.split(weight, count), biases, scales, strict=True
            )
        ]

    def norm(self, x: Value, name: str, eps: float) -> Value:
        return x.op("LayerNormalization", *self.weights(name), epsilon=eps)

    def rms_norm(self, x: Value, name: str, eps: float) -> Value:
        return x.op("SimplifiedLayerNormalization", self.checkpoint[f"{name}.weight"], epsilon=eps)

    @property
    def is_fp16(self) -> bool:
        return self._precision == "fp16"
