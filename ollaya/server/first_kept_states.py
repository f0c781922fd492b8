"""Moves kept states of the first format, a JSON file for each, into the row store."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ollaya.core.names import ModelName
from ollaya.datasets import stored_labels
from ollaya.datasets.examples import key_of
from ollaya.datasets.own_columns import CHOSEN
from ollaya.models.model_store import ModelStore
from ollaya.store.rows.collection import Origin
from ollaya.store.rows.kept_states import Arrival, KeptStates
from ollaya.util.errors import InvalidInput, ModelNotFound


def first_format_files(store: ModelStore, name: ModelName) -> list[Path]:
    return list(store.review_folder(name).glob("*.json"))


def move_first_format(
    store: ModelStore, name: ModelName, paths: Sequence[Path], states: KeptStates
) -> None:
    """Add the files' states and corrections. The files are the caller's to delete."""
    collection = states.collection
    digest = None
    questions = {}
    with suppress(ModelNotFound):
        model = store.model(name)
        digest = model.digest
        questions = {question.id: question for question in model.taught_questions}
    found = []
    for path in paths:
        # One that cannot be read was never shown either.
        with suppress(ValueError):
            found.append((path, json.loads(path.read_bytes())))
    # Those that the model has learnt come first, so that one serial parts them from the others.
    for path, kept in sorted(found, key=lambda each: each[1].get("added_to") != digest):
        photo = path.with_suffix(".photo").read_bytes() if kept["has_photo"] else b""
        key = key_of(kept["state"], photo)
        row = states.add(Arrival(key, kept["state"], photo, kept["kept_at"], kept["answers"]))
        collection.note_pick(row, CHOSEN)
        for question, label in kept.get("labels", {}).items():
            value = label
            if question in questions and value not in questions[question].options:
                with suppress(InvalidInput):
                    value = stored_labels.stored_value(questions[question], value, may_be_new=True)
            collection.set_label(row, question, value, Origin.REVIEW, at=path.stat().st_mtime)
        if digest and kept.get("added_to") == digest:
            collection.note_learnt(digest, collection.totals.serial)
