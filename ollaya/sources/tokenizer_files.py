"""A checkpoint's tokenizer.json, which is written here if it has only the older files."""

import json
from typing import Any

from ollaya.sources.files import Checkpoint, document
from ollaya.store.manifest import BadDocument
from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject

# BERT's and RoBERTa's, for a checkpoint that does not name its own.
_USUAL = {
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "mask": ("[MASK]", "<mask>"),
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
}


class TokenizerFiles:
    """A checkpoint's tokenizer, and its special tokens."""

    def __init__(self, checkpoint: Checkpoint, folder: str) -> None:
        self.path, self._checkpoint = f"{folder}tokenizer.json", checkpoint
        self._settings = document(checkpoint, f"{folder}tokenizer_config.json")
        # The bytes of the tokenizer.json, unless the checkpoint has one.
        self.made = b""
        if self.path in checkpoint.paths:
            # A vocabulary is far larger than any document that `document` allows.
            self._tokenizer: JsonObject = json.loads(checkpoint.read(self.path))
        else:
            self._tokenizer = self._from_older_files()
            self.made = jsontext.compact(self._tokenizer)

    def special_tokens(self, *, with_mask: bool) -> JsonObject:
        added = {token["content"]: token["id"] for token in self._tokenizer["added_tokens"]}
        tokens: JsonObject = {}
        for role in ("cls", "sep", "mask", "pad") if with_mask else ("cls", "sep", "pad"):
            if not (text := self._named(role, added)):
                raise BadDocument(f"its tokenizer has no {role} token")
            tokens[role] = added[text]
            if role == "mask":
                tokens["mask_text"] = text
        return tokens

    def pair_frame(self) -> JsonObject | None:
        """Return the tokens around two texts, unless they are BERT's [CLS] a [SEP] b [SEP]."""
        special = self.special_tokens(with_mask=False)
        cls, sep = special["cls"], special["sep"]
        usual = [[cls], [sep], [sep]]
        parts, outer = usual, self._tokenizer.get("post_processor") or {}
        for processor in outer.get("processors", [outer]):
            if processor.get("type") == "RobertaProcessing":
                parts = [[cls], [sep, sep], [sep]]
            elif processor.get("type") == "TemplateProcessing":
                parts = [[]]
                for piece in processor["pair"]:
                    if "Sequence" in piece:
                        parts.append([])
                    else:
                        parts[-1] += processor["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
        names = "before", "between", "after"
        return None if parts == usual else dict(zip(names, parts, strict=True))

    def _named(self, role: str, known: dict[str, int]) -> str | None:
        named: Any = self._settings.get(f"{role}_token")
        texts = [named if isinstance(named, str) else named["content"]] if named else _USUAL[role]
        return next((text for text in texts if text in known), None)

    def _from_older_files(self) -> JsonObject:
        paths, stated = set(self._checkpoint.paths), str(self._settings.get("tokenizer_class"))
        # These name a vocab.txt too, and split words in ways of their own.
        is_plain = not stated.startswith(("BertJapanese", "Bertweet", "Phobert", "RoFormer"))
        if "vocab.txt" in paths and is_plain:
            parts = self._word_pieces()
        elif {"vocab.json", "merges.txt"} <= paths and is_plain:
            parts = self._byte_pairs()
        else:
            raise BadDocument(
                f"it has no {self.path}; save its tokenizer again with save_pretrained()"
            )
        vocabulary = parts["model"]["vocab"]
        special = {text: vocabulary[text] for r in _USUAL if (text := self._named(r, vocabulary))}
        added = special | document(self._checkpoint, "added_tokens.json")
        exact = dict.fromkeys(("single_word", "lstrip", "rstrip"), False)
        tokens = [
            {
                "id": n,
                "content": t,
                "special": t in special,
                "normalized": t not in special,
                **exact,
            }
            for t, n in sorted(added.items(), key=lambda item: item[1])
        ]
        return {"version": "1.0", "added_tokens": tokens, **parts}

    def _word_pieces(self) -> JsonObject:
        vocabulary = {piece: number for number, piece in enumerate(self._lines("vocab.txt"))}
        return {
            "normalizer": {
                "type": "BertNormalizer",
                "clean_text": True,
                "handle_chinese_chars": self._settings.get("tokenize_chinese_chars", True),
                "strip_accents": self._settings.get("strip_accents"),
                "lowercase": self._settings.get("do_lower_case", True),
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {
                "type": "WordPiece",
                "unk_token": self._named("unk", vocabulary) or "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": vocabulary,
            },
        }

    def _byte_pairs(self) -> JsonObject:
        vocabulary = json.loads(self._checkpoint.read("vocab.json"))
        merges = [line for line in self._lines("merges.txt") if not line.startswith("#version")]
        spacing = {"add_prefix_space": self._settings.get("add_prefix_space", False)}
        ends = {"cls": ["<s>", vocabulary["<s>"]], "sep": ["</s>", vocabulary["</s>"]]}
        return {
            "pre_tokenizer": {"type": "ByteLevel", "trim_offsets": True, **spacing},
            "post_processor": {
                "type": "RobertaProcessing",
                "trim_offsets": True,
                **ends,
                **spacing,
            },
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        }

    def _lines(self, path: str) -> list[str]:
        # A piece may hold one of the other characters that `splitlines` breaks at.
        text = self._checkpoint.read(path).decode("utf-8-sig").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n")
