"""An ONNX Runtime session, set up for a small machine."""

from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ollaya.core.hardware import Device
from ollaya.layouts.passes import Row, RowOutput
from ollaya.util.errors import InferenceFailed, ModelLoadFailed, UnsupportedModel

Feeds = Mapping[str, NDArray[Any]]

_CUDA = "CUDAExecutionProvider"


class Session:
    """One graph, loaded in ONNX Runtime."""

    def __init__(
        self, graph: Path, device: Device, threads: int, *, ours: bool, narrow: bool = False
    ) -> None:
        """Load a graph. `narrow` keeps 16-bit weights as they are rather than widening them."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Idle threads would otherwise spin between requests.
        entries = {"session.force_spinning_stop": "1"}
        if ours:
            # Our graphs are written as they should run, and the runtime's fusions are slower.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Every request has new shapes, so remembered layouts would only pile up.
            options.enable_mem_pattern = False
            # In the order written, so that a weight is widened just before its use.
            options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        # A buffer kept for reuse is one that the arena cannot hand out meanwhile. On CUDA, reuse
        # also breaks the Reshape nodes of published decoder graphs.
        options.enable_mem_reuse = not ours and not device.is_gpu
        if narrow:
            entries["optimization.constant_folding_max_output_size_in_bytes"] = str(1 << 20)
        for key, value in entries.items():
            options.add_session_config_entry(key, value)

        providers: list[Any] = ["CPUExecutionProvider"]
        if device.is_gpu:
            settings = {
                "device_id": device.index,
                "use_tf32": 0,
                "arena_extend_strategy": "kSameAsRequested",
            }
            providers.insert(0, (_CUDA, settings))
            # CUDA and cuDNN from pip lie where the system's loader does not look.
            onnxruntime.preload_dlls()
        try:
            # External data must be beside the graph's real file, so links are followed first.
            self._session = onnxruntime.InferenceSession(
                str(graph.resolve()), options, providers, enable_fallback=False
            )
        except Exception as error:
            raise ModelLoadFailed(
                f"ONNX Runtime cannot load the graph: {' '.join(str(error).split())}"
            ) from None
        # After a failed run it would otherwise move to another provider without a word.
        self._session.disable_fallback()
        if device.is_gpu and _CUDA not in self._session.get_providers():
            raise ModelLoadFailed(
                f"ONNX Runtime cannot use {device}: its CUDA libraries did not load"
            )
        self._device = device
        self._is_ours = ours
        self.inputs = [declared.name for declared in self._session.get_inputs()]
        self._shrinking = onnxruntime.RunOptions()
        arenas = f"cpu:0;gpu:{device.index}" if device.is_gpu else "cpu:0"
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", arenas)

    def shape_of(self, name: str) -> list[int]:
        """Return an input's shape, with 0 for each axis whose size is not fixed."""
        declared = self._session.get_inputs()[self.inputs.index(name)].shape
        return [size if isinstance(size, int) else 0 for size in declared]

    def run(
        self, outputs: Sequence[str], feeds: Feeds, *, then_shrink: bool = False
    ) -> list[NDArray[Any]]:
        """Return the named outputs. `feeds` may hold more than the graph takes."""
        if unknown := [name for name in self.inputs if name not in feeds]:
            raise UnsupportedModel(f"the graph takes an input that its layout lacks: {unknown[0]}")
        inputs = {name: feeds[name] for name in self.inputs}
        try:
            results = self._session.run(outputs, inputs, self._shrinking if then_shrink else None)
        except Exception as error:
            if not self._device.is_gpu:
                raise
            # Its own message could quote token ids.
            raise InferenceFailed(
                f"ONNX Runtime failed on {self._device} with {type(error).__name__}; "
                "OLLAYA_DEVICE=cpu avoids the GPU"
            ) from None
        # A layout would cache such a number, or lose it in a maximum. A published graph may have
        # some in its padding, so only its logits are checked, by the driver.
        if self._is_ours and not all(np.isfinite(result).all() for result in results):
            raise InferenceFailed(
                "the network gave a number that is not finite; fp16 can overflow, so take the "
                "model's fp32 tag, or else run `ollaya verify`"
            )
        return list(results)


def split_by_row(rows: Sequence[Row], results: Sequence[NDArray[Any]]) -> dict[Row, RowOutput]:
    # A list of floats would take eight times the memory, and far longer to make and to read.
    matrices = (np.asarray(result, np.float32).reshape(len(rows), -1) for result in results)
    lines = ([array("f", line.tobytes()) for line in matrix] for matrix in matrices)
    return dict(zip(rows, zip(*lines, strict=True), strict=True))


def padded(lines: Sequence[Sequence[int]], length: int, filler: int = 0) -> NDArray[np.int64]:
    matrix = np.full((len(lines), length), filler, np.int64)
    for target, line in zip(matrix, lines, strict=True):
        target[: len(line)] = line
    return matrix
