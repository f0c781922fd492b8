"""What `teach` made, and how good it is."""

from collections.abc import Mapping, Sequence
from typing import Self

from attrs import asdict, evolve, frozen

from ollaya.core.names import ModelName
from ollaya.evaluation import metrics
from ollaya.evaluation.figures import DoubtfulLabel, Quality
from ollaya.evaluation.outcomes import Outcome
from ollaya.models.model_store import ModelStore
from ollaya.teaching import cautions
from ollaya.teaching.adding import ChangedLabel, EarlierModel, QuestionChange
from ollaya.teaching.choosing.search import TrialFigures
from ollaya.teaching.fitting.heads import QuestionResult
from ollaya.teaching.learning import Learnt
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.training_rows import TrainingRows
from ollaya.teaching.training_set import TrainingSet
from ollaya.util.advice import Interface, Message, worded
from ollaya.util.jsontext import JsonObject


@frozen(kw_only=True)
class TaughtFigures:
    """One question's cross-validated figures."""

    quality: Quality
    # The share of the commonest label, which is the accuracy of reading nothing.
    commonest_share: float
    penalty: float
    # What a score of 1 is divided by to give its logit.
    temperature: float
    min_confidence: float | None
    doubtful_labels: list[DoubtfulLabel]
    # The rows that `quality` is measured on, and whether others were left out for being hard.
    outcomes: Sequence[Outcome]
    leaves_out_chosen_rows: bool

    @classmethod
    def of(cls, result: QuestionResult) -> Self:
        outcomes = result.ordinary_outcomes
        quality = metrics.quality(outcomes)
        return cls(
            quality=quality,
            commonest_share=max(each.rows for each in quality.classes.values()) / quality.rows,
            penalty=result.penalty,
            temperature=round(1 / float(result.head.link[:2].sum()), 4),
            min_confidence=result.threshold,
            doubtful_labels=metrics.doubtful_labels(result.outcomes),
            outcomes=outcomes,
            leaves_out_chosen_rows=len(outcomes) < len(result.outcomes),
        )

    def to_json(self, measure: str) -> JsonObject:
        return _renamed(asdict(self.quality), measure) | {
            "commonest_share": self.commonest_share,
            "penalty": self.penalty,
            "temperature": self.temperature,
            "min_confidence": self.min_confidence,
            "doubtful_labels": list(map(asdict, self.doubtful_labels)),
        }


@frozen
class Addition:
    """What `--add` changed."""

    changed_labels: Sequence[ChangedLabel]
    questions: Mapping[str, QuestionChange]

    def to_json(self) -> JsonObject:
        return {
            "changed_labels": [
                {"row": each.row, "question": each.question, "from": each.before, "to": each.after}
                for each in self.changed_labels
            ],
            "questions": {key: asdict(change) for key, change in self.questions.items()},
        }


@frozen(kw_only=True)
class TeachSummary:
    """A new model, with its figures."""

    model: str
    encoder: str
    base: str | None
    teacher: str | None
    rows: int
    unlabelled_rows: int
    # The labelled rows that repeat another's text, and the texts that nearly repeat another.
    copies: int
    near_copies: int
    # By question id, and the ids of the questions that have too few rows to be measured.
    questions: Mapping[str, TaughtFigures]
    unmeasured: Sequence[str]
    # The share of the rows that needed no run of the encoder, when held out.
    fast_share: float
    # The sets of readers that were tried, and by its name why a model was not.
    trials: Sequence[TrialFigures]
    passed_over: Mapping[str, str]
    # The ids of the questions whose answers the judge checks for near misses.
    checked: Sequence[str]
    tips: Sequence[str]
    warnings: Sequence[Message]
    # The name under which the model that it replaced is kept.
    previous: str | None = None
    added: Addition | None = None

    @property
    def measure(self) -> str:
        """What its figure is called. A teacher may be wrong, so matching it is not accuracy."""
        return "agreement" if self.teacher else "accuracy"

    @property
    def origin(self) -> str:
        """What it was taught on, in words."""
        text = f"{self.rows} rows" + (f", model-labelled by {self.teacher}" if self.teacher else "")
        return f"{text} and {self.unlabelled_rows} without labels" if self.unlabelled_rows else text

    @property
    def description(self) -> str:
        """The stored model's description."""
        used = " and the base ".join(filter(None, [self.encoder, self.base]))
        text = f"Taught on {self.origin}, with the encoder {used}"
        return f"{text}; unmeasured on {', '.join(self.unmeasured)}" if self.unmeasured else text

    def once_stored(
        self,
        previous: ModelName | None,
        changes: Mapping[str, QuestionChange] | None,
        changed_labels: Sequence[ChangedLabel],
    ) -> Self:
        """Return the summary with what is known only after the model has been stored."""
        return evolve(
            self,
            previous=str(previous) if previous else None,
            added=None if changes is None else Addition(changed_labels, changes),
        )

    def to_json(self, interface: Interface) -> JsonObject:
        return {
            "model": self.model,
            "encoder": self.encoder,
            "base": self.base,
            "rows": self.rows,
            "unlabelled_rows": self.unlabelled_rows,
            "copies": self.copies,
            "near_copies": self.near_copies,
            "labels": f"model-labelled by {self.teacher}" if self.teacher else "given",
            "questions": {key: each.to_json(self.measure) for key, each in self.questions.items()},
            "quick_share": round(self.fast_share, 4),
            "readers": [_renamed(asdict(each), self.measure) for each in self.trials],
            "passed_over": dict(self.passed_over),
            "near_miss_checks": list(self.checked),
            "unmeasured": list(self.unmeasured),
            "previous": self.previous,
            "added": self.added.to_json() if self.added else None,
            "tips": list(self.tips),
            "warnings": [worded(warning, interface) for warning in self.warnings],
        }


def summarise(
    store: ModelStore,
    request: TeachRequest,
    rows: TrainingRows,
    training: TrainingSet,
    learnt: Learnt,
    earlier: EarlierModel | None,
) -> TeachSummary:
    settings = learnt.settings
    fit = learnt.fit
    texts = fit.features.texts
    labelled_rows = sum(bool(row.labels) for text in texts for row in text.rows)
    labelled_texts = sum(not (text.is_unlabelled or text.name_of) for text in texts)
    assert settings.encoder
    return TeachSummary(
        model=str(store.settings.name(request.name)),
        encoder=str(store.settings.name(settings.encoder)),
        base=settings.base and str(store.settings.name(settings.base)),
        teacher=settings.teacher,
        rows=labelled_rows,
        unlabelled_rows=sum(text.is_unlabelled for text in texts),
        copies=labelled_rows - labelled_texts,
        near_copies=fit.near_copies.count_in_groups,
        questions={r.question.id: TaughtFigures.of(r) for r in fit.results if r.ordinary_outcomes},
        unmeasured=[result.question.id for result in fit.results if not result.ordinary_outcomes],
        fast_share=fit.fast_share,
        trials=learnt.trials,
        passed_over=learnt.passed_over,
        checked=list(fit.fields.near_misses),
        tips=list(cautions.catch_all_tips(fit)),
        warnings=[
            *rows.warnings,
            *training.warnings,
            *learnt.warnings,
            *cautions.language_warnings(learnt.readers, rows.all),
            *cautions.column_warnings(rows, has_base=bool(settings.base)),
            *cautions.replacement_warnings(store, request.name, rows.questions, earlier),
            *cautions.fit_warnings(fit, settings, any(text.is_unlabelled for text in texts)),
        ],
    )


def _renamed(figures: JsonObject, measure: str) -> JsonObject:
    return {key.replace("accuracy", measure): value for key, value in figures.items()}
