"""llama.cpp itself: its log, its GPU, and loading a file."""

import ctypes
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llama_cpp

from ollaya.core.hardware import DeviceKind

_ERROR_LEVEL = 4
_load_errors: deque[str] | None = None


def _remember(level: int, text: bytes, _: object) -> None:
    # Its log can quote a prompt, so a line is kept only during a load, when there is none.
    if _load_errors is not None and level == _ERROR_LEVEL:
        _load_errors.append(text.decode(errors="replace").strip())


# llama.cpp keeps only a pointer, so this reference must outlive it.
LOG = llama_cpp.llama_log_callback(_remember)
llama_cpp.llama_log_set(LOG, ctypes.c_void_p())
llama_cpp.llama_backend_init()


class LoadError(Exception):
    """llama.cpp refused a file. The text is its reason."""


@contextmanager
def _loading() -> Iterator[deque[str]]:
    global _load_errors  # noqa: PLW0603 - the C callback takes no closure worth the name
    _load_errors = errors = deque[str](maxlen=16)
    try:
        yield errors
    finally:
        _load_errors = None


def opened(function: Any, *arguments: object) -> Any:
    """Call one of the functions that return a null pointer on failure."""
    with _loading() as errors:
        if handle := function(*arguments):
            return handle
    raise LoadError(errors[0] if errors else "llama.cpp gave no reason")


def load_model(path: Path, gpu_index: int | None = None, *, header_only: bool = False) -> Any:
    parameters = llama_cpp.llama_model_default_params()
    parameters.n_gpu_layers = 0 if gpu_index is None else -1
    parameters.main_gpu = gpu_index or 0
    parameters.split_mode = llama_cpp.LLAMA_SPLIT_MODE_NONE
    parameters.vocab_only = header_only
    return opened(llama_cpp.llama_model_load_from_file, bytes(path), parameters)


def has_recurrent_state(model: Any) -> bool:
    return bool(llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))


def gpu_kind() -> DeviceKind | None:
    if not llama_cpp.llama_supports_gpu_offload():
        return None
    features = llama_cpp.llama_print_system_info()
    names = {b"CUDA :": DeviceKind.CUDA, b"Metal :": DeviceKind.METAL, b"MTL :": DeviceKind.METAL}
    return next((name for mark, name in names.items() if mark in features), None)


def metadata(model: Any) -> dict[str, str]:
    """Return the file's single values as text. A long one is cut short."""
    key = ctypes.create_string_buffer(256)
    value = ctypes.create_string_buffer(256)
    found = {}
    for index in range(llama_cpp.llama_model_meta_count(model)):
        llama_cpp.llama_model_meta_key_by_index(model, index, key, len(key))
        llama_cpp.llama_model_meta_val_str_by_index(model, index, value, len(value))
        found[key.value.decode(errors="replace")] = value.value.decode(errors="replace")
    return found


def decision_metadata(model: Any) -> dict[str, str]:
    """Return what a file says of itself as a decision model: its `type` and temperatures."""
    fields = metadata(model)
    prefix = f"{fields.get('general.architecture')}.decision."
    return {key.removeprefix(prefix): fields[key] for key in fields if key.startswith(prefix)}
