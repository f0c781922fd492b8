"""The rows layer: all that `teach --add` needs of a model's rows.

It has their text only if the model checks for near misses, and their numbers only if it reads them.
It is a compressed .npz. `about` is JSON, and each other array has an item for each text, for each
short one, or for each labelled one.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Questions
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowId
from ollaya.layouts.taught.spelling import Grams
from ollaya.teaching.features import BASE, EMBEDDING, TOKEN_MEANS, KnownReadings, Matrix, Reading
from ollaya.teaching.fitting.heads import ModelFit
from ollaya.teaching.fitting.near_misses import command_in
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.texts import Text
from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject

_FORMAT = 1
# In place of a file, in the id of a row that was read from here.
EARLIER = "<earlier>"


class KeptRows(NamedTuple):
    """The layer's content."""

    texts: list[Text]
    readings: KnownReadings
    settings: TeachSettings
    # By question id: the keys of the texts that were right when held out.
    was_right: dict[str, list[str]]


def pack(fit: ModelFit, base: Matrix | None, settings: TeachSettings) -> bytes:
    features = fit.features
    kept = [index for index, text in enumerate(features.texts) if text.rows]
    texts = [features.texts[index] for index in kept]
    means = features.matrices.get(TOKEN_MEANS)
    tokens = means.tokens.tolist() if means else [0] * len(features.texts)
    about = {
        "format": _FORMAT,
        "settings": settings.to_json(),
        "was_right": _right_keys(texts, fit),
        "texts": [
            {
                "key": text.key,
                "copies": [[row.labels, row.is_chosen] for row in text.rows],
                "polarity": text.polarity,
                "words": command_in(text) if fit.fields.near_misses and text.is_labelled else "",
                "numbers": text.numbers if fit.fields.number_keys else {},
                "guesses": text.pseudo_labels,
                "tokens": tokens[index],
            }
            for index, text in zip(kept, texts, strict=True)
        ],
    }
    short = [index for index in kept if tokens[index]]
    arrays: dict[str, NDArray[Any]] = {
        "about": np.frombuffer(jsontext.compact(about), np.uint8),
        "embeddings": features.embeddings.astype(np.float16)[kept],
        "token_means": means.vectors[short] if means else np.empty(0, np.float16),
        "base": base.vectors.astype(np.float16) if base else np.empty(0, np.float16),
        **_joined("grams", [text.grams for text in texts]),
        **_joined("templates", [text.template for text in texts]),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), array)
            # A bare ZipInfo has a fixed date, so that the same rows give the same digest.
            info = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(info, member.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def unpack(data: bytes, questions: Questions, is_photo: bool) -> KeptRows:
    """Return the layer's content. Raise ValueError for one that is malformed."""
    try:
        with np.load(io.BytesIO(data)) as arrays:
            about = json.loads(arrays["about"].tobytes())
            if about["format"] != _FORMAT:
                raise ValueError("they are from a later Ollaya")
            return KeptRows(
                texts=list(_texts(about["texts"], arrays, questions, is_photo)),
                readings=_readings(about["texts"], arrays, questions),
                settings=TeachSettings.from_json(about["settings"]),
                was_right=about["was_right"],
            )
    except (KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError("they are malformed") from error


def _right_keys(texts: Sequence[Text], fit: ModelFit) -> dict[str, list[str]]:
    """Return the keys of the texts that each measured question got right when held out."""
    keys = {row.id: text.key for text in texts for row in text.rows}
    return {
        result.question.id: [keys[o.example.id] for o in result.outcomes if o.is_right]
        for result in fit.results
        if result.outcomes
    }


def _texts(
    described: list[JsonObject], arrays: Any, questions: Questions, is_photo: bool
) -> Iterator[Text]:
    count = 0
    for each, grams, template in zip(
        described, _split("grams", arrays), _split("templates", arrays), strict=True
    ):
        rows = []
        for labels, is_chosen in each["copies"]:
            count += 1
            where = f"row {count} of those taught earlier"
            row_id = RowId(EARLIER, count)
            rows.append(Example(row_id, where, "", questions, labels, is_chosen=is_chosen))
        yield Text(
            state=each.get("words", ""),
            numbers=each.get("numbers", {}),
            grams=grams,
            template=template,
            polarity=each["polarity"],
            is_photo=is_photo,
            rows=rows,
            key=each["key"],
            pseudo_labels=each["guesses"],
        )


def _readings(described: list[JsonObject], arrays: Any, questions: Questions) -> KnownReadings:
    keys = [each["key"] for each in described]
    embeddings = map(Reading, arrays["embeddings"].astype(np.float32))
    # A text has no token mean if it is long, or if it was kept before there was a fast path.
    means = dict.fromkeys(keys, Reading(np.empty(0, np.float16)))
    short = [each for each in described if each.get("tokens")]
    for each, mean in zip(short, arrays.get("token_means", ()), strict=True):
        means[each["key"]] = Reading(mean, each["tokens"])
    labelled = [each["key"] for each in described if any(labels for labels, _ in each["copies"])]
    base = dict(zip(labelled, map(Reading, arrays.get("base", ())), strict=False))
    # Those of `taught-kernel-v1` are in `about`.
    base |= {
        each["key"]: Reading(np.concatenate([each["base_logits"][q.id] for q in questions]))
        for each in described
        if each.get("base_logits")
    }
    return {EMBEDDING: dict(zip(keys, embeddings, strict=True)), TOKEN_MEANS: means, BASE: base}


def _joined(name: str, parts: Sequence[Grams]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate(parts), f"{name}_ends": np.cumsum(list(map(len, parts)))}


def _split(name: str, arrays: Any) -> list[Grams]:
    return np.split(arrays[name], arrays[f"{name}_ends"][:-1])
