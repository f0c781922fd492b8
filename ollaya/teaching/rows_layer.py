"""The rows layer: all that `teach --add` needs of a model's rows, which is never their text.

It is a compressed .npz. `about` is JSON, and each other array has an item for each text, or
for each short one.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Question, Questions
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowId
from ollaya.layouts.taught.spelling import Grams
from ollaya.teaching.texts import Text
from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject

_FORMAT = 1
# In place of a file, in the id of a row that was read from here.
EARLIER = "<earlier>"


def pack(texts: Sequence[Text], settings: JsonObject, was_right: dict[str, list[str]]) -> bytes:
    """Return the layer. `was_right` has the keys of the texts that each question got right."""
    kept = [text for text in texts if text.copies]
    about = {
        "format": _FORMAT,
        "settings": settings,
        "was_right": was_right,
        "texts": [
            {
                "key": text.key,
                "copies": [[row.labels, row.is_chosen] for row in text.copies],
                "polarity": text.polarity,
                "base_logits": {key: list(each) for key, each in text.base_logits.items()},
                "guesses": text.guesses,
                "tokens": text.tokens,
            }
            for text in kept
        ],
    }
    arrays: dict[str, NDArray[Any]] = {
        "about": np.frombuffer(jsontext.compact(about), np.uint8),
        "embeddings": np.array([text.embedding for text in kept], np.float16),
        "token_means": np.array([text.token_mean for text in kept if text.tokens], np.float16),
        **_joined("grams", [text.grams for text in kept]),
        **_joined("templates", [text.template for text in kept]),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), array)
            # A bare ZipInfo has a fixed date, so that the same rows give the same digest.
            info = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(info, member.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def unpack(
    data: bytes, questions: Sequence[Question], is_photo: bool
) -> tuple[list[Text], JsonObject]:
    """Return the texts, and the rest of `about`. Raise ValueError for a layer that is not one."""
    try:
        with np.load(io.BytesIO(data)) as arrays:
            about = json.loads(arrays["about"].tobytes())
            if about["format"] != _FORMAT:
                raise ValueError("they are from a later Ollaya")
            parts = arrays["embeddings"], _split("grams", arrays), _split("templates", arrays)
            described = about.pop("texts")
            texts = list(_texts(described, *parts, Questions(tuple(questions)), is_photo))
            # Rows that were kept before there was a quick way have no token means.
            means = arrays.get("token_means", ())
            for text, mean in zip((text for text in texts if text.tokens), means, strict=True):
                text.token_mean = mean
            return texts, about
    except (KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError("they are malformed") from error


def _texts(
    described: list[JsonObject],
    embeddings: NDArray[np.float16],
    all_grams: list[Grams],
    templates: list[Grams],
    questions: Questions,
    is_photo: bool,
) -> Iterator[Text]:
    count = 0
    for each, vector, grams, template in zip(
        described, embeddings, all_grams, templates, strict=True
    ):
        text = Text("", grams, each["key"], is_photo, embedding=vector.astype(np.float32))
        text.template, text.polarity = template, each["polarity"]
        text.base_logits, text.guesses = each["base_logits"], each["guesses"]
        text.tokens = each.get("tokens", 0)
        for labels, is_chosen in each["copies"]:
            count += 1
            where = f"row {count} of those taught earlier"
            row = Example(RowId(EARLIER, count), where, "", questions, labels, is_chosen=is_chosen)
            text.copies.append(row)
        yield text


def _joined(name: str, parts: Sequence[Grams]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate(parts), f"{name}_ends": np.cumsum(list(map(len, parts)))}


def _split(name: str, arrays: Any) -> list[Grams]:
    return np.split(arrays[name], arrays[f"{name}_ends"][:-1])
