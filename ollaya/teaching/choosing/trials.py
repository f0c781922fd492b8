"""Fits sets of readers on the same texts. What two sets share is computed once."""

from collections.abc import Sequence

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.stack import StackInputs
from ollaya.store.progress import Progress
from ollaya.teaching.choosing.comparison import is_worthwhile
from ollaya.teaching.features import Extractor
from ollaya.teaching.fitting.candidate import Candidate, NumbersFit, ReaderSet, right_of
from ollaya.teaching.fitting.kernel import Kernel, Landmarks, kernel_of
from ollaya.teaching.fitting.near_copies import NearCopies, find_near_copies
from ollaya.teaching.fitting.question import FEWEST_ROWS, QuestionFit, fit_questions
from ollaya.teaching.fitting.stack import StackProblem, fit_stack
from ollaya.teaching.fitting.trees import fit_forest, keys_in
from ollaya.teaching.readers import BaseReader, EncoderReader, token_mean_readers
from ollaya.teaching.texts import Text, targets_of
from ollaya.util import machine


class Trials:
    """Fits candidates on some texts, which the first encoder has read."""

    def __init__(
        self,
        extractor: Extractor,
        texts: Sequence[Text],
        questions: Sequence[Question],
        seed: int,
        progress: Progress,
        *,
        reads_numbers: bool | None,
    ) -> None:
        """With None for `reads_numbers`, the rows say whether numbers matter."""
        self.texts = texts
        self._extractor = extractor
        self._questions = questions
        self._seed = seed
        self._progress = progress
        self._by_encoder: dict[str, Candidate] = {}
        self.numbers = None if reads_numbers is False else self._fit_numbers(bool(reads_numbers))

    def fit(self, readers: ReaderSet) -> Candidate:
        alone = self._on_encoder(readers.encoder)
        numbers = self.numbers if readers.has_numbers else None
        if not (readers.base or numbers):
            return alone
        fits = [self._stacked(fit, alone.kernel, readers, numbers) for fit in alone.fits]
        return alone._replace(readers=readers, fits=fits, numbers=numbers)

    def untaught(self, candidate: Candidate) -> Candidate:
        """Return the candidate with its base's own answers in place of the fitted ones."""
        base = candidate.readers.base
        assert base
        fits = []
        for fit in candidate.fits:
            logits = self._base_inputs(base, fit.question, fit.measured).base_logits
            assert logits is not None
            fits.append(fit._replace(probabilities=logits))
        return candidate._replace(fits=fits)

    def _on_encoder(self, encoder: EncoderReader) -> Candidate:
        name = str(encoder.origin.name)
        if name not in self._by_encoder:
            features = self._extractor.features([encoder, *token_mean_readers(encoder)], self.texts)
            # Fitting is the peak of memory, so the encoder is not held through it.
            self._extractor.close()
            # Rows that differ in numbers that matter are no copies of each other.
            near_copies = NearCopies(np.arange(len(self.texts)), {})
            if not self.numbers:
                near_copies = find_near_copies(features, self._questions)
            landmarks = Landmarks.choose(features, self._questions, near_copies.groups, self._seed)
            kernel = kernel_of(landmarks, features.embeddings.copy(), self._progress)
            fits = fit_questions(self._questions, kernel, self._seed, self._progress)
            self._by_encoder[name] = Candidate(ReaderSet(encoder), kernel, near_copies, fits)
            machine.return_freed_memory()
        return self._by_encoder[name]

    def _stacked(
        self, fit: QuestionFit, kernel: Kernel, readers: ReaderSet, numbers: NumbersFit | None
    ) -> QuestionFit:
        question = fit.question
        landmarks = kernel.landmarks
        rows = self._labelled(question)
        given = StackInputs()
        if readers.base:
            given = self._base_inputs(readers.base, question, rows)
            given = given._replace(kernel=kernel.matrix[rows])
        if fit.measured and not readers.is_numbers_only:
            given = given._replace(encoder_logits=np.log(fit.probabilities + 1e-12))
        _, columns, landmark_rows = np.intersect1d(landmarks.indexes, rows, return_indices=True)
        problem = StackProblem(
            given=given,
            targets=targets_of([self.texts[index] for index in rows], question),
            columns=columns,
            landmark_rows=landmark_rows,
            groups=landmarks.groups[rows],
            folds=fit.head_fit.folds,
            ordered=question.type == "score",
            trees=numbers.trees[question.id] if numbers else None,
        )
        stack, probabilities = fit_stack(problem)
        return fit._replace(stack=stack, probabilities=probabilities)

    def _base_inputs(self, base: BaseReader, question: Question, rows: list[int]) -> StackInputs:
        # The labelled texts come first, and the base reads no others.
        labelled = [text for text in self.texts if text.is_labelled]
        return base.inputs(self._extractor.matrix(base, labelled).vectors[rows], question)

    def _labelled(self, question: Question) -> list[int]:
        return [index for index, text in enumerate(self.texts) if text.labels(question)]

    def _fit_numbers(self, must_be_read: bool) -> NumbersFit | None:
        """Return the trees, if they do better with the numbers than with the words alone."""
        numbers, words = keys_in([text.numbers for text in self.texts if text.is_labelled])
        rows = {question.id: self._labelled(question) for question in self._questions}
        if not numbers or min(map(len, rows.values())) < FEWEST_ROWS:
            return None
        trees = {}
        matter = must_be_read
        for question in self._questions:
            own = [self.texts[index] for index in rows[question.id]]
            states = [text.numbers for text in own]
            targets = targets_of(own, question)
            trees[question.id] = fit_forest(states, [*numbers, *words], targets, self._seed)
            if not matter:
                without = fit_forest(states, words, targets, self._seed)
                right = [right_of(each.held_out, targets) for each in (trees[question.id], without)]
                matter = is_worthwhile(right[0] - right[1], favoured=False)
        return NumbersFit([*numbers, *words], trees) if matter else None
