"""python -m tests.bench PART...

The parts are named below. Without any, all of them run.
"""

import compileall
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import ollaya.backends  # Turns telemetry off before onnxruntime is imported

# As in an installed package, so that no start is timed with compiling.
compileall.compile_dir(Path(ollaya.__file__).parent, quiet=1)

for part in sys.argv[1:] or (
    "graphs",
    "duo",
    "last_release",
    "server",
    "taught",
    "labelling",
    "rows",
    "batch",
    "live",
    "photos",
    "classifier",
    "decider",
    "gguf",
    "hostile",
):
    with tempfile.TemporaryDirectory() as home:
        import_module(f"tests.bench.{part}").run(Path(home))
