"""Deciding in this process, with the server's store, validation and numbers."""

import base64
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from ollaya import jsontext
from ollaya.deciding.local import LocalModel, pull_into
from ollaya.decision.requests import NamedModel, parse_decide
from ollaya.errors import InvalidInput, InvalidJson, InvalidRequest, Issue
from ollaya.results import Decision
from ollaya.settings import Settings
from ollaya.store.progress import Progress
from ollaya.store.store import Store
from ollaya.validation import validate

State = str | Mapping[str, Any] | Sequence[Any]
Questions = Mapping[str, Mapping[str, Any]]
Folder = str | os.PathLike[str]


class DecideOptions(TypedDict, total=False):
    preset: str | None
    # Each is a JPEG's, PNG's or WebP's bytes, its path, base64 text, or a Pillow image.
    images: Sequence[bytes | os.PathLike[str] | str]
    extras: Sequence[str]
    overflow: Literal["cut", "keep_end", "windows"] | None
    # An answer that is less confident than this, from 0 to 1, gets `abstain`.
    min_confidence: float | None


class Model:
    """A model in this process's memory, made by `load`. Threads may share it, and take turns."""

    def __init__(self, local: LocalModel) -> None:
        self._local = local
        self.name = str(local.model.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model, once any running decision has ended."""
        self._local.close()

    def decide(
        self, state: State, questions: Questions | None = None, **options: Unpack[DecideOptions]
    ) -> Decision:
        """Answer `questions`, a `preset`'s, or the model's own. Raises `OllayaError`."""
        return self._decide(state, questions, options, Progress())

    async def decide_async(
        self, state: State, questions: Questions | None = None, **options: Unpack[DecideOptions]
    ) -> Decision:
        """`decide` for asyncio. Cancelling it stops the work at the next chunk of rows."""
        import asyncio

        progress = Progress()
        try:
            return await asyncio.to_thread(self._decide, state, questions, options, progress)
        finally:
            progress.abandon()

    def _decide(
        self, state: State, questions: Questions | None, options: DecideOptions, progress: Progress
    ) -> Decision:
        if unknown := options.keys() - DecideOptions.__annotations__.keys():
            raise TypeError(f"decide() got an unexpected keyword argument {min(unknown)!r}")
        if state is None:
            raise InvalidRequest.of(Issue(("state",), "Field required", "missing"))
        body = {"model": self.name, "state": state, "questions": questions, **options}
        if "images" in options:
            body["images"] = [_encoded(image) for image in options["images"]]
        return self._local.decide(parse_decide(as_json(body)), progress.check).decision


def load(
    name: str,
    *,
    pull: bool = False,
    models: Folder | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Load a model from the store; with `pull`, download it first if it is not there.

    The other arguments take the place of `OLLAYA_MODELS`, `OLLAYA_THREADS` and `OLLAYA_DEVICE`.
    """
    store = open_store(name, models, OLLAYA_THREADS=threads, OLLAYA_DEVICE=device)
    return Model(LocalModel(store, name, Progress() if pull else None))


def pull(
    name: str,
    *,
    models: Folder | None = None,
    progress: Callable[[dict[str, Any]], None] | None = None,
) -> None:
    """Download a model. `progress` is given each line that `/api/pull` would stream."""
    reporter = Progress(progress) if progress else Progress()
    pull_into(open_store(name, models), name, reporter)
    reporter.status("success")


def open_store(name: str, models: Folder | None, **overrides: object) -> Store:
    """Also checks the model's name."""
    overrides["OLLAYA_MODELS"] = models and os.fspath(models)
    validate({"model": name}, NamedModel)
    given = {variable: str(value) for variable, value in overrides.items() if value is not None}
    return Store(Settings.from_environment({**os.environ, **given}))


def _encoded(image: bytes | os.PathLike[str] | str) -> str:
    if isinstance(image, str):
        return image
    try:
        return base64.b64encode(
            image if isinstance(image, bytes) else Path(image).read_bytes()
        ).decode()
    except OSError as error:
        raise InvalidInput(f"cannot read an image: {error}") from error


def as_json(body: object) -> jsontext.JsonObject:
    """Through JSON and back, so that the request is exactly what a server would have seen."""

    def as_dict(value: object) -> dict[Any, Any]:
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return dict(
            jsontext.parse(json.dumps(body, default=as_dict), mend=jsontext.with_whole_state)
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidJson(f"the request is not JSON: {error}") from None
