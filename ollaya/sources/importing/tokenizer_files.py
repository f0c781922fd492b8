"""A checkpoint's tokenizer.json, which is written here if it has only the older files."""

import json
from typing import Any, NamedTuple, Self

from ollaya.sources.importing.files import Checkpoint, document
from ollaya.sources.importing.known_settings import require_known, require_only
from ollaya.sources.importing.tokenizer_classes import class_of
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


class _Template(NamedTuple):
    """How a tokenizer's post-processor frames its texts."""

    # The special tokens before, between and after the texts.
    between: list[list[int]]
    # The type of each special token and each text, in order.
    types: list[int]

    @classmethod
    def of(cls, pieces: list[JsonObject], special: JsonObject) -> Self:
        template = cls([[]], [])
        for piece in pieces:
            if text := piece.get("Sequence"):
                if text["id"] != ("A" if len(template.between) == 1 else "B"):
                    raise _unusual_template("the order of its texts")
                template.between.append([])
                template.types.append(text["type_id"])
            else:
                ids = special[piece["SpecialToken"]["id"]]["ids"]
                template.between[-1].extend(ids)
                template.types.extend([piece["SpecialToken"]["type_id"]] * len(ids))
        return template


def _unusual_template(of_what: str) -> BadDocument:
    return BadDocument(
        f"its tokenizer's post_processor has a template for {of_what} that Ollaya does not follow"
    )


class TokenizerFiles:
    """A checkpoint's tokenizer, and its special tokens."""

    def __init__(self, checkpoint: Checkpoint, folder: str, config: JsonObject) -> None:
        """Read the files. `config` is the network's, if transformers would choose the class."""
        self.path = f"{folder}tokenizer.json"
        self._checkpoint = checkpoint
        self._settings = document(checkpoint, f"{folder}tokenizer_config.json")
        self._stated = self._settings.get("tokenizer_class") or config.get("tokenizer_class") or ""
        if config:
            require_known("tokenizer_config.json", self._settings)
        has_file = self.path in checkpoint.paths
        # A vocabulary is far larger than any document that `document` allows.
        file = json.loads(checkpoint.read(self.path)) if has_file else self._from_older_files()
        self._class = class_of(self._stated, config.get("model_type", ""), file)
        if not (has_file or self._class):
            raise self._has_no_file()
        self._tokenizer: JsonObject = file
        if self._class:
            self._tokenizer = file | self._class.rebuild(self._settings, file)
        # The bytes of the tokenizer.json, unless the checkpoint's own will do.
        self.made = b"" if self._tokenizer == file else jsontext.compact(self._tokenizer)
        self._follows_templates = bool(config) and not self._class
        if self._follows_templates:
            # With these, transformers writes a template of its own.
            off = dict.fromkeys(("add_bos_token", "add_eos_token"), (False,))
            require_only("tokenizer_config.json", self._settings, **off)

    def special_tokens(self, *, with_mask: bool) -> JsonObject:
        added = {token["content"]: token["id"] for token in self._tokenizer["added_tokens"]}
        tokens: JsonObject = {}
        if template := self._template("single"):
            if list(map(len, template.between)) != [1, 1] or any(template.types):
                raise _unusual_template("a single text")
            (tokens["cls"],), (tokens["sep"],) = template.between
        for role in ("cls", "sep", "mask", "pad") if with_mask else ("cls", "sep", "pad"):
            if role in tokens:
                continue
            if not (text := self._named(role, added)):
                raise BadDocument(f"its tokenizer has no {role} token")
            tokens[role] = added[text]
            if role == "mask":
                tokens["mask_text"] = text
        return tokens

    def pair_frame(self) -> JsonObject | None:
        """Return the tokens around two texts, unless they are BERT's [CLS] a [SEP] b [SEP]."""
        special = self.special_tokens(with_mask=False)
        cls = special["cls"]
        sep = special["sep"]
        usual = [[cls], [sep], [sep]]
        # A checkpoint that says nothing of its tokenizer is read as BERT's.
        has_types = self._class.has_types if self._class else not self._stated
        if names := self._settings.get("model_input_names"):
            has_types = "token_type_ids" in names
        parts = usual
        if self._class:
            parts = [[cls], [sep] * self._class.separators, [sep]]
            has_types = has_types and self._class.separators == 1
        elif template := self._template("pair"):
            parts = template.between
            has_types = has_types and any(template.types)
            if len(parts) != 3:
                raise _unusual_template("a pair")
            first = len(parts[0]) + 1 + len(parts[1])
            if has_types and template.types != [0] * first + [1] * (1 + len(parts[2])):
                raise _unusual_template("the token types of a pair")
        if parts == usual and has_types:
            return None
        frame = dict(zip(("before", "between", "after"), parts, strict=True))
        return frame | {"has_types": has_types}

    def _template(self, kind: str) -> _Template | None:
        """Return the file's own template for a "single" text or a "pair", where it counts."""
        if not self._follows_templates:
            return None
        outer = self._tokenizer.get("post_processor") or {}
        for processor in outer.get("processors", [outer]):
            if processor.get("type") == "TemplateProcessing":
                return _Template.of(processor[kind], processor["special_tokens"])
            if processor.get("type") in ("BertProcessing", "RobertaProcessing"):
                cls = processor["cls"][1]
                sep = processor["sep"][1]
                if kind == "single":
                    return _Template([[cls], [sep]], [0, 0, 0])
                if processor["type"] == "BertProcessing":
                    return _Template([[cls], [sep], [sep]], [0, 0, 0, 1, 1])
                return _Template([[cls], [sep, sep], [sep]], [0] * 6)
        if self._stated:
            raise _unusual_template("a single text")
        return None

    def _has_no_file(self) -> BadDocument:
        return BadDocument(
            f"it has no {self.path}; save its tokenizer again with save_pretrained()"
        )

    def _named(self, role: str, known: dict[str, int]) -> str | None:
        named: Any = self._settings.get(f"{role}_token")
        texts = [named if isinstance(named, str) else named["content"]] if named else _USUAL[role]
        return next((text for text in texts if text in known), None)

    def _from_older_files(self) -> JsonObject:
        paths = set(self._checkpoint.paths)
        if "vocab.txt" in paths:
            model = self._word_pieces()
        elif {"vocab.json", "merges.txt"} <= paths:
            model = self._byte_pairs()
        else:
            raise self._has_no_file()
        vocabulary = model["vocab"]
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
        return {"version": "1.0", "added_tokens": tokens, "model": model}

    def _word_pieces(self) -> JsonObject:
        vocabulary = {piece: number for number, piece in enumerate(self._lines("vocab.txt"))}
        unknown = self._named("unk", vocabulary) or "[UNK]"
        return {"type": "WordPiece", "unk_token": unknown, "vocab": vocabulary}

    def _byte_pairs(self) -> JsonObject:
        vocabulary = json.loads(self._checkpoint.read("vocab.json"))
        merges = [line for line in self._lines("merges.txt") if not line.startswith("#version")]
        return {"type": "BPE", "vocab": vocabulary, "merges": merges}

    def _lines(self, path: str) -> list[str]:
        # A piece may hold one of the other characters that `splitlines` breaks at.
        text = self._checkpoint.read(path).decode("utf-8-sig").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n")
