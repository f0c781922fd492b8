"""Fit a library model's weights, print cross-validated figures, and write the weights."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

import ollaya
from ollaya.layouts.encoders.entailment.evidence import FIRST_LOOK, Case
from tests.fitting import rows, weights
from tests.fitting.gathering import gather

# Without an encoder's cosines, nli:base and nli:small lose accuracy by it. The other duos have not
# been measured.
WITH_FIRST_LOOK = ("duo:en",)


def print_figures(found, by_fold):
    groups = defaultdict(list)
    for each in found:
        row, shares = each.row, each.probabilities(by_fold[each.row.fold])
        is_named = row.suite in ("public", "faults", "reading", "speakers", "languages")
        key = row.suite, row.task.split("/")[0] if is_named else row.question.type
        groups[key].append((shares.index(max(shares)) == row.label, max(shares) >= 0.9))
    for key, marks in sorted(groups.items()):
        right, sure = (statistics.fmean(column) for column in zip(*marks, strict=True))
        misled = statistics.fmean(is_sure and not is_right for is_right, is_sure in marks)
        print(f"{' '.join(key):32} right {right:.3f}  sure {sure:.2f}  sure and wrong {misled:.3f}")


def of_kind(labelled):
    return [row for row in labelled if arguments.kind in (None, Case(row.question, [], {}).kind)]


def write(name, fitted):
    path = Path(ollaya.__file__).parent / "models/fitted.json"
    known = json.loads(path.read_bytes())
    if name not in WITH_FIRST_LOOK:
        fitted = {kind: own for kind, own in fitted.items() if not kind.endswith(FIRST_LOOK)}
    known[name] = known.get(name, {}) | fitted
    path.write_text(json.dumps(known, indent=2) + "\n")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="+", metavar="MODEL", help="such as duo:en or nli:small")
parser.add_argument("--kind", choices=weights.KINDS, help="fit only this kind of question")
arguments = parser.parse_args()
for name in arguments.models:
    print(name, flush=True)
    found = gather(name, of_kind(rows.for_fitting(name)))
    print_figures([*found, *gather(name, of_kind(rows.faults()))], weights.fit_by_fold(found))
    write(name, weights.fit(found))
