"""Images into a llama.cpp context, through mtmd. It is never given a user's text."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp

from ollaya.backends.engine import CancelCheck
from ollaya.backends.images import pixels, size_within
from ollaya.backends.llama import library
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.layouts.passes import Prefix
from ollaya.util.errors import InferenceFailed, InvalidRequest, Issue
from ollaya.util.imagefiles import open_images

# Without tiling, an image is shrunk to this, below which other projectors cut no tiles.
_UNTILED_SIDE = 512
# No projector has tiles for more, and a large JPEG would otherwise be held at its full size.
_TILED_SIDE = 4096
# SmolVLM's projector enlarges any image to cut tiles, which lie between these two tokens.
_FIRST_TILE = "<row_1_col_1>"
_WHOLE_VIEW = "<global-img>"


class ImagePrompt:
    """The part of a prompt that holds the images, in mtmd's chunks."""

    def __init__(self, projector: Any, chunks: Any) -> None:
        self._projector = projector
        # mtmd's own chunks, or token ids that stand in for some.
        self.chunks = [
            mtmd_cpp.mtmd_input_chunks_get(chunks, i)
            for i in range(mtmd_cpp.mtmd_input_chunks_size(chunks))
        ]

    @property
    def positions(self) -> int:
        count = mtmd_cpp.mtmd_input_chunk_get_n_pos
        return sum(len(c) if isinstance(c, list) else count(c) for c in self.chunks)

    def drop_tiles(self, first_tile: list[int], whole_view: list[int]) -> None:
        kept = []
        is_in_tiles = False
        for chunk in self.chunks:
            ids = _token_ids(chunk)
            if ids[-1:] == first_tile:
                kept.append(ids[:-1] + whole_view)
                is_in_tiles = True
            elif is_in_tiles:
                is_in_tiles = ids[-1:] != whole_view
            else:
                kept.append(chunk)
        self.chunks = kept

    def evaluate(
        self,
        context: Any,
        batch_size: int,
        decode: Callable[[list[int], int], None],
        check: CancelCheck,
    ) -> None:
        position = llama_cpp.llama_pos(0)
        for chunk in self.chunks:
            check()
            if isinstance(chunk, list):
                decode(chunk, position.value)
                position.value += len(chunk)
            elif status := mtmd_cpp.mtmd_helper_eval_chunk_single(
                self._projector,
                context,
                chunk,
                position.value,
                0,
                batch_size,
                False,
                ctypes.byref(position),
            ):
                raise InferenceFailed(f"llama.cpp failed to read an image, with status {status}")


class Projector:
    """A GGUF's vision tower, which turns images into tokens."""

    def __init__(self, path: Path, model: Any, threads: int, on_gpu: bool, tiles: bool) -> None:
        self._tiles = tiles
        self._vocabulary = Vocabulary(model)
        mtmd_cpp.mtmd_helper_log_set(library.LOG, ctypes.c_void_p())
        parameters = mtmd_cpp.mtmd_context_params_default()
        parameters.use_gpu = on_gpu
        parameters.n_threads = threads
        parameters.warmup = parameters.print_timings = False
        self._handle = library.opened(mtmd_cpp.mtmd_init_from_file, bytes(path), model, parameters)
        if not mtmd_cpp.mtmd_support_vision(self._handle):
            self.close()
            raise library.LoadError("its projector does not take images")

    def close(self) -> None:
        mtmd_cpp.mtmd_free(self._handle)

    @contextmanager
    def tokenize(
        self, prefix: Prefix, add_bos: bool, micro_batch: int, check: CancelCheck
    ) -> Iterator[ImagePrompt]:
        with ExitStack() as stack:
            bitmaps = []
            for image in open_images(prefix.images):
                size = size_within(image, _TILED_SIDE if self._tiles else _UNTILED_SIDE)
                check()
                values = pixels(image, size, "lanczos")
                data = values.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
                bitmaps.append(mtmd_cpp.mtmd_bitmap_init(*size, data))
                stack.callback(mtmd_cpp.mtmd_bitmap_free, bitmaps[-1])
            chunks = mtmd_cpp.mtmd_input_chunks_init()
            stack.callback(mtmd_cpp.mtmd_input_chunks_free, chunks)
            opening = prefix.image_prompt.encode()
            text = mtmd_cpp.mtmd_input_text(opening, len(opening), add_bos, True)
            array = (mtmd_cpp.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
            if mtmd_cpp.mtmd_tokenize(
                self._handle, chunks, ctypes.byref(text), array, len(bitmaps)
            ):
                raise InvalidRequest.of(
                    Issue((), "the model cannot take an image of that size; resize it")
                )
            prompt = ImagePrompt(self._handle, chunks)
            for chunk in prompt.chunks:
                is_image = (
                    mtmd_cpp.mtmd_input_chunk_get_type(chunk)
                    == mtmd_cpp.MTMD_INPUT_CHUNK_TYPE_IMAGE
                )
                # Tokens that attend to each other must pass together, or llama.cpp aborts.
                together = is_image and mtmd_cpp.mtmd_decode_use_non_causal(self._handle, chunk)
                if together and mtmd_cpp.mtmd_input_chunk_get_n_tokens(chunk) > micro_batch:
                    raise InvalidRequest.of(
                        Issue((), f"an image takes more than {micro_batch} tokens; shrink it")
                    )
            if not self._tiles:
                prompt.drop_tiles(*map(self._vocabulary.encode, (_FIRST_TILE, _WHOLE_VIEW)))
            yield prompt


def _token_ids(chunk: Any) -> list[int]:
    """Return a text chunk's ids, or none for an image."""
    count = ctypes.c_size_t()
    tokens = mtmd_cpp.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
    return list(tokens[: count.value]) if tokens else []
