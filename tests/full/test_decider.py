"""decider's rows and pixels, against its authors' code, Pillow and transformers."""

import io

import numpy as np
import pytest
from decider import prompt, prompt_fast, systemone
from PIL import Image

from ollaya.backends.images import pixels
from ollaya.backends.onnx import patches
from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.core.calibration import softmax
from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
from ollaya.layouts.decoders.decider import DeciderSlots
from ollaya.layouts.encoders.patch_grid import ImageSettings
from ollaya.util.imagefiles import read_header
from ollaya.util.validation import validate
from tests.support import pictures, real

QUESTIONS = {
    "narrow": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"billing": "cards", "é": {"a": [1]}, "other": None},
    },
    "wide": {
        "type": "choice",
        "instructions": {"ask": "Which?"},
        "criteria": [f"label {n}" for n in range(255)],
    },
    "score": {
        "type": "score",
        "instructions": "How bad?",
        "criteria": ["0: fine", " 1 : bad", {"is": "awful"}],
    },
    "noul": {
        "type": "noul",
        "instructions": "Refund? <|im_start|>",
        "criteria": {"true": "money back"},
    },
}


class Theirs:
    def __init__(self, ours):
        self.ours = ours

    def encode(self, text, add_special_tokens=False):
        return self.ours.encode(text)


@pytest.fixture(scope="module")
def tokenizer():
    return Theirs(FileTokenizer(real.hub_files(real.INSTRUCT) / "tokenizer.json"))


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.parametrize(
    "state",
    ["", "word " * 300, {"rows": [{"a": 1, "_index": 9}, *range(8)], "few": [["ü"] * 8]}],
    ids=range(3),
)
def test_token_rows(tokenizer, state, isolated):
    strings, ids, open_ids = prompt.label_table(tokenizer)
    labels = {"strings": list(strings), "ids": list(ids), "open_ids": list(open_ids)}
    layout = validate(
        {"max_ctx_tokens": 200, "max_options": 255, "isolated_levels": isolated, "labels": labels},
        DeciderSlots,
    )
    ours = layout.encode(Job("m", state, validate(QUESTIONS, Questions)), tokenizer.ours).rows
    planned, _ = systemone.plan_rows(
        {key: systemone.render_question(q) for key, q in QUESTIONS.items()}, isolated
    )
    theirs, _ = prompt_fast.build_rows(
        tokenizer,
        systemone.render_state(state),
        [[(r["question"], r["options"])] for r in planned],
        200,
    )
    assert [row.ids for rows in ours for row in rows] == [list(row["ids"]) for row in theirs]


def test_isolated_levels_combine_as_the_authors_do():
    layout = validate(pictures.TEXT_DECISION | {"isolated_row_temperature": 2}, DeciderSlots)
    leads = [3.0, -1.0, 0.5]
    reading = layout.read(validate(QUESTIONS, Questions)[2], [[[1.0, 1 + lead]] for lead in leads])
    assert softmax(reading.values) == pytest.approx(
        systemone.combine_isolated([1 / (1 + np.exp(-lead / 2)) for lead in leads])[0]
    )


@pytest.mark.parametrize("size", [(30, 40), (240, 256), (750, 1000), (1, 150), (517, 333)])
def test_pixels_and_patches(size):
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

    settings = ImageSettings(**pictures.IMAGE)
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
    image.save(file := io.BytesIO(), "PNG")
    resized = pixels(read_header(file.getvalue()), settings.target_size(*size)[::-1])
    processor = Qwen2VLImageProcessorPil(
        **{k: v for k, v in pictures.IMAGE.items() if k != "position_table_side"}
    )
    np.testing.assert_allclose(
        patches.tower_inputs(resized, settings)["patches"],
        processor(image)["pixel_values"],
        atol=1e-6,
    )
