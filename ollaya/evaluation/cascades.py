"""What each stage of a cascade answers, and the threshold that would send the least on."""

from collections.abc import Sequence
from itertools import groupby

from attrs import evolve

from ollaya.core.questions import Questions
from ollaya.evaluation import metrics
from ollaya.evaluation.figures import CascadeFigures, CascadeThreshold, Stage
from ollaya.evaluation.outcomes import EvalOptions, Outcome, ask_stored
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput

# Confidences have four decimals.
_STEP = 1e-4


def measure(
    store: ModelStore,
    model: StoredModel,
    outcomes: Sequence[Outcome],
    options: EvalOptions,
    progress: Progress,
) -> CascadeFigures:
    """Return a cascade's figures, given its labelled outcomes."""
    names = dict.fromkeys(str(each.name) for each in resolve.all_answering_models(store, model))
    groups = {name: [each for each in outcomes if each.model == name] for name in names}
    stages = [
        Stage(
            model=name,
            answers=len(group),
            share=len(group) / len(outcomes),
            accuracy=metrics.accuracy(group) if group else None,
        )
        for name, group in groups.items()
    ]
    firsts = {str(each.name) for each in resolve.answering_models(store, model)}
    kept = [each for each in outcomes if each.model in firsts]
    sent_on = [each for each in outcomes if each.model not in firsts]
    examples = [evolve(each.example, questions=Questions((each.question,))) for each in kept]
    try:
        if_sent_on = ask_stored(store, store.stages(model)[1], examples, progress, options)
    except InvalidInput:
        # The fallback cannot take some of the rows, so it has no accuracy to keep.
        return CascadeFigures(stages, None)
    pairs: list[tuple[Outcome | None, Outcome]] = [*zip(kept, if_sent_on, strict=True)]
    for each in sent_on:
        is_firsts = each.replaced and each.replaced.model in firsts
        pairs.append((each.replaced if is_firsts else None, each))
    return CascadeFigures(stages, cheapest_threshold(pairs))


def cheapest_threshold(pairs: Sequence[tuple[Outcome | None, Outcome]]) -> CascadeThreshold | None:
    """Return the lowest `min_confidence` at which the cascade is as often right as its fallback.

    Each pair has the first model's answer, if it gave one, and the fallback's.
    """
    # No threshold keeps an answer that is declined for another cause.
    free = [(a, b) for a, b in pairs if a and a.abstain in (None, "low_confidence")]
    wanted = sum(fallback.is_right for _, fallback in pairs)
    lead = sum(first.is_right - fallback.is_right for first, fallback in free)
    sent_on = len(pairs) - len(free)
    threshold = 0.0
    free.sort(key=lambda pair: pair[0].confidence)
    for confidence, group in groupby(free, lambda pair: pair[0].confidence):
        if lead >= 0:
            break
        for first, fallback in group:
            lead += fallback.is_right - first.is_right
            sent_on += 1
        threshold = round(confidence + _STEP, 4)
    if threshold > 1:
        return None
    return CascadeThreshold(
        min_confidence=threshold,
        sent_on=sent_on / len(pairs),
        accuracy=(wanted + lead) / len(pairs),
        fallback_accuracy=wanted / len(pairs),
    )
