"""Makes a model from a sentence encoder and one fitted head per question."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from attrs import evolve, frozen

from ollaya.deciding.local import LocalModel
from ollaya.decision.jobs import Job
from ollaya.decision.questions import Question, Questions, to_json
from ollaya.errors import InvalidInput, OllayaError
from ollaya.jsontext import JsonObject
from ollaya.layouts.taught import pack_floats
from ollaya.sources.create import Changes, create_from_recipe
from ollaya.store import resolve
from ollaya.store.manifest import DOCUMENTS, Kind
from ollaya.store.model import Model
from ollaya.store.progress import Progress
from ollaya.store.recipe import Recipe
from ollaya.store.store import Store
from ollaya.tuning import metrics
from ollaya.tuning.examples import Example
from ollaya.tuning.heads import FOLDS, Fitted, fit_head
from ollaya.tuning.outcomes import Outcome, Tick, ask_stored
from ollaya.tuning.temperatures import Matrix

FEW_ROWS = 5
_ROWS_AT_ONCE = 32


@frozen
class Lesson:
    question: Question
    head: Fitted
    # Cross-validated.
    outcomes: list[Outcome]

    @property
    def commonest_share(self) -> float:
        return max(Counter(o.label for o in self.outcomes).values()) / len(self.outcomes)

    @property
    def warnings(self) -> list[str]:
        counts, found = Counter(outcome.label for outcome in self.outcomes), []
        if scarce := [
            f"{key} ({counts[i]})"
            for i, key in enumerate(self.question.options)
            if counts[i] < FEW_ROWS
        ]:
            found.append(
                f"{self.question.id}: fewer than {FEW_ROWS} rows for {', '.join(scarce)}; add more"
            )
        lowest, _ = metrics.wilson_interval(metrics.accuracy(self.outcomes), len(self.outcomes))
        if lowest <= self.commonest_share:
            found.append(
                f"{self.question.id}: no better than guessing the commonest class "
                f"({self.commonest_share:.0%}), as far as these rows can show"
            )
        return found


@frozen
class Taught:
    model: str
    encoder: str
    teacher: str | None
    rows: int
    replaced_another: bool
    lessons: list[Lesson]

    @property
    def measure(self) -> str:
        """A teacher's labels may be wrong, so matching them is not accuracy."""
        return "agreement" if self.teacher else "accuracy"

    @property
    def warnings(self) -> list[str]:
        return [warning for lesson in self.lessons for warning in lesson.warnings]

    def to_json(self) -> JsonObject:
        return {
            "model": self.model,
            "encoder": self.encoder,
            "rows": self.rows,
            "labels": f"model-labelled by {self.teacher}" if self.teacher else "given",
            "questions": {lesson.question.id: self._figures(lesson) for lesson in self.lessons},
            "warnings": self.warnings,
        }

    def _figures(self, lesson: Lesson) -> JsonObject:
        quality = metrics.quality(lesson.outcomes)
        return {key.replace("accuracy", self.measure): value for key, value in quality.items()} | {
            "commonest_share": lesson.commonest_share,
            "penalty": lesson.head.penalty,
            "temperature": lesson.head.temperature,
        }


def teach(
    store: Store,
    name: str,
    examples: Sequence[Example],
    *,
    encoder: Model,
    teacher: str | None,
    seed: int,
    tick: Tick,
) -> Taught:
    """With a `teacher`, its answers are the labels."""
    require_encoder(encoder)
    if teacher:
        examples = labelled_by(ask_stored(store, resolve.find(store, teacher), examples, tick))
    with closing(LocalModel(store, str(encoder.name))) as loaded:
        lessons = learn(loaded, examples, seed, tick)
    origin = describe_rows(len(examples), teacher)
    changes = Changes(
        model=name, description=f"Taught on {origin}, with the encoder {encoder.name}"
    )
    parsed = store.settings.name(name)
    replaces = store.manifest_path(parsed).exists()
    save(store, changes, encoder, lessons, Progress())
    return Taught(str(parsed), str(encoder.name), teacher, len(examples), replaces, lessons)


