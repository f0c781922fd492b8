"""Makes a model from a sentence encoder and one fitted head per question."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from attrs import evolve, frozen

from ollaya.core.cleaning import clean
from ollaya.core.modes import TextMode
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Question
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel
from ollaya.sources.create import Changes
from ollaya.tuning import cautions, fitting, metrics, texts
from ollaya.tuning.dataset import Dataset, require_options
from ollaya.tuning.examples import Example
from ollaya.tuning.fitting import FittedQuestion
from ollaya.tuning.outcomes import OnProgress, Outcome, ask_stored
from ollaya.tuning.taught_model import Parts
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.phrases import count_of

TEXT_ENCODER, PHOTO_ENCODER = "minilm:l6-int8", "dinov2:small-int8"
FEWEST_ROWS = 10


@frozen
class Taught:
    """What `teach` made, and how good it is."""

    model: str
    parts: Parts
    teacher: StoredModel | None
    rows: int
    copies: int
    near_copies: int
    replaced_another: bool
    fitted_questions: list[FittedQuestion]
    warnings: list[str]

    @property
    def measure(self) -> str:
        """What its figure is called.

        A teacher's labels may be wrong, so matching them is not accuracy.
        """
        return "agreement" if self.teacher else "accuracy"

    def to_json(self) -> JsonObject:
        return {
            "model": self.model,
            "encoder": str(self.parts.encoder.name),
            "base": self.parts.base and str(self.parts.base.name),
            "rows": self.rows,
            "copies": self.copies,
            "near_copies": self.near_copies,
            "labels": f"model-labelled by {self.teacher.name}" if self.teacher else "given",
            "questions": {
                learnt.question.id: self._figures(learnt) for learnt in self.fitted_questions
            },
            "warnings": self.warnings,
        }

    def _figures(self, learnt: FittedQuestion) -> JsonObject:
        quality = metrics.quality(learnt.outcomes)
        return {key.replace("accuracy", self.measure): value for key, value in quality.items()} | {
            "commonest_share": learnt.commonest_share,
            "penalty": learnt.penalty,
            # What a score of 1 is divided by to give its logit.
            "temperature": round(1 / float(learnt.head.link[:2].sum()), 4),
            "min_confidence": learnt.threshold,
            "doubtful_labels": metrics.doubtful_json(learnt.outcomes),
        }


def examples_to_teach(dataset: Dataset, *, has_teacher: bool) -> list[Example]:
    """Return the rows. Raise now for what would stop teaching, before a model is downloaded."""
    examples = dataset.examples(needs_labels=not has_teacher)
    questions = _questions_of(examples)
    if not has_teacher:
        require_options(examples)
        _require_enough(examples, questions)
    return examples


def default_encoder(examples: Sequence[Example]) -> str:
    return PHOTO_ENCODER if examples[0].photo else TEXT_ENCODER


def teach(
    store: ModelStore,
    name: str,
    examples: Sequence[Example],
    parts: Parts,
    *,
    teacher: StoredModel | None,
    precision: float | None,
    seed: int,
    text: TextMode | None,
    on_progress: OnProgress,
) -> Taught:
    """Fit and store the model `name`. With a `teacher`, its answers are the labels."""
    questions = _questions_of(examples)
    has_photos = bool(examples[0].photo)
    for part in parts.models:
        if has_photos and not part.max_images:
            raise InvalidInput(f"the rows are photos, and {part.name} reads only text")
    if parts.encoder.max_images and not has_photos:
        raise InvalidInput(f"{parts.encoder.name} is for photos, and the rows name none")
    if parts.base:
        parts.base.layout.check_questions(str(parts.base.name), questions)
    if text is None and any(map(looks_for_hidden_text, questions)):
        text = TextMode.RAW
    if text is not TextMode.RAW:
        # Cleaned here, so that rows which differ only in what is set aside count as copies.
        examples = [evolve(example, state=clean(example.state).state) for example in examples]
    fitting.require_memory(len({example.wording for example in examples}), questions)
    warnings = []
    if teacher:
        examples = _labelled_by(ask_stored(store, teacher, examples, on_progress))
        answered = {key for example in examples for key in example.labels}
        if left_out := ", ".join(q.id for q in questions if q.id not in answered):
            warnings.append(f"{teacher.name} cannot answer {left_out}, so that is not taught")
        if not (questions := [q for q in questions if q.id in answered]):
            raise InvalidInput(f"{teacher.name} cannot answer {left_out}; `ollaya run` says why")
    # A base has read the options' words already.
    named = () if parts.base or has_photos else questions
    distinct = [*texts.of_rows(examples), *texts.of_options(named)]
    encoder, base = parts.as_they_will_run()
    with closing(LocalModel(store, encoder)) as loaded:
        encoded, skipped = texts.embed(loaded, distinct, on_progress)
    if base:
        with closing(LocalModel(store, base)) as loaded:
            encoded, unread = texts.ask_base(loaded, encoded, questions, on_progress)
        skipped += unread
    _require_enough([row for each in encoded for row in each.copies], questions)
    fit = fitting.fit(encoded, questions, precision, seed, on_progress)

    rows, parsed = len(examples) - len(skipped), store.settings.name(name)
    used = " and the base ".join(str(part.name) for part in parts.models)
    description = f"Taught on {describe_rows(rows, teacher)}, with the encoder {used}"
    replaces = store.manifest_path(parsed).exists()
    parameters = {"text": text} if text else {}
    changes = Changes(model=name, description=description, parameters=parameters)
    parts.save(store, changes, questions, fit.fields, fit.heads)
    warnings += cautions.of_language(parts, examples)
    if not has_photos:
        warnings += cautions.of_columns(examples, questions)
    if skipped:
        warnings.append(f"skipped {count_of(len(skipped), 'row')}, such as {skipped[0]}")
    if has_photos and not parts.base and any(example.state for example in examples):
        warnings.append("it learnt from the photos alone, and reads no other column")
    for learnt in fit.fitted_questions:
        too_alike = fit.alike.too_alike.get(learnt.question.id, ())
        warnings += cautions.of_question(learnt, too_alike, parts, precision)
    near = sum(count for count in Counter(fit.alike.groups.tolist()).values() if count > 1)
    copies = rows - sum(bool(each.copies) for each in encoded)
    return Taught(
        str(parsed), parts, teacher, rows, copies, near, replaces, fit.fitted_questions, warnings
    )


def describe_rows(count: int, teacher: StoredModel | None) -> str:
    return f"{count} rows" + (f", model-labelled by {teacher.name}" if teacher else "")


def _labelled_by(outcomes: Sequence[Outcome]) -> list[Example]:
    """Return the rows with a model's answers as their only labels."""
    examples = {o.example.id: evolve(o.example, labels={}) for o in outcomes}
    for outcome in outcomes:
        if outcome.abstain != "unanswerable":
            examples[outcome.example.id].labels[outcome.question.id] = outcome.answer
    return list(examples.values())


def _questions_of(examples: Sequence[Example]) -> list[Question]:
    first: dict[str, Question] = {}
    for example in examples:
        for question in example.questions:
            known = first.setdefault(question.id, question)
            if known is not question and (
                known != question or list(known.options) != list(question.options)
            ):
                raise InvalidInput(
                    f"{example.where} asks {question.id} differently from earlier rows; "
                    "a taught question is the same in all"
                )
    return list(first.values())


def _require_enough(examples: Sequence[Example], questions: Sequence[Question]) -> None:
    for question in questions:
        wordings = [example.wording for example in examples if question.id in example.labels]
        if len(wordings) < FEWEST_ROWS:
            raise InvalidInput(
                f"{question.id} has {len(wordings)} labelled rows and needs at least {FEWEST_ROWS}"
            )
        if len(set(wordings)) < 2:
            raise InvalidInput(
                f"every row for {question.id} has the same text; check which column --column names"
            )
