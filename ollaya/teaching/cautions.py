"""The warnings that `teach` gives about the rows and the measured accuracy."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ollaya.core.levels import option_names
from ollaya.core.questions import Question, as_text
from ollaya.datasets.examples import Example
from ollaya.evaluation import metrics
from ollaya.layouts.taught.declining import catch_all_of
from ollaya.layouts.wording import is_catch_all
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.store.manifest import Kind
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.choosing.offer import foreign_share
from ollaya.teaching.features import BASE, EMBEDDING, Reader
from ollaya.teaching.fitting.heads import ModelFit, QuestionResult
from ollaya.teaching.fitting.near_misses import are_commands
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.settings import (
    FOREIGN_SHARE,
    MULTILINGUAL_ENCODER,
    MULTILINGUAL_STARTER,
    TeachSettings,
)
from ollaya.teaching.texts import template
from ollaya.teaching.training_rows import TrainingRows
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import OllayaError

FEW_ROWS = 5
_LEAKING_RECALL = 0.95
_LOW_RECALL = 0.5
_MOST_NAMED = 8
# By the name of a reader that reads only English: what to take in its place.
_IN_OTHER_LANGUAGES = {
    EMBEDDING: (Remedy.USE_MULTILINGUAL_ENCODER, MULTILINGUAL_ENCODER),
    BASE: (Remedy.USE_MULTILINGUAL_BASE, MULTILINGUAL_STARTER),
}


def language_warnings(readers: Sequence[Reader], examples: Sequence[Example]) -> Iterator[Advice]:
    share = foreign_share(examples)
    for reader in readers:
        is_english = reader.model.config.languages == ["en"]
        if share >= FOREIGN_SHARE and is_english and reader.name in _IN_OTHER_LANGUAGES:
            cause = (
                f"about {share:.0%} of the rows are not in English, "
                f"which is all that {reader.model.name} reads"
            )
            yield Advice(cause, *_IN_OTHER_LANGUAGES[reader.name])


def column_warnings(rows: TrainingRows, *, has_base: bool) -> Iterator[Message]:
    """Yield a warning for each column that is not read, or that alone gives the labels away."""
    if rows.has_photos:
        if not has_base and any(row.state for row in rows.all):
            yield "it learnt from the photos alone, and reads no other column"
        return
    objects = [(e.state, e.labels) for e in rows.labelled if isinstance(e.state, dict)]
    several = [(state, labels) for state, labels in objects if len(state) > 1]
    for column in dict.fromkeys(key for state, _ in several for key in state):
        values = [as_text(state.get(column)) for state, _ in several]
        templates = list(map(template, values))
        for question in rows.questions:
            labels = [own.get(question.id) for _, own in several]
            if _leaks(values, labels) or _leaks(templates, labels):
                cause = (
                    f"{question.id}: the column {column[:40]} alone decides it, so the figures say "
                    "nothing of the rest"
                )
                yield Advice(cause, Remedy.LEAVE_COLUMN_OUT)


def _leaks(values: Sequence[str], labels: Sequence[int | None]) -> bool:
    """Whether this column alone predicts the label (target leakage)."""
    rows = [
        (value, label) for value, label in zip(values, labels, strict=True) if label is not None
    ]
    by_value: dict[str, Counter[int]] = {}
    for value, label in rows:
        by_value.setdefault(value, Counter())[label] += 1
    right = Counter[int]()
    for counts in by_value.values():
        label, count = counts.most_common(1)[0]
        if count > 1:
            right[label] += count
    sizes = Counter(label for _, label in rows)
    recalls = [right[label] / size for label, size in sizes.items() if size > 1]
    # A text column with repeated rows predicts it too, but has nearly as many values as rows.
    is_categorical = len(by_value) <= len(rows) / 3
    return is_categorical and len(recalls) > 1 and statistics.fmean(recalls) >= _LEAKING_RECALL


def replacement_warnings(
    store: ModelStore, name: str, questions: Sequence[Question], earlier: EarlierModel | None
) -> Iterator[str]:
    """Yield what becomes of the settings of the model that has the name now."""
    if earlier and Kind.CALIBRATION in earlier.model.documents:
        yield "its CALIBRATION was for the earlier heads, and is left out"
    with suppress(OllayaError):
        model = store.model(store.settings.name(name))
        if earlier:
            yield from filter(None, [resolve.fallback_warning(store, model, questions)])
        elif model.fallback or model.parameters.min_confidence is not None:
            yield f"the new {model.name} has no FALLBACK or min_confidence; --add keeps them"


def fit_warnings(fit: ModelFit, settings: TeachSettings, has_unlabelled: bool) -> Iterator[Message]:
    """Yield what limits each question's figures."""
    for result in fit.results:
        key = result.question.id
        if not result.ordinary_outcomes:
            cause = (
                f"{key} is unmeasured, as it has fewer than {FEWEST_ROWS} labelled rows that were "
                "picked at random"
            )
            yield Advice(cause, Remedy.LABEL_MORE)
        if has_unlabelled and result.outcomes and not result.is_semi_supervised:
            yield f"{key} did better from its labels alone, so it did not learn from the other rows"
        if result.outcomes:
            yield from _of_classes(result)
            yield from _of_catch_all(result, is_checked=key in fit.fields.near_misses)
            yield from _of_settings(result, fit.near_copies.too_alike.get(key, ()), settings)
    if settings.teacher:
        yield (
            f"agreement with {settings.teacher} is not accuracy, and can be far above it; "
            "measure with `ollaya eval` on rows that a person has labelled"
        )


