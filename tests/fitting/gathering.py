"""Runs a library model's own layout on rows, and returns the evidence that it finds."""

import pickle
import sqlite3
from array import array
from contextlib import closing

from attrs import evolve

from ollaya.backends.engine import WholeRows
from ollaya.core.cleaning import clean
from ollaya.core.jobs import Job
from ollaya.core.modes import Overflow
from ollaya.layouts.encoders.entailment.evidence import FIRST_LOOK
from ollaya.layouts.passes import Outputs, Pass, side_by_side
from ollaya.pipeline.local import LocalModel
from tests.fitting.weights import KINDS, Found
from tests.support import real
from tests.support.stores import store_at

_ROWS_AT_ONCE = 100


class RememberingEngine:
    """Keeps an engine's outputs on disk, as the networks take minutes and a fit takes seconds."""

    def __init__(self, engine, network):
        self._engine, self.tokenizer, self.close = engine, engine.tokenizer, engine.close
        folder = real.CACHE / "outputs"
        folder.mkdir(exist_ok=True)
        path = folder / f"{network.weights[0].hex[:12]}-{len(network.layout.outputs)}.db"
        self._table = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._table.execute(
            "CREATE TABLE IF NOT EXISTS outputs (ids BLOB PRIMARY KEY, output BLOB)"
        )

    def run(self, passes, check):
        keys = {row: array("i", row.ids).tobytes() for row in WholeRows(passes).rows}
        missing = {key: row for row, key in keys.items() if not self._look_up(key)}
        if missing:
            by_row = self._engine.run([Pass("", missing.values())], check).by_row
            new = [(key, pickle.dumps(by_row[row])) for key, row in missing.items()]
            with self._table:
                self._table.executemany("REPLACE INTO outputs VALUES (?, ?)", new)
        return Outputs({row: pickle.loads(*self._look_up(key)) for row, key in keys.items()})

    def _look_up(self, key):
        return self._table.execute("SELECT output FROM outputs WHERE ids = ?", (key,)).fetchone()


def remember(local):
    """Give a loaded model engines that remember, and return them."""
    engines = local._load(local.model).engines
    for key, network in local.model.networks.items():
        engines[key] = RememberingEngine(engines[key], network)
    return engines


def open_model(name):
    """Return a library model in int8, and its engines."""
    name = name if "duo" in name else f"{name}-int8"
    # A new store parses the model again, so that changes to its weights stay with this one.
    local = LocalModel(store_at(real.library_store(name).root), name)
    return local, remember(local)


def gather(name, rows):
    local, engines = open_model(name)
    tokenizers = {key: engine.tokenizer for key, engine in engines.items()}
    found, layout = [], local.model.layout
    # Which options a narrowed choice has judged depends on the weights that are being fitted.
    layout = evolve(layout, reach=None) if "duo" in name else layout
    # Evidence is gathered only if it has a weight.
    judge = getattr(layout, "judge", layout)
    judge.weights["noul"].setdefault("speaker_gain", 0.0)
    for kind in KINDS:
        judge.weights.pop(kind + FIRST_LOOK, None)
    with closing(local):
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            group = rows[start : start + _ROWS_AT_ONCE]
            jobs = [
                Job(name, clean(row.state).state, [row.question], overflow=Overflow.SELECT)
                for row in group
            ]
            steps = side_by_side([layout.find(job, tokenizers) for job in jobs])
            for row, findings in zip(group, run_steps(steps, engines), strict=True):
                found.append(Found(row, findings.cases[0].kind, findings.evidence[0]))
    return found


def run_steps(steps, engines):
    try:
        asked = next(steps)
        while True:
            asked = steps.send(engines[asked.network].run([asked], lambda: None))
    except StopIteration as done:
        return done.value
