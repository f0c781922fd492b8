"""Measure library models on the self-test's cases, and write down their log odds."""

import json
import sys
from pathlib import Path

from ollaya.sources import self_test
from ollaya.sources.upgrades import upgrade_library_models
from ollaya.store.progress import Progress
from tests.support import real

path = Path(str(self_test.KNOWN_ANSWERS))
# A pull would test new weights against the answers of the old ones.
upgrade_library_models(real.library_store())
for name in sys.argv[1:]:
    store, known = real.library_store(name), json.loads(path.read_bytes())
    model, cases = store.model(store.settings.name(name)), [*known["cases"], *known["likenesses"]]
    known["expected"][name] = {
        each.case: round(each.log_odds, 2)
        for each in self_test.find(store, model, cases, Progress())
    }
    print(name, known["expected"][name], flush=True)
    path.write_text(json.dumps(known, indent=2) + "\n")
