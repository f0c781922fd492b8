"""Makes a model from a sentence encoder and one fitted head per question."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from attrs import evolve

from ollaya.core.cleaning import clean
from ollaya.core.modes import TextMode
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Question, Questions
from ollaya.datasets import pool
from ollaya.datasets.examples import Example
from ollaya.evaluation.outcomes import OnProgress, Outcome, ask_stored
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel
from ollaya.sources.create import Changes
from ollaya.store.manifest import Kind
from ollaya.teaching import adding, cautions, texts
from ollaya.teaching import feature_cache as embeddings
from ollaya.teaching import options as lessons
from ollaya.teaching import rows_layer as kept_rows
from ollaya.teaching.adding import Earlier
from ollaya.teaching.encoders import PHOTO_ENCODER, TEXT_ENCODER
from ollaya.teaching.fitting import heads as fitting
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.options import Lesson, Material
from ollaya.teaching.storing import Parts
from ollaya.teaching.summary import Taught
from ollaya.teaching.texts import Text
from ollaya.util.errors import InvalidInput
from ollaya.util.phrases import count_of
from ollaya.util.validation import validate

# With more labelled texts, unlabelled ones add little, and few would become landmarks.
_MOST_LABELS_TO_SPREAD = 1300
_GUESSED_ROWS = 200

# Returns the stored model of a name, after pulling it if need be.
Find = Callable[[str], StoredModel]


def teach(
    store: ModelStore,
    lesson: Lesson,
    find: Find,
    on_progress: OnProgress,
    on_notes: Callable[[list[str]], None],
) -> Taught:
    """Fit and store the lesson's model. `on_notes` is told how its rows were read."""
    validate({"model": lesson.name}, Changes)
    earlier = Earlier.of(store, lesson.name) if lesson.add else None
    lesson = lesson.after(earlier, store) if earlier else lesson
    material = lessons.read(store, lesson, earlier)
    on_notes(material.notes)
    return _Teaching(store, lesson, material, earlier, find, on_progress).run()


def default_encoder(example: Example) -> str:
    return PHOTO_ENCODER if example.photo else TEXT_ENCODER


def cleaned(examples: Sequence[Example], text: TextMode | None) -> list[Example]:
    """Return the rows as they are read, so that those which differ only in markup are copies."""
    mode = text or TextMode.PLAIN
    return [evolve(example, state=clean(example.state, mode).state) for example in examples]


def require_suited(parts: Parts, example: Example) -> None:
    for part in parts.models:
        if example.photo and not part.max_images:
            raise InvalidInput(f"the rows are photos, and {part.name} reads only text")
    if parts.encoder.max_images and not example.photo:
        raise InvalidInput(f"{parts.encoder.name} is for photos, and the rows name none")


