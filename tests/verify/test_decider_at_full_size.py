"""A random network of `decider:0.8b`'s size, pulled from a hub on loopback."""

import hashlib
import json
import shutil
import sys

import pytest

from ollaya.backends.onnx.memory import expected_memory
from ollaya.sources import library
from ollaya.util import machine
from tests.support import qwen_oracle, real
from tests.support.servers import Server, environment, peak_memory
from tests.support.stores import QUESTIONS, store_at

# Pulls under other pins. Random weights cannot give the known answers.
PULL = """
import json, sys, ollaya
from ollaya.sources import library, self_test
library._tags = lambda _: json.loads(sys.argv[2])
self_test.library_name = lambda _: None
ollaya.pull(sys.argv[1])
"""


@pytest.mark.parametrize(("name", "most"), [("decider:0.8b", 1.6e9), ("decider:0.8b-int8", 1.1e9)])
def test_it_is_built_and_asked_within_its_memory(name, most, registry, tmp_path):
    folder, tags = qwen_oracle.full_size_decider(), library._tags("decider")
    files = {pin["path"]: (folder / pin["path"]).read_bytes() for pin in tags["0.8b"]["files"]}
    registry.publish_on_hub(tags["0.8b"]["repository"], files)
    tags["0.8b"]["commit"] = "c" * 40
    for pin in tags["0.8b"]["files"]:
        data = files[pin["path"]]
        pin |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    settings = environment(tmp_path, models=tmp_path / "models", hf_endpoint=registry.url)
    building = peak_memory([sys.executable, "-c", PULL, name, json.dumps(tags)], env=settings)
    with Server(tmp_path) as server:
        short = server.decide(name, real.DOUBLE_CHARGE, QUESTIONS, extras=["logits"])
        server.decide(name, real.DOUBLE_CHARGE * 80, QUESTIONS)
        peak = machine.process_memory(server.runners[0]).peak
    store = store_at(tmp_path / "models")
    model = store.model(store.settings.name(name))
    estimate = expected_memory(store, model)
    shutil.rmtree(store.root)
    oracle = qwen_oracle.Oracle(folder, model.layout.label_ids)
    expected = qwen_oracle.expected_logits(oracle, model.layout, real.DOUBLE_CHARGE, QUESTIONS)
    error = max(
        abs(ours - theirs)
        for answer, own in zip(short["answers"].values(), expected, strict=True)
        for ours, theirs in zip(answer["logits"], own, strict=True)
    )
    print(
        f"\n{name}: build peak {building / 1e6:.0f} MB, runner peak {peak / 1e6:.0f} MB, "
        f"expected {estimate / 1e6:.0f} MB, largest error {error:.1e}"
    )
    assert max(building, peak) < most
    assert 0.5 < peak / estimate <= 1
    assert error < (0.5 if name.endswith("int8") else 1e-3)
