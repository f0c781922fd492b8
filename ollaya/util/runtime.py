"""Which ONNX Runtime is installed. The daemon asks, and must not import it."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def onnx_runtime_version() -> tuple[int, ...]:
    """Return it from the package itself, which several distributions install."""
    spec = find_spec("onnxruntime")
    source = Path(spec.origin).read_bytes() if spec and spec.origin else b""
    version = re.search(rb'__version__ = "(\d+)\.(\d+)\.(\d+)', source)
    return tuple(map(int, version.groups())) if version else ()