class _Teaching:
    """One run of `teach`, from rows that have been read to a stored model."""

    def __init__(
        self,
        store: ModelStore,
        lesson: Lesson,
        material: Material,
        earlier: Earlier | None,
        find: Find,
        on_progress: OnProgress,
    ) -> None:
        self._store, self._earlier, self._find, self._on_progress = (
            store,
            earlier,
            find,
            on_progress,
        )
        self._questions, self._warnings = material.questions, material.warnings
        if not (rows := [*material.labelled, *material.unlabelled]):
            raise InvalidInput("there are no labelled rows")
        if lesson.text is None and any(map(looks_for_hidden_text, self._questions)):
            lesson = evolve(lesson, text=TextMode.RAW)
        self._lesson = evolve(lesson, encoder=lesson.encoder or default_encoder(rows[0]))
        self._labelled = cleaned(material.labelled, lesson.text)
        self._unlabelled = cleaned(material.unlabelled, lesson.text)
        self._has_photos = bool(rows[0].photo)
        if not (lesson.columns or self._has_photos):
            self._lesson = evolve(self._lesson, columns=material.columns)
        self._parts = self._find_parts()
        require_suited(self._parts, rows[0])
        self._skipped: list[str] = []

    def run(self) -> Taught:
        lesson, earlier = self._lesson, self._earlier
        count = len({row.key for row in [*self._labelled, *self._unlabelled]})
        fitting.require_memory(count + len(earlier.texts if earlier else ()), self._questions)
        if lesson.teacher:
            self._label_by_teacher(self._find(lesson.teacher))
        encoded, changed_labels = self._encoded()
        fit = fitting.fit(
            encoded,
            self._questions,
            lesson.precision,
            1 if lesson.seed is None else lesson.seed,
            self._on_progress,
        )
        taught = self._described(encoded, fit)
        if not earlier:
            return evolve(taught, previous=self._save(taught, encoded, fit))
        new = [row for text in encoded for row in text.copies if row.id.source != kept_rows.EARLIER]
        new = [row for row in new if row.labels]
        before = adding.answers_to(self._store, earlier.model, new, self._on_progress)
        previous = self._save(taught, encoded, fit)
        after = adding.answers_to(self._store, self._find(lesson.name), new, self._on_progress)
        compared = {
            each.question.id: adding.comparison(earlier, encoded, each, before, after)
            for each in fit.fitted_questions
        }
        added = {"changed_labels": changed_labels, "questions": compared}
        return evolve(taught, previous=previous, added=added)

    def _find_parts(self) -> Parts:
        lesson, earlier = self._lesson, self._earlier
        if earlier and not lesson.base:
            # The model has its encoder in it, which may not be in this store by name.
            return Parts(earlier.model.without_fallback())
        assert lesson.encoder
        parts = Parts(self._find(lesson.encoder), self._find(lesson.base) if lesson.base else None)
        if parts.base:
            parts.base.layout.check_questions(str(parts.base.name), self._questions)
        if earlier and not parts.are_those_of(earlier.model):
            raise InvalidInput(
                f"the encoder or the base of {lesson.name} has changed; teach all rows again"
            )
        return parts

    def _label_by_teacher(self, teacher: StoredModel) -> None:
        self._labelled = _labelled_by(
            ask_stored(self._store, teacher, self._labelled, self._on_progress)
        )
        self._labelled = [row for row in self._labelled if row.labels]
        answered = {key for example in self._labelled for key in example.labels}
        left_out = ", ".join(q.id for q in self._questions if q.id not in answered)
        if not answered:
            raise InvalidInput(f"{teacher.name} cannot answer {left_out}; `ollaya run` says why")
        if left_out:
            self._warnings.append(f"{teacher.name} cannot answer {left_out}, so that is not taught")
        if not self._earlier:
            self._questions = [q for q in self._questions if q.id in answered]
        self._lesson = evolve(self._lesson, teacher=str(teacher.name))

    def _encoded(self) -> tuple[list[Text], list[dict[str, str]]]:
        """Return the labelled texts, the options' words and the unlabelled, and changed labels."""
        rows, changed_labels = texts.of_rows(self._labelled), list[dict[str, str]]()
        if self._earlier:
            rows, changed_labels = adding.merged(self._earlier.texts, rows, self._questions)
        keys = {text.key for text in rows}
        rows += (text for text in texts.of_rows(self._unlabelled) if text.key not in keys)
        labelled = [text for text in rows if not text.is_unlabelled]
        unlabelled = [text for text in rows if text.is_unlabelled][: pool.MOST_TEXTS]
        if unlabelled and len(labelled) > _MOST_LABELS_TO_SPREAD:
            self._warnings.append(
                "with so many labels, rows without one add nothing, and were not used"
            )
            unlabelled = []
        # A base has read the options' words already.
        names = texts.of_options(() if self._parts.base or self._has_photos else self._questions)
        encoder, base = self._parts.as_they_will_run()
        source = self._lesson.unlabelled if isinstance(self._lesson.unlabelled, Path) else None
        encoded, self._skipped = embeddings.embed(
            self._store, encoder, [*labelled, *names, *unlabelled], source, self._on_progress
        )
        if base:
            with closing(LocalModel(self._store, base)) as loaded:
                unasked = [text for text in encoded if not text.base_logits]
                self._skipped += texts.ask_base(
                    loaded, unasked, self._questions, self._on_progress
                )[1]
            encoded = [text for text in encoded if text.base_logits]
        elif self._parts.has_token_table:
            with closing(LocalModel(self._store, encoder)) as loaded:
                texts.look_up(loaded, [text for text in encoded if text.state])
        self._require_something_to_learn_from(encoded)
        return encoded, changed_labels

    def _require_something_to_learn_from(self, encoded: Sequence[Text]) -> None:
        """Raise for a question with too few labels, unless its own words can stand in for them."""
        rows = [(text.key, row) for text in encoded for row in text.copies]
        unlabelled = [text for text in encoded if text.is_unlabelled]
        for question in self._questions:
            if sum(bool(text.labels(question)) for text in encoded) >= FEWEST_ROWS:
                for text in encoded:
                    text.guesses.pop(question.id, None)
                continue
            if not unlabelled or self._has_photos or self._lesson.precision:
                lessons.require_enough(rows, [question])
                continue
            named = sum(question.id in text.names for text in encoded)
            if named < len(question.options) and not any(question.id in t.guesses for t in encoded):
                self._guess(question, unlabelled[:_GUESSED_ROWS])

    def _guess(self, question: Question, sample: Sequence[Text]) -> None:
        """Have the starter answer a sample, as an encoder cannot read this question by itself."""
        is_english = self._parts.encoder.config.languages == ["en"]
        starter = self._find("duo:en" if is_english else "duo:multilingual")
        asked = [evolve(text.copies[0], questions=Questions((question,))) for text in sample]
        outcomes = ask_stored(self._store, starter, asked, self._on_progress)
        for text, outcome in zip(sample, outcomes, strict=True):
            if outcome.abstain != "unanswerable":
                text.guesses[question.id] = outcome.answer
        if not any(question.id in text.guesses for text in sample):
            raise InvalidInput(f"{starter.name} cannot answer {question.id}, so it needs labels")
        self._warnings.append(
            f"{question.id} starts from {len(sample)} rows model-labelled by {starter.name}"
        )

    def _described(self, encoded: Sequence[Text], fit: fitting.Fit) -> Taught:
        lesson, rows = (
            self._lesson,
            sum(bool(row.labels) for text in encoded for row in text.copies),
        )
        teacher = lesson.teacher or (self._earlier.settings["teacher"] if self._earlier else None)
        return Taught(
            model=str(self._store.settings.name(lesson.name)),
            encoder=lesson.encoder and str(self._store.settings.name(lesson.encoder)),
            base=lesson.base and str(self._store.settings.name(lesson.base)),
            teacher=teacher,
            rows=rows,
            unlabelled_rows=sum(text.is_unlabelled for text in encoded),
            copies=rows - sum(not (text.is_unlabelled or text.names) for text in encoded),
            near_copies=sum(n for n in Counter(fit.alike.groups.tolist()).values() if n > 1),
            fitted_questions=fit.fitted_questions,
            quick_share=fit.quick_share,
            warnings=[
                *self._warnings,
                *self._cautions(encoded, fit),
                *cautions.of_teacher(teacher),
            ],
        )

    def _cautions(self, encoded: Sequence[Text], fit: fitting.Fit) -> Iterator[str]:
        parts, rows = self._parts, [*self._labelled, *self._unlabelled]
        yield from cautions.of_language(parts, rows)
        if not self._has_photos:
            yield from cautions.of_columns(self._labelled, self._questions)
        if self._skipped:
            yield f"skipped {count_of(len(self._skipped), 'row')}, such as {self._skipped[0]}"
        if self._has_photos and not parts.base and any(row.state for row in rows):
            yield "it learnt from the photos alone, and reads no other column"
        if self._earlier and Kind.CALIBRATION in self._earlier.model.documents:
            yield "its CALIBRATION was for the earlier heads, and is left out"
        yield from cautions.of_replacing(
            self._store, self._lesson.name, self._questions, is_adding=bool(self._earlier)
        )
        has_pool = any(text.is_unlabelled for text in encoded)
        for learnt in fit.fitted_questions:
            too_alike = fit.alike.too_alike.get(learnt.question.id, ())
            yield from cautions.of_measuring(learnt, has_pool)
            if learnt.outcomes:
                yield from cautions.of_question(learnt, too_alike, parts, self._lesson.precision)

    def _save(self, taught: Taught, encoded: Sequence[Text], fit: fitting.Fit) -> str | None:
        used = " and the base ".join(filter(None, [taught.encoder, taught.base]))
        description = f"Taught on {taught.origin}, with the encoder {used}"
        if taught.unmeasured:
            description += f"; unmeasured on {', '.join(taught.unmeasured)}"
        parameters, fallback = {"text": self._lesson.text} if self._lesson.text else {}, None
        if self._earlier:
            parameters = self._earlier.model.documents.get(Kind.PARAMS, {}) | parameters
            fallback = self._earlier.model.fallback
        changes = Changes(
            model=self._lesson.name,
            description=description,
            parameters=parameters,
            fallback=fallback.full if fallback else None,
        )
        settings = self._lesson.settings | {"teacher": taught.teacher}
        rows = kept_rows.pack(encoded, settings, adding.right_keys(encoded, fit.fitted_questions))
        arrays = {Kind.HEADS: fit.heads, Kind.ROWS: rows}
        paths = self._lesson.files
        if self._earlier:
            paths += map(self._store.blob_path, self._earlier.model.layers_from_rows)
        sources = [path.stat() for path in paths]
        previous = self._parts.save(
            self._store, changes, self._questions, fit.fields, arrays, sources
        )
        return str(previous) if previous else None


def _labelled_by(outcomes: Sequence[Outcome]) -> list[Example]:
    """Return the rows with a model's answers as their only labels."""
    examples = {o.example.id: evolve(o.example, labels={}, is_chosen=False) for o in outcomes}
    for outcome in outcomes:
        if outcome.abstain != "unanswerable":
            examples[outcome.example.id].labels[outcome.question.id] = outcome.answer
    return list(examples.values())
