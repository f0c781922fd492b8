"""A taught model's answers for many states at once. Each is the same as it would be alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.jobs import Logits
from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.fitted import FittedFields
from ollaya.layouts.taught.landmarks import Floats, Way, centred, products, similarities, unpack
from ollaya.layouts.taught.spelling import grams_of_each

# Landmarks are stored in 16 bits, and int8 differs a little from one CPU to another.
_SAME_TEXT = 0.997
# So many states' vectors stay in the CPU's cache while the landmarks pass by.
_STATES_AT_ONCE = 32

Vectors = Sequence[Sequence[float]]


class Verdict(NamedTuple):
    """What the heads say of one state."""

    # By the id of the taught question, in the order of its options.
    logits: dict[str, Logits]
    in_scope: bool
    was_taught: bool


class Heads:
    """A model's heads layer, ready to answer."""

    def __init__(self, data: bytes, questions: Sequence[Question], fitted: FittedFields) -> None:
        self._questions, self._fitted = questions, fitted
        self._arrays = unpack(data, [len(q.options) for q in questions], bool(fitted.quick))
        self._labelled = len(self._arrays.full.vectors) - fitted.unlabelled_landmarks

    def spelling(self, texts: Sequence[str]) -> list[Floats]:
        """Return each text's likeness in spelling to the landmarks, which both ways need."""
        spellings = self._arrays.spellings
        return [
            line
            for block in _blocks(texts)
            for line in spellings.likeness(grams_of_each(texts[block]))
        ]

    def verdicts(
        self,
        texts: Sequence[str],
        spelling: Sequence[Floats],
        embeddings: Vectors,
        base: Mapping[str, Vectors] | None = None,
    ) -> Iterator[Verdict]:
        """Yield each state's verdict, on the questions that `base` has logits for, or on all."""
        way, fitted = self._arrays.full, self._fitted
        for block in _blocks(texts):
            cosines = products(np.array(embeddings[block], np.float32), way.vectors)
            alike = similarities(cosines, np.array(spelling[block]), fitted.sharpness)
            logits = self._logits(
                way, alike, {q: np.array(own[block]) for q, own in (base or {}).items()}
            )
            in_scope = (cosines.max(axis=1).astype(float) >= fitted.least_cosine).tolist()
            was_taught = self._was_taught(cosines).tolist()
            for line, text in enumerate(texts[block]):
                own = {key: self._doubted(key, text, each[line]) for key, each in logits.items()}
                yield Verdict(own, in_scope[line], was_taught[line])

    def quick_verdicts(
        self, texts: Sequence[str], spelling: Sequence[Floats], token_means: Vectors
    ) -> Iterator[Verdict | None]:
        """Yield each state's verdict, or None where it needs the network.

        All of the model's questions must be clear, so that an answer does not depend on which
        others were asked.
        """
        way, quick = self._arrays.quick, self._fitted.quick
        assert way
        assert quick
        for block in _blocks(texts):
            vectors = centred(np.array(token_means[block], np.float32), self._arrays.centre)
            cosines = products(vectors, way.vectors)
            alike = similarities(cosines, np.array(spelling[block]), quick.sharpness)
            logits = self._logits(way, alike, {})
            # A taught text goes on, so that a correction gets the answer that `teach` reported.
            is_clear = (cosines.max(axis=1) >= quick.least_cosine) & ~self._was_taught(cosines)
            for each in logits.values():
                odds = np.exp(each - each.max(axis=1, keepdims=True))
                is_clear &= 1 / odds.sum(axis=1) >= quick.least_probability
            for line, text in enumerate(texts[block]):
                own = {key: each[line] for key, each in logits.items()}
                if is_clear[line] and not any(self._may_doubt(q, text, own[q]) for q in own):
                    yield Verdict({q: Logits(own[q].tolist()) for q in own}, True, False)
                else:
                    yield None

    def _logits(self, way: Way, alike: Floats, base: Mapping[str, Floats]) -> dict[str, Floats]:
        return {
            q.id: head.logits(alike, base.get(q.id), q.type == "score")
            for q, head in zip(self._questions, way.heads, strict=True)
            if not base or q.id in base
        }

    def _was_taught(self, cosines: Floats) -> NDArray[np.bool_]:
        return np.asarray((cosines[:, : self._labelled] >= _SAME_TEXT).any(axis=1))

    def _doubted(self, question: str, text: str, logits: Floats) -> Logits:
        cues = self._winners_cues(question, logits)
        if negation.contradicts(negation.polarity_against(text, cues), cues):
            return Logits((negation.DOUBTED_SCALE * logits).tolist(), is_contradicted=True)
        return Logits(logits.tolist())

    def _may_doubt(self, question: str, text: str, logits: Floats) -> bool:
        cues = self._winners_cues(question, logits)
        return negation.may_doubt(negation.polarity_against(text, cues), cues)

    def _winners_cues(self, question: str, logits: Floats) -> negation.Cues:
        by_option = self._fitted.cues.get(question)
        return by_option[logits.argmax()] if by_option else {}


def _blocks(states: Sequence[str]) -> Iterator[slice]:
    return (slice(s, s + _STATES_AT_ONCE) for s in range(0, len(states), _STATES_AT_ONCE))
