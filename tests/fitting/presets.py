"""Measure the presets on library models, and write down where each is no better than chance."""

import json
import sys

import ollaya
from ollaya.core.presets import built_in_presets
from tests.fitting.gathering import remember
from tests.support import presets, real

for name in sys.argv[1:]:
    stored = name if "duo" in name else f"{name}-int8"
    store, fails = real.library_store(stored), {}
    with ollaya.load(stored, models=store.root) as model:
        remember(model._answerer._local)
        for preset in built_in_presets():
            measured = presets.measure(model, preset, "choosing")
            print(name, preset, {key: round(each.recall, 2) for key, each in measured.items()})
            fails[preset] = [key for key, each in measured.items() if not each.beats_chance]
    entry = {
        "source": store.model(store.settings.name(stored)).config.source,
        "fails": {preset: keys for preset, keys in fails.items() if keys},
    }
    known = json.loads(presets.FAILURES.read_bytes()) | {name: entry}
    presets.FAILURES.write_text(json.dumps(known, indent=2, sort_keys=True) + "\n")
