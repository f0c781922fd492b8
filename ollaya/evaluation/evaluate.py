"""Measures a model on labelled rows, and compares it with another."""

import statistics
from collections.abc import Sequence

from attrs import frozen

from ollaya.core.questions import Question
from ollaya.datasets import own_columns
from ollaya.datasets.dataset import Dataset, require_options
from ollaya.evaluation import cascades, metrics
from ollaya.evaluation.outcomes import EvalOptions, OnProgress, Outcome, ask_stored, by_question
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.util.jsontext import JsonObject
from ollaya.util.phrases import count_of


@frozen
class Run:
    """One model's answers to all the rows."""

    model: StoredModel
    outcomes: list[Outcome]

    @property
    def labelled(self) -> dict[str, list[Outcome]]:
        return by_question(o for o in self.outcomes if o.question.id in o.example.labels)

    @property
    def warnings(self) -> list[str]:
        found, name = [], self.model.name
        if cut := {o.example.id for o in self.outcomes if o.state_truncated}:
            found.append(
                f"{count_of(len(cut), 'state')} did not fit {name} and lost a part; "
                "--overflow select reads what bears on the question"
            )
        if cleaned := {o.example.id for o in self.outcomes if o.state_cleaned}:
            found.append(
                f"{count_of(len(cleaned), 'state')} lost markup, styled letters or quoted mail "
                "before being read; --text raw reads them as they are"
            )
        if declined := {o.question.id for o in self.outcomes if o.abstain == "unanswerable"}:
            found.append(
                f"{name} cannot answer {', '.join(sorted(declined))} on some or all rows, "
                "and gives even probabilities there; `ollaya run` says why"
            )
        if chosen := {o.example.id for o in self.outcomes if o.example.is_chosen}:
            found.append(
                f"{len(chosen):,} of these rows were chosen for being hard, so the figures are "
                f"too low; those whose {own_columns.PICK} is random show the accuracy"
            )
        if learnt := {o.example.id for o in self.outcomes if o.was_taught}:
            found.append(
                f"{name} learnt {len(learnt):,} of these rows; on those it is far too good"
            )
        if self.model.decision.get("layout") == "taught-heads-v1":
            found.append(f"{name} cannot tell which rows it learnt; on those it is far too good")
        return found

    def to_json(self, precision: float) -> JsonObject:
        outside = by_question(o for o in self.outcomes if o.question.id in o.example.outside)
        return {
            "model": str(self.model.name),
            "questions": {
                k: metrics.summary(group, precision) for k, group in self.labelled.items()
            },
            "out_of_scope": {
                key: {
                    "rows": len(group),
                    "declined": statistics.fmean(bool(o.abstain) for o in group),
                }
                for key, group in outside.items()
            },
        }


@frozen
class Assessment:
    """What `eval` found, for one model or two."""

    rows: int
    precision: float
    run: Run
    against: Run | None = None
    # The first model's stages, if it has a fallback.
    cascade: JsonObject | None = None

    @property
    def warnings(self) -> list[str]:
        return [warning for run in (self.run, self.against) if run for warning in run.warnings]

    def to_json(self) -> JsonObject:
        against = None
        if self.against:
            ours, theirs = by_question(self.run.outcomes), by_question(self.against.outcomes)
            agreement = {key: metrics.agreement(ours[key], theirs[key]) for key in ours}
            against = self.against.to_json(self.precision) | {"agreement": agreement}
        return self.run.to_json(self.precision) | {
            "rows": self.rows,
            "precision": self.precision,
            "against": against,
            "warnings": self.warnings,
            **({"cascade": self.cascade} if self.cascade else {}),
        }


def evaluate(
    store: ModelStore,
    models: Sequence[StoredModel],
    dataset: Dataset,
    options: EvalOptions,
    *,
    precision: float,
    out_of_scope: bool,
    on_progress: OnProgress,
) -> Assessment:
    """Measure the first of the `models`, and compare it with the second if there is one."""
    readings = [
        dataset.examples(_own_forms(model, dataset.questions), needs_labels=len(models) == 1)
        for model in models
    ]
    if not out_of_scope:
        require_options(*readings, remedy="; --out-of-scope takes such rows as ones to decline")
    runs = [
        Run(model, ask_stored(store, model, examples, on_progress, options))
        for model, examples in zip(models, readings, strict=True)
    ]
    labelled = [outcome for group in runs[0].labelled.values() for outcome in group]
    cascade = None
    if models[0].fallback and labelled:
        cascade = cascades.measure(store, models[0], labelled, options, on_progress)
    return Assessment(len(readings[0]), precision, runs[0], runs[1] if runs[1:] else None, cascade)


def _own_forms(model: StoredModel, asked: Sequence[Question]) -> list[Question]:
    """Return a taught model's own versions of these questions, which may have other options."""
    kinds = {(question.id, question.type) for question in asked}
    own = model.questions if model.config.family == "taught" else None
    return [question for question in own or () if (question.id, question.type) in kinds]
