"""Measures a model on labelled rows, and compares it with another."""

import statistics
from collections.abc import Sequence

from attrs import asdict, frozen

from ollaya.core.questions import Question
from ollaya.datasets import own_columns
from ollaya.datasets.dataset import Dataset, require_options
from ollaya.evaluation import cascades, metrics
from ollaya.evaluation.figures import Agreement, CascadeFigures, OutOfScope, QuestionFigures
from ollaya.evaluation.outcomes import EvalOptions, Outcome, ask_stored, by_question
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.progress import Progress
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
        found = []
        name = self.model.name
        if cut := {o.example.id for o in self.outcomes if o.state_truncated}:
            found.append(
                f"{count_of(len(cut), 'state')} did not fit {name} and lost a part; "
                "--overflow select reads what bears on the question, and windows all of it"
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

    def figures(self, precision: float) -> "ModelFigures":
        outside = by_question(o for o in self.outcomes if o.question.id in o.example.outside)
        return ModelFigures(
            model=str(self.model.name),
            questions={
                key: metrics.question_figures(group, precision)
                for key, group in self.labelled.items()
            },
            out_of_scope={
                key: OutOfScope(len(group), statistics.fmean(bool(o.abstain) for o in group))
                for key, group in outside.items()
            },
        )


@frozen(kw_only=True)
class ModelFigures:
    """One model's figures, by question id."""

    model: str
    questions: dict[str, QuestionFigures]
    out_of_scope: dict[str, OutOfScope]

    def to_json(self) -> JsonObject:
        return asdict(self) | {"questions": {k: q.to_json() for k, q in self.questions.items()}}


@frozen(kw_only=True)
class Assessment:
    """What `eval` found, for one model or two."""

    rows: int
    precision: float
    figures: ModelFigures
    # Its labelled outcomes by question id, for a report.
    outcomes: dict[str, list[Outcome]]
    # The second model's figures, and by question id how far the two agree.
    against: ModelFigures | None
    agreement: dict[str, Agreement]
    # The first model's stages, if it has a fallback.
    cascade: CascadeFigures | None
    warnings: list[str]

    def to_json(self) -> JsonObject:
        agreement = {key: asdict(each) for key, each in self.agreement.items()}
        return self.figures.to_json() | {
            "rows": self.rows,
            "precision": self.precision,
            "against": self.against.to_json() | {"agreement": agreement} if self.against else None,
            "warnings": self.warnings,
            **({"cascade": asdict(self.cascade)} if self.cascade else {}),
        }


def evaluate(
    store: ModelStore,
    models: Sequence[StoredModel],
    dataset: Dataset,
    options: EvalOptions,
    *,
    precision: float,
    out_of_scope: bool,
    progress: Progress,
) -> Assessment:
    """Measure the first of the `models`, and compare it with the second if there is one."""
    readings = [
        dataset.examples(_own_forms(model, dataset.questions), needs_labels=len(models) == 1)
        for model in models
    ]
    if not out_of_scope:
        require_options(*readings, remedy="; --out-of-scope takes such rows as ones to decline")
    runs = [
        Run(model, ask_stored(store, model, examples, progress, options))
        for model, examples in zip(models, readings, strict=True)
    ]
    labelled = [outcome for group in runs[0].labelled.values() for outcome in group]
    cascade = None
    if models[0].fallback and labelled:
        cascade = cascades.measure(store, models[0], labelled, options, progress)
    agreement = {}
    if runs[1:]:
        ours, theirs = (by_question(run.outcomes) for run in runs)
        agreement = {key: metrics.agreement(ours[key], theirs[key]) for key in ours}
    return Assessment(
        rows=len(readings[0]),
        precision=precision,
        figures=runs[0].figures(precision),
        outcomes=runs[0].labelled,
        against=runs[1].figures(precision) if runs[1:] else None,
        agreement=agreement,
        cascade=cascade,
        warnings=[warning for run in runs for warning in run.warnings],
    )


def _own_forms(model: StoredModel, asked: Sequence[Question]) -> list[Question]:
    """Return a taught model's own versions of these questions, which may have other options."""
    kinds = {(question.id, question.type) for question in asked}
    own = model.questions if model.config.family == "taught" else None
    return [question for question in own or () if (question.id, question.type) in kinds]
