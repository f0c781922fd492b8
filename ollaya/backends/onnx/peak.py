"""How fast this machine multiplies matrices, which bounds any network's speed on it."""

import time

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

# A product as large as a base model's, which stays in the cache.
_TOKENS = 512
_WIDTH = 768
_OUTPUTS = 3072


def matrix_peak(threads: int, seconds: float) -> float:
    """Return the fp32 operations a second of the best run of one product in about that time."""
    x = np.ones((_TOKENS, _WIDTH), np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "peak",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.ones((_WIDTH, _OUTPUTS), np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        session.run(None, {"x": x})
        times.append(time.perf_counter() - started)
    return 2 * _TOKENS * _WIDTH * _OUTPUTS / min(times)
