"""From the texts to a fitted model: the readers are chosen, and the heads fitted on them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from attrs import evolve

from ollaya.core.names import STARTER
from ollaya.core.questions import Question
from ollaya.layouts.base import PairJudge
from ollaya.layouts.taught.kernel import TaughtKernel
from ollaya.models.model_store import ModelStore
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import Progress
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.choosing.offer import Offer
from ollaya.teaching.choosing.search import Search, TrialFigures
from ollaya.teaching.features import Extractor, Matrix, Reader
from ollaya.teaching.fitting.candidate import Candidate, ReaderSet
from ollaya.teaching.fitting.heads import ModelFit, fit_model
from ollaya.teaching.fitting.near_misses import NearMissFit, fit_near_misses, may_have_near_misses
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.readers import BaseReader, base_reader, encoder_reader, held_base_reader
from ollaya.teaching.settings import MULTILINGUAL_STARTER, TeachSettings, default_encoder
from ollaya.teaching.texts import Text
from ollaya.teaching.training_rows import TrainingRows, require_enough
from ollaya.util.advice import Message
from ollaya.util.errors import InvalidInput, OllayaError


class Learnt(NamedTuple):
    """A fitted model, with what it reads and what else was tried."""

    # The encoder first, and any base, even one that only checks for near misses.
    readers: Sequence[Reader]
    # The settings with the names of the encoder and of any base that answers.
    settings: TeachSettings
    fit: ModelFit
    # Such a base's readings of the labelled texts.
    base_matrix: Matrix | None
    trials: Sequence[TrialFigures]
    # The reasons, by the model's name.
    passed_over: Mapping[str, str]
    warnings: Sequence[Message]


def given_readers(
    store: ModelStore,
    settings: TeachSettings,
    rows: TrainingRows,
    earlier: EarlierModel | None,
    progress: Progress,
) -> ReaderSet:
    """Return the readers that are named, or that an earlier model holds, or else the default."""
    if earlier:
        held = earlier.model.without_fallback()
        encoder = encoder_reader(held, rows.has_photos)
        layout = held.layout
        has_numbers = isinstance(layout, TaughtKernel) and bool(layout.number_keys)
        return ReaderSet(encoder, held_base_reader(store, held, encoder, progress), has_numbers)
    name = settings.encoder or default_encoder(rows.has_photos)
    encoder = encoder_reader(find_or_pull(store, name, progress), rows.has_photos)
    if not settings.base:
        return ReaderSet(encoder)
    base = find_or_pull(store, settings.base, progress)
    return ReaderSet(encoder, base_reader(base, encoder, rows.questions))


def learn(
    store: ModelStore,
    extractor: Extractor,
    given: ReaderSet,
    texts: Sequence[Text],
    rows: TrainingRows,
    settings: TeachSettings,
    progress: Progress,
    *,
    is_adding: bool,
) -> Learnt:
    questions = rows.questions
    seed = 1 if settings.seed is None else settings.seed
    readable = extractor.features([given.encoder], texts)
    texts = readable.texts
    is_free = not (settings.encoder or settings.base or rows.has_photos)
    _require_labels(texts, questions, settings, may_lack=is_free or bool(settings.base))
    # The earlier rows have no words for another reader to read.
    reads_numbers = given.has_numbers if is_adding or rows.has_photos else None
    search = Search(store, extractor, texts, questions, seed, progress, reads_numbers=reads_numbers)
    prior = given.base if given.base and given.base.questions else None
    search.try_all_rows(ReaderSet(given.encoder, prior))
    offer = Offer(store, given.encoder, questions, rows.all, progress)
    if is_free:
        search.try_larger_encoder(offer)
    # Whoever names a teacher wants a model that is faster than it.
    if is_free and not settings.teacher:
        search.try_starter(offer)
    if any(fit.knows_nothing for fit in search.best.fits):
        search.try_all_rows(_with_starter(store, search.best, progress, is_adding=is_adding))
    chosen, trials = search.choice()
    _require_a_start(chosen)

    base = chosen.readers.base
    judge = base or given.base
    near_misses: dict[str, NearMissFit] = {}
    if any(may_have_near_misses(fit, texts) for fit in chosen.fits):
        judge = judge or (offer.starter if is_free and not settings.teacher else None)
        if judge and isinstance(judge.model.layout, PairJudge):
            with offer.passing_over(str(judge.origin.name)):
                near_misses = _near_misses(extractor, chosen, judge, progress)
    labelled = [text for text in texts if text.is_labelled]
    base_matrix = extractor.matrix(base, labelled) if base else None
    extractor.close()
    held = base or (evolve(judge, questions=()) if judge and near_misses else None)
    if not is_adding:
        settings = evolve(
            settings,
            encoder=str(chosen.readers.encoder.origin.name),
            base=str(base.origin.name) if base else None,
        )
    used = {str(held.origin.name)} if held else set()
    return Learnt(
        readers=[chosen.readers.encoder, *filter(None, [held])],
        settings=settings,
        fit=fit_model(chosen, near_misses, settings.precision, seed, progress),
        base_matrix=base_matrix,
        trials=[] if is_adding else trials,
        passed_over={name: why for name, why in offer.passed_over.items() if name not in used},
        warnings=readable.warnings,
    )


def _require_labels(
    texts: Sequence[Text], questions: Sequence[Question], settings: TeachSettings, *, may_lack: bool
) -> None:
    """Raise for too few labels, unless a base or the unlabelled texts may make up for them."""
    has_unlabelled = any(text.is_unlabelled for text in texts)
    if not texts or texts[0].is_photo or settings.precision or not (may_lack or has_unlabelled):
        require_enough([(text.key, row) for text in texts for row in text.rows], questions)


def _with_starter(
    store: ModelStore, best: Candidate, progress: Progress, *, is_adding: bool
) -> ReaderSet:
    """Return the readers with the starter, for a question that has nothing else to start from."""
    questions = [fit.question for fit in best.fits]
    if is_adding or not any(text.is_unlabelled for text in best.texts):
        require_enough([(t.key, row) for t in best.texts for row in t.rows], questions)
    encoder = best.readers.encoder
    name = STARTER if encoder.model.config.languages == ["en"] else MULTILINGUAL_STARTER
    return ReaderSet(encoder, base_reader(find_or_pull(store, name, progress), encoder, questions))


def _require_a_start(chosen: Candidate) -> None:
    """Raise for a question that has few labels, and that the base cannot answer either."""
    if base := chosen.readers.base:
        unmeasured = [fit.question for fit in chosen.fits if not fit.measured]
        for key in base.origin.unanswerable(unmeasured):
            raise InvalidInput(
                f"{base.origin.name} cannot answer {key}, so it needs {FEWEST_ROWS} labelled rows"
            )


def _near_misses(
    extractor: Extractor, chosen: Candidate, judge: BaseReader, progress: Progress
) -> dict[str, NearMissFit]:
    judging = partial(_margins, extractor, judge)
    return {
        fit.question.id: found
        for fit in chosen.fits
        if may_have_near_misses(fit, chosen.texts)
        and (found := fit_near_misses(fit, chosen.kernel, judging, progress))
    }


def _margins(
    extractor: Extractor, judge: BaseReader, pairs: Sequence[tuple[str, str]]
) -> list[float]:
    margins = []
    for each in extractor.loaded(judge.model).judge_pairs(pairs):
        if isinstance(each, OllayaError):
            raise each
        margins.append(each)
    return margins