def catch_all_tips(fit: ModelFit) -> Iterator[str]:
    """Yield a tip for each choice among short texts that has no option for all else."""
    for result in fit.results:
        question = result.question
        is_short = are_commands([text for text in fit.features.texts if text.labels(question)])
        is_open = question.type == "choice" and catch_all_of(question) is None
        if is_short and is_open and not fit.fields.number_keys:
            yield (
                f"if {question.id} picks commands, give it an option named other, or label a row "
                'so. "Unlock my phone" then gets that, and does not unlock the door'
            )


def _of_classes(result: QuestionResult) -> Iterator[str]:
    key = result.question.id
    classes = metrics.by_class(result.outcomes)
    names = option_names(result.question)
    sizes = {name: classes[name].rows if name in classes else 0 for name in names}
    # A catch-all needs no rows.
    scarce = [
        f"{name} ({count})"
        for name, count in sizes.items()
        if count < FEW_ROWS and (count or not is_catch_all(name))
    ]
    # Unlabelled rows make up for few labels.
    if scarce and not result.is_semi_supervised:
        yield f"{key}: fewer than {FEW_ROWS} rows for {_listed(scarce)}; add more"
    recalls = {name: classes[name].recall or 0 for name in names if sizes[name] >= FEW_ROWS}
    missed = [f"{name} ({recall:.0%})" for name, recall in recalls.items() if recall < _LOW_RECALL]
    # Rows that were chosen for being hard are missed more often than others.
    has_chosen_rows = len(result.ordinary_outcomes) < len(result.outcomes)
    measured = filter(None, [result.outcomes, result.ordinary_outcomes])
    if not any(map(metrics.beats_guessing, measured)):
        yield f"{key}: no better than guessing, as far as these rows can show"
    elif missed and not (result.is_semi_supervised or has_chosen_rows):
        yield f"{key}: it finds under half of the rows of {_listed(missed)}; add more"


def _of_catch_all(result: QuestionResult, *, is_checked: bool) -> Iterator[Message]:
    """Yield what the check for near misses costs."""
    question = result.question
    catch_all = catch_all_of(question)
    if is_checked and catch_all is not None:
        own = [outcome for outcome in result.outcomes if outcome.label != catch_all]
        share = statistics.fmean(outcome.answer == catch_all for outcome in own)
        yield (
            f"{question.id}: a state that does not imply its option's rows is answered "
            f"{option_names(question)[catch_all]}, as {share:.0%} of these rows would be if they "
            "were new. For that the model holds their text"
        )


def _of_settings(
    result: QuestionResult, too_alike: Sequence[int], settings: TeachSettings
) -> Iterator[str]:
    question = result.question
    if too_alike:
        names = [option_names(question)[index] for index in too_alike]
        yield (
            f"{question.id}: the rows of {_listed(names)} are near-copies of one or two, so the "
            "figures hold only for more such copies; add variety"
        )
    if result.threshold == 1:
        yield (
            f"{question.id}: no threshold reaches precision {settings.precision:g}, "
            "so it will abstain"
        )
    is_wordless = all(str(words).isdecimal() for words in question.options.values())
    if settings.base and question.type == "score" and is_wordless:
        yield (
            f"{question.id}: the base learns little from levels that are bare numbers; "
            "describe them in --questions"
        )


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
