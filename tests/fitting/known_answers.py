"""Measure library models on the self-test's cases, and write down their probabilities."""

import json
import sys
from pathlib import Path

from ollaya.sources import self_test
from ollaya.store.progress import Progress
from tests.support import real

path = Path(str(self_test.KNOWN_ANSWERS))
for name in sys.argv[1:]:
    store = real.library_store(name)
    findings = self_test.find(store, store.model(store.settings.name(name)), Progress())
    known = json.loads(path.read_bytes())
    known["measured"][name] = {each.case: round(each.probability, 3) for each in findings}
    print(name, known["measured"][name], flush=True)
    path.write_text(json.dumps(known, indent=2) + "\n")
