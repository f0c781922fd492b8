"""A Hugging Face `tokenizer.json`, without the padding and truncation that the file may set."""

from collections.abc import Sequence
from pathlib import Path

import tokenizers


class FileTokenizer:
    """A `Tokenizer` on the `tokenizers` library."""

    def __init__(self, path: Path) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        added = self._tokenizer.get_added_tokens_decoder()
        self._control_texts = {
            token_id: token.content
            for token_id, token in added.items()
            if token.special and token.content.lower() not in ("[unk]", "<unk>")
        }

    @property
    def start(self) -> list[int]:
        return []

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def encode_plain(self, text: str) -> list[int]:
        ids = self.encode(text)
        if self._control_texts.keys().isdisjoint(ids):
            return ids
        # `encode_special_tokens` is not enough: a Unigram vocabulary has these as pieces too.
        return [plain for token_id in ids for plain in self._spelled(token_id)]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def _spelled(self, token_id: int) -> list[int]:
        text = self._control_texts.get(token_id)
        return self.encode(f"{text[0]} {text[1:]}") if text else [token_id]
