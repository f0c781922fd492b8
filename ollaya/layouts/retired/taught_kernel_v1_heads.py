"""The heads layer of `taught-kernel-v1`, where each head has two more arrays, for a base."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.heads_layer import HeadsLayer, read_head_sets
from ollaya.layouts.taught.landmarks import Floats, KernelHead, products
from ollaya.layouts.taught.stack import StackInputs, base_similarities, centred_logits

# Where a link has the weight of the base's logits.
_BASE_INPUT = 2


class _HeadWithBase(NamedTuple):
    """A head whose kernel and link also read the base's logits."""

    head: KernelHead
    base_weight: float
    base_scale: Floats
    base_landmarks: Floats

    def logits(self, given: StackInputs, ordered: bool) -> Floats:
        assert given.kernel is not None
        assert given.base_logits is not None
        base = centred_logits(given.base_logits)
        standardised = (base - self.base_scale[0]) / self.base_scale[1]
        kernel = given.kernel + base_similarities(standardised, self.base_landmarks, products)
        return self.head.logits(self.head.scores(kernel), ordered) + self.base_weight * base


def unpack(data: bytes, questions: Sequence[Question], has_fast_path: bool) -> HeadsLayer:
    file = io.BytesIO(data)
    with_base = []

    def read_head() -> KernelHead:
        weights, prior, link, base_scale, base_landmarks = (np.load(file) for _ in range(5))
        if not base_scale.size:
            return KernelHead(weights, prior, link)
        head = KernelHead(np.asfortranarray(weights), prior, np.delete(link, _BASE_INPUT))
        with_base.append(_HeadWithBase(head, link[_BASE_INPUT], base_scale, base_landmarks))
        return head

    return read_head_sets(file, questions, has_fast_path, read_head)._replace(stacks=with_base)
