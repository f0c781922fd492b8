"""A GGUF's own tokenizer."""

import ctypes
from collections.abc import Sequence
from typing import Any

import llama_cpp

_NOT_TEXT = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED


class Vocabulary:
    """A GGUF's vocabulary as a `Tokenizer`."""

    def __init__(self, model: Any) -> None:
        self.handle = llama_cpp.llama_model_get_vocab(model)
        bos = llama_cpp.llama_vocab_bos(self.handle)
        self.start = [bos] if self._tokenize("x", bos=True)[:1] == [bos] else []

    def encode(self, text: str) -> list[int]:
        return self._tokenize(text, special=True)

    def encode_plain(self, text: str) -> list[int]:
        ids = self._tokenize(text)
        # Even without special parsing, llama.cpp matches "user-defined" tokens such as <think>.
        spelled = {token: self._spelled(token) for token in set(ids) if self._is_markup(token)}
        return [plain for token in ids for plain in spelled.get(token, [token])] if spelled else ids

    def decode(self, ids: Sequence[int]) -> str:
        return b"".join(map(self._piece, ids)).decode(errors="replace")

    def _tokenize(self, text: str, *, bos: bool = False, special: bool = False) -> list[int]:
        data = text.encode()
        # A space marker takes three bytes, and a vocabulary may spell it in byte tokens.
        buffer = (llama_cpp.llama_token * (3 * len(data) + 8))()
        count = llama_cpp.llama_tokenize(
            self.handle, data, len(data), buffer, len(buffer), bos, special
        )
        return list(buffer[:count])

    def _piece(self, token: int) -> bytes:
        size = -llama_cpp.llama_token_to_piece(self.handle, token, None, 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self.handle, token, buffer, size, 0, True)
        return buffer.raw

    def _is_markup(self, token: int) -> bool:
        is_special = llama_cpp.llama_vocab_get_attr(self.handle, token) & _NOT_TEXT
        return bool(is_special) and len(self._piece(token).strip()) > 1

    def _spelled(self, token: int) -> list[int]:
        return [part for character in self.decode([token]) for part in self._tokenize(character)]
