"""Runs a taught model's heads on a batch. A state's result does not depend on the batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.jobs import Logits
from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.fields import KernelFields, StateAnswers, StateFeatures
from ollaya.layouts.taught.landmarks import Floats, centred, products, similarities, unpack
from ollaya.layouts.taught.spelling import grams_of_each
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

    def __init__(self, data: bytes, questions: Sequence[Question], fields: KernelFields) -> None:
        self._questions = questions
        self._fields = fields
        self._layer = unpack(data, [len(q.options) for q in questions], bool(fields.quick))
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
        cosines = products(np.array([state.vector for state in states], np.float32), main.vectors)
        kernel = similarities(cosines, self._spelling(states), self._fields.sharpness)
        found: list[dict[str, Logits]] = [{} for _ in states]
        for question, head in zip(self._questions, main.heads, strict=True):
            if not (rows := [i for i, state in enumerate(states) if question.id in state.asked]):
                continue
            base = np.array([states[row].asked[question.id] for row in rows])
            logits = head.logits(
                kernel[rows], base if base.size else None, question.type == "score"
            )
            for row, own in zip(rows, logits, strict=True):
                found[row][question.id] = self._checked_for_negation(question, states[row], own)
        in_scope = cosines.max(axis=1).astype(float) >= self._fields.least_cosine
        return list(map(StateAnswers, found, in_scope.tolist(), self._was_taught(cosines).tolist()))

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
            question.id: head.logits(kernel, None, question.type == "score")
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
                answers = StateAnswers({key: Logits(own[key].tolist()) for key in own}, True, False)
            attempts.append(FastAttempt(answers, spelling[row]))
        return attempts

    def _spelling(self, states: Sequence[StateFeatures]) -> Floats:
        """Return [states, landmarks]: their likeness in spelling."""
        texts = [state.text for state in states if state.spelling is None]
        new = iter(self._layer.spellings.likeness(grams_of_each(texts)) if texts else ())
        return np.array([next(new) if s.spelling is None else s.spelling for s in states])

    def _was_taught(self, cosines: Floats) -> NDArray[np.bool_]:
        return np.asarray((cosines[:, : self._labelled] >= _SAME_TEXT).any(axis=1))

    def _checked_for_negation(
        self, question: Question, state: StateFeatures, logits: Floats
    ) -> Logits:
        cues = self._winners_cues(question.id, logits)
        if negation.contradicts(negation.polarity_against(state.text, cues), cues):
            return Logits((negation.DOUBTED_SCALE * logits).tolist(), is_contradicted=True)
        return Logits(logits.tolist())

    def _may_doubt(self, question: str, state: StateFeatures, logits: Floats) -> bool:
        cues = self._winners_cues(question, logits)
        return negation.may_doubt(negation.polarity_against(state.text, cues), cues)

    def _winners_cues(self, question: str, logits: Floats) -> negation.Cues:
        by_option = self._fields.cues.get(question)
        return by_option[logits.argmax()] if by_option else {}
