"""A small ONNX graph builder. Weights go to a file as they are added, ready to be mapped."""

from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Operand = Any  # a Value, an array, or Python numbers, which become int64 or float32

# From 21 on, the oldest runtimes that we allow have no CUDA kernels for the shape operators.
_OPSET = 20
_IR_VERSION = 10
_MICROSOFT_OPS = {
    "CausalConvWithState",
    "FusedMatMul",
    "LinearAttention",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "QuickGelu",
    "RotaryEmbedding",
}
_INLINE_BYTES = 16384
_PAGE = 4096
_END = 2**62


class Value:
    """A tensor that the graph computes."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph = graph
        self.name = name

    def op(self, kind: str, *others: Operand, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Operand) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> "Value":
        return self.op("MatMul", other)

    def dot_rows(self, other: Operand, scale: float = 1.0) -> "Value":
        """Return `self @ other` with the last two axes of `other` swapped, without the copy."""
        return self.op("FusedMatMul", other, transB=1, alpha=scale)

    def size(self, axis: int) -> "Value":
        return self.op("Shape", start=axis, end=axis + 1)

    def reshape(self, *sizes: "int | Value") -> "Value":
        """Return it in another shape. As in ONNX, 0 keeps that axis's size."""
        return self.op("Reshape", self.graph.integers(sizes))

    def unsqueeze(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", axes)

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def take(self, indices: Operand, axis: int = 0) -> "Value":
        return self.op("Gather", indices, axis=axis)

    def slice(self, axis: int, start: "int | Value", stop: "int | Value" = _END) -> "Value":
        return self.op("Slice", self.graph.integers([start]), self.graph.integers([stop]), [axis])

    def silu(self) -> "Value":
        return self.op("QuickGelu", alpha=1.0)

    def sum(self, axis: int) -> "Value":
        return self.op("ReduceSum", [axis])

    def cast(self, dtype: DTypeLike) -> "Value":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """An ONNX graph that is being built."""

    def __init__(self, weights: BinaryIO, weights_name: str) -> None:
        self._weights = weights
        self._weights_name = weights_name
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._small_constants: dict[tuple[object, ...], Value] = {}

    def input(self, name: str, dtype: type[np.generic], *axes: int | str) -> Value:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, axes))
        return Value(self, name)

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> Value:
        names = ["" if operand is None else self.value(operand).name for operand in inputs]
        output = f"v{len(self._nodes)}"
        domain = "com.microsoft" if kind in _MICROSOFT_OPS else None
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return Value(self, output)

    def op_with_two_outputs(
        self, kind: str, *inputs: Operand, **attributes: Any
    ) -> tuple[Value, Value]:
        first = self.op(kind, *inputs, **attributes)
        self._nodes[-1].output.append(second := f"{first.name}_second")
        return first, Value(self, second)

    def largest(self, values: Value, count: int) -> Value:
        """Return the `count` largest along the last axis, in order."""
        return self.op_with_two_outputs("TopK", values, [count])[0]

    def integers(self, items: Sequence[int | Value]) -> Value:
        if not any(isinstance(item, Value) for item in items):
            return self.value(items)
        if len(items) == 1:
            return self.value(items[0])
        return self.op("Concat", *(i if isinstance(i, Value) else [i] for i in items), axis=0)

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"c{len(self._initializers)}"
        if array.nbytes > _INLINE_BYTES:
            self._initializers.append(self._external(name, array))
            return Value(self, name)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._small_constants:
            self._initializers.append(numpy_helper.from_array(array, name))
            self._small_constants[key] = Value(self, name)
        return self._small_constants[key]

    def finish(self, outputs: Mapping[str, Value]) -> bytes:
        self._nodes += [helper.make_node("Identity", [v.name], [k]) for k, v in outputs.items()]
        declared = [helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, None) for k in outputs]
        graph = helper.make_graph(self._nodes, "ollaya", self._inputs, declared, self._initializers)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _external(self, name: str, array: NDArray[Any]) -> onnx.TensorProto:
        self._weights.write(bytes(-self._weights.tell() % _PAGE))
        tensor = onnx.TensorProto(
            name=name,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        location = {
            "location": self._weights_name,
            "offset": self._weights.tell(),
            "length": array.nbytes,
        }
        for key, value in location.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(array.tobytes())
        return tensor
