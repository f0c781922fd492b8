"""The starter's part in labelling: it is the prior of the guesses and estimates, as in `teach`."""

from collections.abc import Sequence

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats, matrix_product
from ollaya.layouts.taught.stack import StackInputs, widened
from ollaya.teaching.features import Extractor
from ollaya.teaching.fitting.link import Indexes
from ollaya.teaching.fitting.stack import StackProblem, fit_stack
from ollaya.teaching.readers import BaseReader
from ollaya.teaching.texts import Text


class Starter:
    """Reads only the rows that are labelled or shown, as it is too slow for a whole pool."""

    def __init__(self, extractor: Extractor, reader: BaseReader) -> None:
        self._extractor = extractor
        self._reader = reader
        self._questions: dict[str, Question] = {each.id: each for each in reader.questions}

    def read(self, question: str, options: int, texts: Sequence[Text]) -> StackInputs:
        vectors = self._extractor.matrix(self._reader, texts).vectors
        given = self._reader.inputs(vectors, self._questions[question])
        assert given.base_logits is not None
        return given._replace(base_logits=widened(given.base_logits, options))

    def held_out(
        self, question: str, given: StackInputs, targets: Floats, folds: Indexes
    ) -> Floats:
        """Return the labelled rows' probabilities, each from a fit without it."""
        return fit_stack(self._problem(question, given, targets, folds))[1]

    def logits(
        self, question: str, given: StackInputs, targets: Floats, new: StackInputs
    ) -> Floats:
        """Return the logits of some new rows, by the starter with what the labels correct."""
        problem = self._problem(question, given, targets, np.empty(0, np.intp))
        return fit_stack(problem)[0].logits(new, problem.ordered, matrix_product)

    def _problem(
        self, question: str, given: StackInputs, targets: Floats, folds: Indexes
    ) -> StackProblem:
        rows = np.arange(len(targets))
        ordered = self._questions[question].type == "score"
        return StackProblem(given, targets, rows, rows, rows, folds, ordered)
