"""Keeps the embeddings of a file's rows in the cache, so that a second start is quick."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ollaya.evaluation.outcomes import OnProgress
from ollaya.layouts.base import MAIN
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel
from ollaya.store import files
from ollaya.store.manifest import Kind
from ollaya.teaching import texts
from ollaya.teaching.texts import Text


def embed(
    store: ModelStore,
    encoder: StoredModel,
    wanted: Sequence[Text],
    source: Path | None,
    on_progress: OnProgress,
) -> tuple[list[Text], list[str]]:
    """Fill in the missing embeddings, as `texts.embed` does. They are kept for a `source`."""
    path = source and _path_for(store, encoder, source)
    if path:
        _fill_from(path, wanted)
    skipped: list[str] = []
    if missing := [text for text in wanted if not len(text.embedding)]:
        with closing(LocalModel(store, encoder)) as loaded:
            _, skipped = texts.embed(loaded, missing, on_progress)
    read = [text for text in wanted if len(text.embedding)]
    if path and any(text.key and len(text.embedding) for text in missing):
        _save(path, [text for text in read if text.key])
    return read, skipped


def _path_for(store: ModelStore, encoder: StoredModel, source: Path) -> Path:
    weights = [layer.digest for layer in encoder.networks[MAIN].weights]
    identity = [str(source.resolve()), weights, encoder.decision, encoder.documents[Kind.PARAMS]]
    return store.embeddings_folder / hashlib.sha256(ascii(identity).encode()).hexdigest()


def _fill_from(path: Path, wanted: Sequence[Text]) -> None:
    # A cache that is missing or damaged only costs time.
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as kept,
    ):
        by_key = dict(zip(kept["keys"].tolist(), kept["vectors"], strict=True))
        for text in wanted:
            if not len(text.embedding):
                text.embedding = by_key.get(text.key, text.embedding)


def _save(path: Path, read: Sequence[Text]) -> None:
    # Embeddings give away much of their texts, so the folder is for its owner alone.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.replacing(path) as file:
        np.savez(file, keys=[each.key for each in read], vectors=[each.embedding for each in read])
