"""Measures a model on labelled rows, and compares it with another."""

from collections.abc import Sequence

from attrs import frozen

from ollaya.jsontext import JsonObject
from ollaya.store.model import Model
from ollaya.store.store import Store
from ollaya.tuning import metrics
from ollaya.tuning.examples import Example
from ollaya.tuning.outcomes import Outcome, Tick, ask_stored, by_question


@frozen
class Run:
    """One model's answers to all the rows."""

    model: str
    outcomes: list[Outcome]

    @property
    def labelled(self) -> dict[str, list[Outcome]]:
        return by_question(o for o in self.outcomes if o.question.id in o.example.labels)

    @property
    def truncated_rows(self) -> int:
        return len({outcome.example.line for outcome in self.outcomes if outcome.state_truncated})

    def to_json(self, precision: float) -> JsonObject:
        figures = {key: metrics.summary(group, precision) for key, group in self.labelled.items()}
        return {"model": self.model, "questions": figures}


@frozen
class Assessment:
    rows: int
    precision: float
    run: Run
    against: Run | None = None

    def to_json(self) -> JsonObject:
        against = None
        if self.against:
            ours, theirs = by_question(self.run.outcomes), by_question(self.against.outcomes)
            agreement = {key: metrics.agreement(ours[key], theirs[key]) for key in ours}
            against = self.against.to_json(self.precision) | {"agreement": agreement}
        own = self.run.to_json(self.precision)
        return own | {"rows": self.rows, "precision": self.precision, "against": against}


def evaluate(
    store: Store, models: Sequence[Model], examples: Sequence[Example], precision: float, tick: Tick
) -> Assessment:
    """`models` are the one to measure and, optionally, one to compare it with."""
    runs = [Run(str(model.name), ask_stored(store, model, examples, tick)) for model in models]
    return Assessment(len(examples), precision, *runs)
