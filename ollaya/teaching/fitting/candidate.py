"""A candidate: one set of readers, with every question fitted on it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ollaya.layouts.taught.landmarks import Floats
from ollaya.teaching.features import Reader
from ollaya.teaching.fitting.kernel import Kernel
from ollaya.teaching.fitting.near_copies import NearCopies
from ollaya.teaching.fitting.question import FEWEST_ROWS, QuestionFit
from ollaya.teaching.fitting.trees import ForestFit
from ollaya.teaching.readers import BaseReader, EncoderReader
from ollaya.teaching.texts import Text, targets_of


@frozen
class ReaderSet:
    """What a model reads of a state."""

    encoder: EncoderReader
    base: BaseReader | None = None
    has_numbers: bool = False
    # The model still holds its encoder then, but does not run it.
    is_numbers_only: bool = False

    @property
    def networks(self) -> list[Reader]:
        """The readers that run for each state."""
        return [] if self.is_numbers_only else [self.encoder, *filter(None, [self.base])]

    @property
    def cost(self) -> tuple[int, bool]:
        return sum(reader.cost for reader in self.networks), self.has_numbers

    @property
    def names(self) -> list[str]:
        return [*(str(each.origin.name) for each in self.networks), *["numbers"] * self.has_numbers]


class NumbersFit(NamedTuple):
    """The trees of all the questions."""

    keys: list[str]
    # By question id.
    trees: Mapping[str, ForestFit]


class Candidate(NamedTuple):
    """One set of readers, with every question fitted on it."""

    readers: ReaderSet
    kernel: Kernel
    near_copies: NearCopies
    fits: list[QuestionFit]
    numbers: NumbersFit | None = None

    @property
    def texts(self) -> Sequence[Text]:
        return self.kernel.landmarks.texts

    def right(self, fit: QuestionFit) -> Floats:
        """Return for each text whether it is right held out, or NaN if that would say nothing.

        A row that was chosen for being hard was hard for one reader, and flatters any other.
        """
        found = np.full(len(self.texts), np.nan)
        measured = [self.texts[index] for index in fit.measured]
        is_ordinary = np.array([text.is_random_sample for text in measured], np.bool_)
        if is_ordinary.sum() >= FEWEST_ROWS:
            own = right_of(fit.probabilities, targets_of(measured, fit.question))
            found[fit.measured] = np.where(is_ordinary, own, np.nan)
        return found


def right_of(probabilities: Floats, targets: Floats) -> Floats:
    """Return each row's share of its labels that is for its likeliest option."""
    return np.asarray(targets[np.arange(len(targets)), probabilities.argmax(axis=1)])
