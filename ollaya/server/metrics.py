"""Prometheus metrics. Their only labels are names of models in the store, and error codes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ollaya.server.events import DecideEvent
from ollaya.server.scheduling.scheduler import Scheduler

_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, math.inf)


class Histogram:
    """Durations by model, in Prometheus's buckets."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[float]] = defaultdict(Counter)
        self._sums: dict[str, float] = defaultdict(float)

    def observe(self, model: str, seconds: float) -> None:
        self._counts[model][next(bound for bound in _BOUNDS if seconds <= bound)] += 1
        self._sums[model] += seconds

    def samples(self) -> Iterator[str]:
        for model, counts in self._counts.items():
            so_far = 0
            for bound in _BOUNDS:
                so_far += counts[bound]
                edge = "+Inf" if bound == math.inf else bound
                yield f'_bucket{{model="{model}",le="{edge}"}} {so_far}'
            yield f'_sum{{model="{model}"}} {self._sums[model]}'
            yield f'_count{{model="{model}"}} {so_far}'


class Metrics:
    """The counts that `/metrics` shows."""

    def __init__(self) -> None:
        self.decisions: Counter[tuple[str, str]] = Counter()
        self.evaluations = Histogram()
        self.loads = Histogram()

    def add(self, event: DecideEvent) -> None:
        for model, outcome, seconds in event.evaluations:
            self.decisions[model, outcome] += 1
            if seconds is not None:
                self.evaluations.observe(model, seconds)

    async def render(self, scheduler: Scheduler) -> str:
        slots = list(scheduler.slots.values())
        memory: Counter[str] = Counter()
        for slot in slots:
            if runner := slot.runner:
                used = await runner.memory()
                memory[str(slot.model.name)] += used.resident + runner.placement.vram
        decisions = (f'{{model="{m}",outcome="{o}"}} {n}' for (m, o), n in self.decisions.items())
        families: list[tuple[str, str, str, Iterable[str]]] = [
            (
                "requests_in_flight",
                "gauge",
                "Decisions running or waiting",
                [f" {scheduler.in_flight}"],
            ),
            (
                "requests_queued",
                "gauge",
                "Decisions waiting for a model",
                [f" {sum(slot.queued for slot in slots)}"],
            ),
            (
                "model_loaded",
                "gauge",
                "1 for each loaded model",
                (f'{{model="{m}"}} 1' for m in memory),
            ),
            (
                "model_memory_bytes",
                "gauge",
                "RAM plus VRAM",
                (f'{{model="{m}"}} {n}' for m, n in memory.items()),
            ),
            ("decisions_total", "counter", "Decisions, by ok or the error's code", decisions),
            ("eval_duration_seconds", "histogram", "Time in the model", self.evaluations.samples()),
            ("load_duration_seconds", "histogram", "Time to load a model", self.loads.samples()),
        ]
        lines = []
        for name, kind, meaning, samples in families:
            lines += [f"# HELP ollaya_{name} {meaning}", f"# TYPE ollaya_{name} {kind}"]
            lines += [f"ollaya_{name}{sample}" for sample in samples]
        return "\n".join(lines) + "\n"
