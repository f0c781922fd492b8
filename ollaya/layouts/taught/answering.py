"""Runs a taught model's heads on a batch. A state's result does not depend on the batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.jobs import Logits
from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.declining import nearest_texts
from ollaya.layouts.taught.fields import KernelFields, Scope, StateAnswers, StateFeatures, Unchecked
from ollaya.layouts.taught.heads_layer import HeadsLayer
from ollaya.layouts.taught.landmarks import Floats, centred, products, similarities
from ollaya.layouts.taught.spelling import grams_of_each
from ollaya.layouts.taught.stack import StackInputs, number_matrix, widened
from ollaya.util.blocks import blocks

# Landmarks are stored in 16 bits, and int8 differs a little from one CPU to another.
_SAME_TEXT = 0.997
# So many states' vectors stay in the CPU's cache while the landmarks pass by.
_STATES_AT_ONCE = 32


class FastAttempt(NamedTuple):
    """What the fast path says of one state."""

    # None if the state does not pass the gate.
    answers: StateAnswers | None
    spelling: Floats


class Heads:
    """A model's heads layer, ready to answer."""

    def __init__(
        self, layer: HeadsLayer, questions: Sequence[Question], fields: KernelFields
    ) -> None:
        self._questions = questions
        self._fields = fields
        self._layer = layer
        self._labelled = len(self._layer.main.vectors) - fields.unlabelled_landmarks

    def answer(self, states: Sequence[StateFeatures]) -> list[StateAnswers]:
        """Return each state's answers, from its embedding."""
        parts = blocks(len(states), _STATES_AT_ONCE)
        return [answers for part in parts for answers in self._answer(states[part])]

    def try_fast_path(self, states: Sequence[StateFeatures]) -> list[FastAttempt]:
        """Return each state's answers from its token mean, where those pass the gate."""
        parts = blocks(len(states), _STATES_AT_ONCE)
        return [attempt for part in parts for attempt in self._try_fast_path(states[part])]

    def _answer(self, states: Sequence[StateFeatures]) -> list[StateAnswers]:
        main = self._layer.main
        kernel = None
        cosines: Floats = np.zeros((len(states), 1))
        if not self._fields.is_numbers_only:
            vectors = np.array([state.vector for state in states], np.float32)
            cosines = products(vectors, main.vectors)
            kernel = similarities(cosines, self._spelling(states), self._fields.sharpness)
        nearest = cosines.max(axis=1).tolist()
        found: list[dict[str, Logits]] = [{} for _ in states]
        unchecked: list[dict[str, Unchecked]] = [{} for _ in states]
        for index, question in enumerate(self._questions):
            if not (rows := [i for i, state in enumerate(states) if question.id in state.asked]):
                continue
            own_kernel = None if kernel is None else kernel[rows]
            logits, scores = self._logits(index, [states[row] for row in rows], own_kernel)
            scope = self._fields.scopes.get(question.id, Scope())
            for row, own, score in zip(rows, logits, scores.tolist(), strict=True):
                state = states[row]
                is_declined = not scope.holds(nearest[row], score, state.numbers)
                is_declined |= self._is_contradicted(question.id, state, own)
                found[row][question.id] = Logits(own.tolist(), is_declined=is_declined)
                if question.id in self._fields.near_misses:
                    texts = self._nearest_rows(question.id, int(own.argmax()), cosines[row])
                    unchecked[row][question.id] = Unchecked(texts, score)
        was_taught = self._was_taught(cosines).tolist()
        return list(map(StateAnswers, found, nearest, was_taught, unchecked))

    def _logits(
        self, index: int, states: Sequence[StateFeatures], kernel: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return one question's [states, options], and its main head's best score for each."""
        question = self._questions[index]
        ordered = question.type == "score"
        given = StackInputs()
        best_scores: Floats = np.zeros(len(states))
        if kernel is not None:
            head = self._layer.main.heads[index]
            scores = head.scores(kernel)
            best_scores = scores.max(axis=1)
            logits = head.logits(scores, ordered)
            if not self._layer.stacks:
                return logits, best_scores
            given = StackInputs(kernel, logits)
        if judged := [own for state in states if (own := state.asked[question.id])]:
            given = given._replace(
                base_logits=widened(np.array([e.values for e in judged]), len(question.options)),
                middle_means=_padded([each.middle_mean for each in judged]),
            )
        if keys := self._fields.number_keys:
            given = given._replace(numbers=number_matrix([each.numbers for each in states], keys))
        return self._layer.stacks[index].logits(given, ordered), best_scores

    def _nearest_rows(self, question: str, option: int, cosines: Floats) -> list[str]:
        own = [row for row in self._layer.kept_rows[question] if row.option == option]
        return nearest_texts(own, cosines.tolist())

    def _try_fast_path(self, states: Sequence[StateFeatures]) -> list[FastAttempt]:
        fast = self._layer.fast
        gate = self._fields.quick
        assert fast
        assert gate
        means = np.array([state.vector for state in states], np.float32)
        cosines = products(centred(means, self._layer.centre), fast.vectors)
        spelling = self._spelling(states)
        kernel = similarities(cosines, spelling, gate.sharpness)
        # All the questions must be clear, so that an answer does not depend on which were asked.
        logits = {
            question.id: head.logits(head.scores(kernel), question.type == "score")
            for question, head in zip(self._questions, fast.heads, strict=True)
        }
        # A taught text goes on, so that a correction gets the answer that `teach` reported.
        passes = (cosines.max(axis=1) >= gate.least_cosine) & ~self._was_taught(cosines)
        for each in logits.values():
            odds = np.exp(each - each.max(axis=1, keepdims=True))
            passes &= 1 / odds.sum(axis=1) >= gate.least_probability
        attempts = []
        for row, state in enumerate(states):
            own = {key: each[row] for key, each in logits.items()}
            answers = None
            if passes[row] and not any(self._may_doubt(key, state, own[key]) for key in own):
                answers = StateAnswers({key: Logits(own[key].tolist()) for key in own})
            attempts.append(FastAttempt(answers, spelling[row]))
        return attempts

    def _spelling(self, states: Sequence[StateFeatures]) -> Floats:
        """Return [states, landmarks]: their likeness in spelling."""
        texts = [state.text for state in states if state.spelling is None]
        new = iter(self._layer.spellings.likeness(grams_of_each(texts)) if texts else ())
        return np.array([next(new) if s.spelling is None else s.spelling for s in states])

    def _was_taught(self, cosines: Floats) -> NDArray[np.bool_]:
        return np.asarray((cosines[:, : self._labelled] >= _SAME_TEXT).any(axis=1))

    def _is_contradicted(self, question: str, state: StateFeatures, logits: Floats) -> bool:
        cues = self._winners_cues(question, logits)
        return negation.contradicts(negation.polarity_against(state.text, cues), cues)

    def _may_doubt(self, question: str, state: StateFeatures, logits: Floats) -> bool:
        cues = self._winners_cues(question, logits)
        return negation.may_doubt(negation.polarity_against(state.text, cues), cues)

    def _winners_cues(self, question: str, logits: Floats) -> negation.Cues:
        by_option = self._fields.cues.get(question)
        return by_option[logits.argmax()] if by_option else {}


def _padded(vectors: Sequence[Sequence[float]]) -> Floats:
    """Return the vectors as a matrix, with zeros for those that are empty."""
    zeros = [0.0] * max(map(len, vectors))
    return np.array([vector or zeros for vector in vectors], np.float32)
