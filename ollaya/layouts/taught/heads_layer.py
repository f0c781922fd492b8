"""The heads layer of `taught-kernel-v2`: arrays in numpy's .npy format, one after another."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.fields import KeptRow
from ollaya.layouts.taught.landmarks import Floats, KernelHead
from ollaya.layouts.taught.spelling import NgramIndex
from ollaya.layouts.taught.stack import Correction, Forest, Joiner, Stack


class HeadSet(NamedTuple):
    """The landmarks' vectors of one kind, and each question's head on those."""

    vectors: Floats
    heads: Sequence[KernelHead]


class HeadsLayer(NamedTuple):
    """The heads layer."""

    spellings: NgramIndex
    # On the network's embeddings.
    main: HeadSet
    # Only with a fast path: on the means of token vectors, and the centre of those.
    fast: HeadSet | None = None
    centre: Floats = np.empty(0)
    # One for each question, or none if the main heads answer alone.
    stacks: Sequence[Joiner] = ()
    # By the id of a question that is checked for near misses.
    kept_rows: Mapping[str, Sequence[KeptRow]] = {}


def pack(layer: HeadsLayer) -> bytes:
    def of_heads(own: HeadSet) -> list[Floats]:
        return [array.astype(np.float32) for head in own.heads for array in head]

    main = layer.main
    fast = layer.fast
    stored = [main.vectors.astype(np.float16), *layer.spellings.arrays(), *of_heads(main)]
    if fast:
        stored += [layer.centre, fast.vectors.astype(np.float16), *of_heads(fast)]
    about = {"stacks": len(layer.stacks), "kept_rows": layer.kept_rows}
    stored.append(np.frombuffer(json.dumps(about).encode(), np.uint8))
    for stack in layer.stacks:
        assert isinstance(stack, Stack)
        stored += [stack.link, stack.prior, *stack.correction, *stack.forest]
    file = io.BytesIO()
    for array in stored:
        np.save(file, array)
    return file.getvalue()


def unpack(data: bytes, questions: Sequence[Question], has_fast_path: bool) -> HeadsLayer:
    """Return the layer. Raise ValueError or EOFError for one that is damaged."""
    file = io.BytesIO(data)

    def read_stack() -> Stack:
        link, prior = (np.load(file) for _ in range(2))
        correction = Correction(*(np.load(file) for _ in Correction._fields))
        return Stack(link, prior, correction, Forest(*(np.load(file) for _ in Forest._fields)))

    layer = read_head_sets(
        file,
        questions,
        has_fast_path,
        lambda: KernelHead(*(np.load(file) for _ in KernelHead._fields)),
    )
    about = json.loads(np.load(file).tobytes())
    return layer._replace(
        stacks=[read_stack() for _ in range(about["stacks"])],
        kept_rows={key: [KeptRow(*row) for row in own] for key, own in about["kept_rows"].items()},
    )


def read_head_sets(
    file: BinaryIO,
    questions: Sequence[Question],
    has_fast_path: bool,
    read_head: Callable[[], KernelHead],
) -> HeadsLayer:
    """Return the layer's start: the landmarks and the heads on them."""
    vectors, hashes, owners = (np.load(file) for _ in range(3))

    def read_heads(own: Floats) -> HeadSet:
        heads = [read_head() for _ in questions]
        shapes = [(len(vectors), len(question.options)) for question in questions]
        if len(own) != len(vectors) or [head.weights.shape for head in heads] != shapes:
            raise ValueError("they do not fit its questions")
        # A product reads one option's weights after another.
        heads = [head._replace(weights=np.asfortranarray(head.weights)) for head in heads]
        return HeadSet(own.astype(np.float32), heads)

    layer = HeadsLayer(NgramIndex(hashes, owners, len(vectors)), read_heads(vectors))
    if has_fast_path:
        layer = layer._replace(centre=np.load(file), fast=read_heads(np.load(file)))
    return layer
