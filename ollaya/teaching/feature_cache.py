"""Keeps what a reader made of a file's rows in the store's cache."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ollaya.layouts.taught.landmarks import Floats
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store import files
from ollaya.store.manifest import Kind


def path_for(store: ModelStore, model: StoredModel, key: object, source: Path) -> Path:
    weights = [layer.digest for network in model.networks.values() for layer in network.weights]
    identity = [str(source.resolve()), weights, model.decision, model.documents[Kind.PARAMS], key]
    return store.embeddings_folder / hashlib.sha256(ascii(identity).encode()).hexdigest()


def load(path: Path) -> dict[str, Floats]:
    """Return the vectors by their texts' keys. A missing or damaged cache has none."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as kept,
    ):
        return dict(zip(kept["keys"].tolist(), kept["vectors"], strict=True))
    return {}


def save(path: Path, keys: Sequence[str], vectors: Floats) -> None:
    # Embeddings give away much of their texts, so the folder is for its owner alone.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.replacing(path) as file:
        np.savez(file, keys=keys, vectors=vectors)
