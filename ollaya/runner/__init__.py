"""Everything that runs a model.

`children`, `devices` and `workshop` start and describe the child processes and are safe for the
daemon to import. The other modules import an engine.
"""

import os

# ONNX Runtime reads this when it is imported, and otherwise reports usage to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
