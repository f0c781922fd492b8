"""What `teach` made, and how good it is."""

from attrs import frozen

from ollaya.evaluation import metrics
from ollaya.teaching.fitting.heads import FittedQuestion
from ollaya.util.jsontext import JsonObject


@frozen(kw_only=True)
class Taught:
    """A new model, with its figures."""

    model: str
    encoder: str | None
    base: str | None
    teacher: str | None
    rows: int
    unlabelled_rows: int
    copies: int
    near_copies: int
    fitted_questions: list[FittedQuestion]
    # The share of the rows that needed no run of the encoder, when held out.
    quick_share: float
    warnings: list[str]
    # The name under which the model that it replaced is kept.
    previous: str | None = None
    # After `--add`: the `changed_labels`, and before and after for each of the `questions`.
    added: JsonObject | None = None

    @property
    def measure(self) -> str:
        """What its figure is called.

        A teacher's labels may be wrong, so matching them is not accuracy.
        """
        return "agreement" if self.teacher else "accuracy"

    @property
    def unmeasured(self) -> list[str]:
        return [each.question.id for each in self.fitted_questions if not each.ordinary_outcomes]

    @property
    def origin(self) -> str:
        """What it was taught on, in words."""
        text = f"{self.rows} rows" + (f", model-labelled by {self.teacher}" if self.teacher else "")
        return f"{text} and {self.unlabelled_rows} without labels" if self.unlabelled_rows else text

    def to_json(self) -> JsonObject:
        return {
            "model": self.model,
            "encoder": self.encoder,
            "base": self.base,
            "rows": self.rows,
            "unlabelled_rows": self.unlabelled_rows,
            "copies": self.copies,
            "near_copies": self.near_copies,
            "labels": f"model-labelled by {self.teacher}" if self.teacher else "given",
            "questions": {
                learnt.question.id: self._figures(learnt)
                for learnt in self.fitted_questions
                if learnt.ordinary_outcomes
            },
            "quick_share": round(self.quick_share, 4),
            "unmeasured": self.unmeasured,
            "previous": self.previous,
            "added": self.added,
            "warnings": self.warnings,
        }

    def _figures(self, learnt: FittedQuestion) -> JsonObject:
        quality = metrics.quality(learnt.ordinary_outcomes)
        return {key.replace("accuracy", self.measure): value for key, value in quality.items()} | {
            "commonest_share": learnt.commonest_share,
            "penalty": learnt.penalty,
            # What a score of 1 is divided by to give its logit.
            "temperature": round(1 / float(learnt.head.link[:2].sum()), 4),
            "min_confidence": learnt.threshold,
            "doubtful_labels": metrics.doubtful_json(learnt.outcomes),
        }
