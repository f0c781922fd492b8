"""Reads a GGUF's header without llama.cpp, to tell how much memory its context will take."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

# By GGUF's number for each type of value.
_NUMBER_FORMATS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ARRAY = 9
# The sizes that matter are short. Anything longer, such as a vocabulary, is skipped.
_LONGEST_KEPT = 4096
# llama.cpp keeps keys and values in 16 bits, and recurrent state in 32.
_CACHE_ITEM_BYTES = 2
_STATE_ITEM_BYTES = 4


def cache_bytes(path: Path, context_length: int) -> int:
    """Return the size of its key-value cache and recurrent state, or 0 if it cannot be read."""
    try:
        with path.open("rb") as file:
            sizes = _architecture_fields(file)
        layers = range(min(sizes["block_count"], _LONGEST_KEPT))
        return sum(_layer_bytes(sizes, layer, context_length) for layer in layers)
    except (OSError, struct.error, ValueError, LookupError, TypeError, ArithmeticError):
        # The load will say what is wrong with the file.
        return 0


def _layer_bytes(sizes: dict[str, Any], layer: int, context_length: int) -> int:
    def of_layer(key: str, default: int) -> int:
        value = sizes.get(key, default)
        return int(value[layer] if isinstance(value, list) else value)

    heads = of_layer("attention.head_count", 0)
    key_heads = of_layer("attention.head_count_kv", heads)
    attends = key_heads > 0 and (layer + 1) % sizes.get("full_attention_interval", 1) == 0
    if not attends:
        return _STATE_ITEM_BYTES * _recurrent_items(sizes)
    usual_width = sizes["embedding_length"] // heads
    width = sum(of_layer(f"attention.{part}_length", usual_width) for part in ("key", "value"))
    return _CACHE_ITEM_BYTES * context_length * key_heads * width


def _recurrent_items(sizes: dict[str, Any]) -> int:
    width = sizes["embedding_length"]
    if "wkv.head_size" in sizes:
        return int(width * (sizes["wkv.head_size"] + sizes.get("token_shift_count", 2)))
    if "shortconv.l_cache" in sizes:
        return int(width * (sizes["shortconv.l_cache"] - 1))
    inner = sizes.get("ssm.inner_size", 0)
    state = sizes.get("ssm.state_size", 0)
    channels = inner + 2 * sizes.get("ssm.group_count", 0) * state
    return int((sizes.get("ssm.conv_kernel", 1) - 1) * channels + inner * state)


def _architecture_fields(file: BinaryIO) -> dict[str, Any]:
    """Return the metadata under the architecture's name, without that prefix."""
    _magic, _version, _tensors, count = struct.unpack("<4sIQQ", file.read(24))
    fields: dict[str, Any] = {}
    for _ in range(min(count, _LONGEST_KEPT)):
        key = _value(file, _STRING)
        # Converters write the vocabulary last, and skipping through it takes a while.
        if key.startswith("tokenizer.") and any(name.endswith(".block_count") for name in fields):
            break
        fields[key] = _value(file, _number(file, "I"))
    prefix = f"{fields['general.architecture']}."
    return {key.removeprefix(prefix): value for key, value in fields.items()}


def _value(file: BinaryIO, kind: int) -> Any:
    if kind == _ARRAY:
        item_kind = _number(file, "I")
        count = _number(file, "Q")
        if item_kind == _ARRAY:
            raise ValueError("an array holds arrays")
        if item_kind != _STRING and count > _LONGEST_KEPT:
            file.seek(count * struct.calcsize(_NUMBER_FORMATS[item_kind]), io.SEEK_CUR)
            return []
        return [_value(file, item_kind) for _ in range(count)]
    if kind == _STRING:
        length = _number(file, "Q")
        if length > _LONGEST_KEPT:
            file.seek(length, io.SEEK_CUR)
            return ""
        return file.read(length).decode(errors="replace")
    return _number(file, _NUMBER_FORMATS[kind])


def _number(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]