def describe_rows(count: int, teacher: str | None) -> str:
    return f"{count} rows" + (f", model-labelled by {teacher}" if teacher else "")


def labelled_by(outcomes: Sequence[Outcome]) -> list[Example]:
    """The rows with a model's answers as their only labels."""
    examples = {o.example.line: evolve(o.example, labels={}) for o in outcomes}
    for outcome in outcomes:
        examples[outcome.example.line].labels[outcome.question.id] = outcome.answer
    return list(examples.values())


def questions_of(examples: Sequence[Example]) -> list[Question]:
    first: dict[str, Question] = {}
    for example in examples:
        for question in example.questions:
            known = first.setdefault(question.id, question)
            if known != question or list(known.options) != list(question.options):
                raise InvalidInput(
                    f"line {example.line} asks {question.id} differently from earlier rows; "
                    "a taught question is the same in all"
                )
    return list(first.values())


def require_encoder(model: Model) -> None:
    if not (model.known_layout and model.known_layout.embeds):
        raise InvalidInput(
            f"{model.name} is not a sentence encoder; use minilm or import a BERT encoder"
        )


def learn(encoder: LocalModel, examples: Sequence[Example], seed: int, tick: Tick) -> list[Lesson]:
    questions = questions_of(examples)
    for question in questions:
        if (count := sum(question.id in example.labels for example in examples)) < FOLDS:
            raise InvalidInput(
                f"{question.id} has {count} labelled rows and needs at least {FOLDS}"
            )
    vectors: list[Matrix] = []
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        batch = examples[start : start + _ROWS_AT_ONCE]
        jobs = [Job(str(encoder.model.name), example.state, ()) for example in batch]
        for example, result in zip(batch, encoder.evaluate_many(jobs), strict=True):
            if isinstance(result, OllayaError):
                raise InvalidInput(f"line {example.line}: {result}")
            vectors.append(np.array(result.embedding))
        tick("encoding", len(vectors), len(examples))
    return [_lesson(question, examples, np.array(vectors), seed) for question in questions]


def save(
    store: Store, changes: Changes, encoder: Model, lessons: Sequence[Lesson], progress: Progress
) -> None:
    questions = to_json(Questions(tuple(lesson.question for lesson in lessons)))
    heads = {
        lesson.question.id: {
            "weights": list(map(pack_floats, lesson.head.weights)),
            "bias": lesson.head.bias.tolist(),
        }
        for lesson in lessons
    }
    with store.writing(store.settings.name(changes.model)):
        # Looked up again under the lock, which is what keeps its blobs from being collected.
        if store.model(encoder.name).digest != encoder.digest:
            raise InvalidInput(f"{encoder.name} changed while it was in use; run the command again")
        decision = encoder.decision | {
            "family": "taught",
            "layout": "taught-heads-v1",
            "questions": questions,
            "heads": heads,
        }
        config = encoder.documents[Kind.CONFIG] | {
            "family": "taught",
            "layout": "taught-heads-v1",
            "parent_model": "",
        }
        made: dict[Kind, JsonObject | bytes] = {Kind.DECISION: decision, Kind.QUESTIONS: questions}
        made |= {
            kind: encoder.documents[kind]
            for kind in (Kind.ARCH, Kind.PARAMS)
            if kind in encoder.documents
        }
        kept = [layer for layer in encoder.manifest.layers if layer.kind not in DOCUMENTS]
        create_from_recipe(store, Recipe(config, kept, made), changes, progress)


def _lesson(question: Question, examples: Sequence[Example], vectors: Matrix, seed: int) -> Lesson:
    places = [place for place, example in enumerate(examples) if question.id in example.labels]
    labels = np.array([examples[place].labels[question.id] for place in places])
    head = fit_head(
        vectors[places], labels, len(question.options), ordered=question.type == "score", seed=seed
    )
    outcomes = [
        Outcome(examples[place], question, shares.tolist())
        for place, shares in zip(places, head.held_out, strict=True)
    ]
    return Lesson(question, head, outcomes)
