"""Tries sets of readers from the cheapest up, the costly ones on samples first, and chooses."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ollaya.backends.memory import WORKING_BYTES
from ollaya.core.names import STARTER
from ollaya.core.questions import Question
from ollaya.models.model_store import ModelStore
from ollaya.runner import preparing
from ollaya.store.progress import Progress
from ollaya.teaching.choosing.comparison import beats, cheapest_unbeaten, chosen_of, could_be_beaten
from ollaya.teaching.choosing.offer import Offer
from ollaya.teaching.choosing.trials import Trials
from ollaya.teaching.features import Extractor
from ollaya.teaching.fitting.candidate import Candidate, ReaderSet
from ollaya.teaching.readers import BaseReader
from ollaya.teaching.settings import LARGER_ENCODER
from ollaya.teaching.texts import Text

_FIRST_SAMPLE = 120
_SAMPLE_GROWTH = 4
_FEWEST_OF_A_LABEL = 10
# Fewer rows could hardly show that the larger encoder is better, and it is a large download.
_FEWEST_FOR_THE_LARGER_ENCODER = 150


@frozen(kw_only=True)
class TrialFigures:
    """How one set of readers did."""

    readers: list[str]
    # True for a base's own answers.
    is_untaught: bool
    # How many rows it was measured on. Those of a sample are fewer, and easier.
    rows: int
    # Held out, as the mean over the questions. None if there are too few rows.
    accuracy: float | None
    # For a row in bulk. None if every row had been read before.
    milliseconds: float | None
    # What a server sets aside for it.
    megabytes: int
    is_chosen: bool = False


class Choice(NamedTuple):
    """The chosen readers, and what they were chosen among."""

    chosen: Candidate
    trials: list[TrialFigures]


class Search:
    """One model's search for its readers."""

    def __init__(
        self,
        store: ModelStore,
        extractor: Extractor,
        texts: Sequence[Text],
        questions: Sequence[Question],
        seed: int,
        progress: Progress,
        *,
        reads_numbers: bool | None,
    ) -> None:
        self._store = store
        self._extractor = extractor
        self._all = Trials(extractor, texts, questions, seed, progress, reads_numbers=reads_numbers)
        self._samples = [
            Trials(
                extractor, own, questions, seed, Progress(), reads_numbers=bool(self._all.numbers)
            )
            for own in _samples(texts, questions, seed)
        ]
        self._candidates: list[Candidate] = []
        self._figures: dict[tuple[int, bool, str], TrialFigures] = {}

    def try_all_rows(self, readers: ReaderSet) -> None:
        """Make a candidate of these readers. Numbers cost nothing, so it has any that matter."""
        if self._all.numbers and not self._candidates:
            self._fit(self._all, readers)
            if not readers.base:
                alone = evolve(readers, has_numbers=True, is_numbers_only=True)
                self._candidates.append(self._fit(self._all, alone))
        readers = evolve(readers, has_numbers=bool(self._all.numbers))
        self._candidates.append(self._fit(self._all, readers))

    def try_larger_encoder(self, offer: Offer) -> None:
        def with_it(readers: ReaderSet) -> ReaderSet | None:
            encoder = offer.larger_encoder
            return evolve(readers, encoder=encoder) if encoder else None

        if sum(text.is_random_sample for text in self._all.texts) < _FEWEST_FOR_THE_LARGER_ENCODER:
            offer.passed_over[LARGER_ENCODER] = "so few rows could not show that it is better"
        else:
            self._try_costly(offer, LARGER_ENCODER, self.best.readers, with_it)

    def try_starter(self, offer: Offer) -> None:
        def with_it(readers: ReaderSet) -> ReaderSet | None:
            return evolve(readers, base=offer.starter) if offer.starter else None

        # Until it is pulled, the encoder's model stands in for it.
        encoder = self.best.readers.encoder
        outline = ReaderSet(encoder, BaseReader(encoder.origin, encoder.model, ()))
        self._try_costly(offer, STARTER, outline, with_it)

    @property
    def best(self) -> Candidate:
        return cheapest_unbeaten(self._candidates)

    def choice(self) -> Choice:
        chosen = chosen_of(self._candidates)
        own = len(chosen.texts), False, str(chosen.readers.names)
        trials = [evolve(each, is_chosen=key == own) for key, each in self._figures.items()]
        return Choice(chosen, sorted(trials, key=lambda each: (-each.rows, not each.is_untaught)))

    def _try_costly(
        self,
        offer: Offer,
        name: str,
        outline: ReaderSet,
        with_it: Callable[[ReaderSet], ReaderSet | None],
    ) -> None:
        """Try a reader on ever more rows, for as long as it may be worth its cost."""
        best = self.best
        plain = evolve(best.readers, is_numbers_only=False)
        with offer.passing_over(name):
            # A question with few labels would have none in a sample.
            is_measured = all(fit.measured for fit in best.fits)
            for trials in [*(self._samples if is_measured else ()), self._all]:
                is_sample = trials is not self._all
                rival = trials.fit(best.readers) if is_sample else best
                if not could_be_beaten(rival, outline):
                    offer.passed_over[name] = "the rows leave it too little to gain"
                    return
                if not (readers := with_it(plain)):
                    return
                if not is_sample:
                    self.try_all_rows(readers)
                elif not beats(trials.fit(readers), rival, is_sample=True):
                    self._fit(trials, best.readers)
                    self._fit(trials, readers)
                    return

    def _fit(self, trials: Trials, readers: ReaderSet) -> Candidate:
        """Return the candidate, and keep its figures."""
        candidate = trials.fit(readers)
        if readers.base:
            self._keep_figures(trials.untaught(candidate), is_untaught=True)
        self._keep_figures(candidate, is_untaught=False)
        return candidate

    def _keep_figures(self, candidate: Candidate, *, is_untaught: bool) -> None:
        readers = candidate.readers
        running = readers.networks[1:] if is_untaught else readers.networks
        names = readers.names[1:2] if is_untaught else readers.names
        right = [candidate.right(fit) for fit in candidate.fits]
        measured = [each[~np.isnan(each)] for each in right if not np.isnan(each).all()]
        seconds = [self._extractor.seconds_a_text(reader) for reader in running]
        sizes = [
            preparing.memory_needed(self._store, r.model) for r in running or [readers.encoder]
        ]
        self._figures[len(candidate.texts), is_untaught, str(names)] = TrialFigures(
            readers=names,
            is_untaught=is_untaught,
            rows=max(map(len, measured), default=0),
            accuracy=round(statistics.fmean(map(np.mean, measured)), 4) if measured else None,
            milliseconds=None if None in seconds else round(1000 * sum(filter(None, seconds)), 1),
            megabytes=round(max(0, sum(sizes) - (len(sizes) - 1) * WORKING_BYTES) / 1e6),
        )


def _samples(
    texts: Sequence[Text], questions: Sequence[Question], seed: int
) -> Iterator[list[Text]]:
    """Yield ever larger samples of the labelled texts, each with the options' names.

    Of many labels a sample has only some, so that each of those has rows enough to learn from.
    """
    widest = max(questions, key=lambda question: len(question.options))
    labelled = [text for text in texts if text.is_labelled]
    by_label: dict[tuple[int, ...], list[Text]] = {}
    for index in np.random.default_rng(seed).permutation(len(labelled)):
        text = labelled[index]
        by_label.setdefault(tuple(text.labels(widest)[:1]), []).append(text)
    size = _FIRST_SAMPLE
    while 1.5 * size < len(labelled):
        share = size / len(labelled)
        drawn: list[Text] = []
        for own in by_label.values():
            if len(drawn) < size:
                drawn += own[: max(_FEWEST_OF_A_LABEL, round(share * len(own)))]
        yield [*drawn, *(text for text in texts if text.name_of)]
        size *= _SAMPLE_GROWTH
