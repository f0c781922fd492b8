"""The warnings of `teach`: what about the rows or the figures should give a user pause."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ollaya.core.questions import Question, as_text
from ollaya.datasets.examples import Example
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import option_names
from ollaya.models import resolve
from ollaya.models.languages import MULTILINGUAL, route_by_script
from ollaya.models.model_store import ModelStore
from ollaya.teaching.encoders import FOREIGN_SHARE, MULTILINGUAL_ENCODER
from ollaya.teaching.fitting.heads import FittedQuestion
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.storing import Parts
from ollaya.teaching.texts import template
from ollaya.util.errors import OllayaError

FEW_ROWS = 5
_LANGUAGE_SAMPLE = 200
_LEAKING_SHARE, _LOW_RECALL, _MOST_NAMED = 0.95, 0.5, 8


def of_language(parts: Parts, examples: Sequence[Example]) -> Iterator[str]:
    sample = examples[:: 1 + len(examples) // _LANGUAGE_SAMPLE]
    share = sum(route_by_script(e.state).key == MULTILINGUAL for e in sample) / len(sample)
    remedies = (f"--encoder {MULTILINGUAL_ENCODER}", "--base duo:multilingual")
    for model, remedy in zip(parts.models, remedies, strict=False):
        if share >= FOREIGN_SHARE and model.config.languages == ["en"]:
            yield (
                f"about {share:.0%} of the rows are not in English, "
                f"which is all that {model.name} reads; teach with {remedy}"
            )


def of_columns(examples: Sequence[Example], questions: Sequence[Question]) -> Iterator[str]:
    """Yield a warning for each column of several whose values alone give the labels away."""
    rows = [(e.state, e.labels) for e in examples if isinstance(e.state, dict) and len(e.state) > 1]
    for column in dict.fromkeys(key for state, _ in rows for key in state):
        values = [as_text(state.get(column)) for state, _ in rows]
        readings = values, list(map(template, values))
        for question in questions:
            labels = [own.get(question.id) for _, own in rows]
            if any(_decides(reading, labels) for reading in readings):
                yield (
                    f"{question.id}: the column {column[:40]} alone decides it, so the figures say "
                    "nothing of the rest; if new rows will lack it, choose the text with --column"
                )


def _decides(values: Sequence[str], labels: Sequence[int | None]) -> bool:
    """Whether nearly every row of every class has the label of the other rows with its value."""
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
    # A text column whose rows come in copies decides too, and has nearly as many values as rows.
    is_coded = len(by_value) <= len(rows) / 3
    return is_coded and len(recalls) > 1 and statistics.fmean(recalls) >= _LEAKING_SHARE


def of_replacing(
    store: ModelStore, name: str, questions: Sequence[Question], *, is_adding: bool
) -> Iterator[str]:
    """Yield what becomes of the fallback and the threshold of the model that has the name now."""
    with suppress(OllayaError):
        model = store.model(store.settings.name(name))
        if is_adding:
            yield from filter(None, [resolve.fallback_warning(store, model, questions)])
        elif model.fallback or model.parameters.min_confidence is not None:
            yield f"the new {model.name} has no FALLBACK or min_confidence; --add keeps them"


def of_teacher(teacher: str | None) -> Iterator[str]:
    if teacher:
        yield (
            f"agreement with {teacher} is not accuracy, and can be far above it; "
            "measure with `ollaya eval` on rows that a person has labelled"
        )


def of_measuring(learnt: FittedQuestion, has_unlabelled: bool) -> Iterator[str]:
    key = learnt.question.id
    if not learnt.ordinary_outcomes:
        yield (
            f"{key} is unmeasured, as it has fewer than {FEWEST_ROWS} labelled rows that were not "
            "chosen for being hard; `ollaya label` adds some"
        )
    if has_unlabelled and not learnt.learnt_from_unlabelled:
        yield f"{key} did better from its labels alone, so it did not learn from the other rows"


def of_question(
    learnt: FittedQuestion, too_alike: Sequence[int], parts: Parts, precision: float | None
) -> Iterator[str]:
    question, classes = learnt.question, metrics.by_class(learnt.outcomes)
    names = option_names(question)
    rows = {name: classes[name]["rows"] if name in classes else 0 for name in names}
    # Unlabelled rows make up for few labels, and chosen rows are missed more often than others.
    is_plain = not learnt.learnt_from_unlabelled and len(learnt.ordinary_outcomes) == len(
        learnt.outcomes
    )
    scarce = [f"{name} ({count})" for name, count in rows.items() if count < FEW_ROWS]
    if scarce and not learnt.learnt_from_unlabelled:
        yield f"{question.id}: fewer than {FEW_ROWS} rows for {_listed(scarce)}; add more"
    missed = [
        f"{name} ({classes[name]['recall']:.0%})"
        for name, count in rows.items()
        if count >= FEW_ROWS and classes[name]["recall"] < _LOW_RECALL
    ]
    if not any(
        map(metrics.beats_guessing, filter(None, [learnt.outcomes, learnt.ordinary_outcomes]))
    ):
        yield f"{question.id}: no better than guessing, as far as these rows can show"
    elif missed and is_plain:
        yield f"{question.id}: it finds under half of the rows of {_listed(missed)}; add more"
    if too_alike:
        yield (
            f"{question.id}: the rows of {_listed([names[index] for index in too_alike])} are "
            "near-copies of one or two, so the figures hold only for more such copies; add variety"
        )
    if learnt.threshold == 1:
        yield f"{question.id}: no threshold reaches precision {precision:g}, so it will abstain"
    is_wordless = all(str(words).isdecimal() for words in question.options.values())
    if parts.base and question.type == "score" and is_wordless:
        yield (
            f"{question.id}: the base learns little from levels that are bare numbers; "
            "describe them in --questions"
        )


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
