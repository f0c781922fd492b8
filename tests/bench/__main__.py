"""python -m tests.bench PART...

[graphs] [duo] [last_release] [server] [taught] [batch] [photos] [classifier] [gguf] [hostile]
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import ollaya.backends  # noqa: F401 - turns telemetry off before onnxruntime is imported

for part in sys.argv[1:] or (
    "graphs",
    "duo",
    "last_release",
    "server",
    "taught",
    "batch",
    "photos",
    "classifier",
    "gguf",
    "hostile",
):
    with tempfile.TemporaryDirectory() as home:
        import_module(f"tests.bench.{part}").run(Path(home))
