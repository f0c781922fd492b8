"""The figures that `eval`, `calibrate` and `teach` report. Their fields are the JSON's keys."""

from attrs import asdict, frozen

from ollaya.util.jsontext import JsonObject


@frozen
class ClassFigures:
    """How one option is answered."""

    # How many rows have it as their label.
    rows: int
    recall: float | None
    precision: float | None


@frozen(kw_only=True)
class Quality:
    """How well one question is answered."""

    type: str
    rows: int
    accuracy: float
    # At 95%.
    accuracy_interval: list[float]
    macro_f1: float
    # Only for a score.
    mean_level_error: float | None
    log_loss: float
    calibration_error: float
    # The share of the rows on which the model does not abstain, and its accuracy there.
    answered: float
    answered_accuracy: float | None
    classes: dict[str, ClassFigures]


@frozen
class Cut:
    """What is left when answers below a confidence are set aside."""

    confidence: float
    # Of the least likely answer that is kept, rounded down.
    probability: float
    precision: float
    coverage: float


@frozen
class DoubtfulLabel:
    """A row whose label is more likely wrong than the model's answer is."""

    row: str
    # The start of its text. Empty for a photo, and for a row that was taught earlier.
    text: str
    label: str
    answer: str
    probability: float


@frozen(kw_only=True)
class QuestionFigures:
    """All that `eval` says of one question."""

    quality: Quality
    # The widest cut that reaches the wanted precision, if any does.
    threshold: Cut | None
    median_ms: float
    truncated_rows: int
    doubtful_labels: list[DoubtfulLabel]

    def to_json(self) -> JsonObject:
        fields = asdict(self)
        return {**fields.pop("quality"), **fields}


@frozen
class OutOfScope:
    """The rows whose label is none of a question's options, and the share that was declined."""

    rows: int
    declined: float


@frozen(kw_only=True)
class Agreement:
    """How far two models' answers to the same rows agree."""

    rows: int
    same_answer: float
    # A row's change is the largest in any one option's probability.
    mean_change: float
    largest_change: float
    # These two have an item for each model. Without labels there are no accuracies.
    median_ms: list[float]
    accuracies: list[float] | None


@frozen
class Stage:
    """One model's part in a cascade's answers."""

    model: str
    answers: int
    share: float
    accuracy: float | None


@frozen(kw_only=True)
class CascadeThreshold:
    """The lowest `min_confidence` at which a cascade is as often right as its fallback."""

    min_confidence: float
    sent_on: float
    accuracy: float
    fallback_accuracy: float


@frozen
class CascadeFigures:
    """What each stage of a cascade answers, and the threshold that would send the least on."""

    stages: list[Stage]
    threshold: CascadeThreshold | None


@frozen
class TemperatureFigures:
    """A fitted temperature, with the quality before it and, cross-validated, after it."""

    temperature: float
    before: Quality
    after: Quality
