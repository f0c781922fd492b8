"""python -m fuzz TARGET SECONDS

An input that breaks the rule is saved into the target's corpus, where the tests replay it.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ollaya", "png"]):
    from fuzz.targets import TARGETS

target, seconds = sys.argv[1:]
corpus = Path(__file__).with_name("corpus") / target
found = tempfile.mkdtemp(prefix="ollaya-fuzz-")
options = [
    f"-max_total_time={seconds}",
    f"-artifact_prefix={corpus}/",
    "-timeout=20",
    "-verbosity=0",
    "-print_final_stats=1",
]
atheris.Setup([sys.argv[0], *options, found, str(corpus)], TARGETS[target])
atheris.Fuzz()
