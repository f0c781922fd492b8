"""What runs a model's networks: the driver, ONNX Runtime, llama.cpp, tokenizers and images.

The daemon uses `registry`, which brings in neither numpy nor a native library.
"""

import os

# ONNX Runtime reads this when it is imported, and otherwise reports usage to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
