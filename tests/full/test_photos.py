"""The models of photos on their real weights: against transformers, and on labelled photos."""

import base64
import io
import json
from contextlib import closing

import numpy as np
import ollama
import pytest
import torch
import transformers
import typesafe_sdk as sdk
from PIL import Image

from ollaya.core.jobs import EmbedJob
from ollaya.evaluation import metrics
from ollaya.pipeline.local import LocalModel
from tests.support import clothes, real

ASKED = "What kind of clothing is this?"


def first_photo(label):
    return min(real.shared(f"photos/test/{label}").iterdir())


def encoded(label):
    return base64.b64encode(first_photo(label).read_bytes()).decode()


@pytest.fixture(scope="module")
def smolvlm():
    real.library_store(name := "smolvlm:256m-int8")
    return name


@pytest.mark.parametrize(
    ("labels", "state"), [(["hat"], ""), (["dress", "shoes"], "From a shop."), ([], "A hat.")]
)
def test_smolvlm_gives_transformers_logits(server, labels, state):
    real.library_store("smolvlm:256m")
    folder = real.hub_files(real.INSTRUCT)
    oracle = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    questions = {
        "kind": {"type": "choice", "instructions": ASKED, "criteria": ["dress", "hat"]},
        "hat": {"type": "noul", "instructions": "Is this a hat?"},
    }
    prompts = [
        (
            f"Question: {ASKED}\nChoices:\nA. dress\nB. hat\nAnswer with the letter.",
            " Answer:",
            "AB",
        ),
        ("Is this a hat? Answer yes or no.", "", ["No", "Yes"]),
    ]
    images = list(map(encoded, labels))
    body = server.decide("smolvlm:256m", state, questions, images=images, extras=["logits"])
    for answer, (text, prefix, words) in zip(body["answers"].values(), prompts, strict=True):
        said = {"type": "text", "text": f"{state}\n{text}".strip()}
        turn = {"role": "user", "content": [*[{"type": "image"}] * len(labels), said]}
        inputs = processor(
            text=processor.apply_chat_template([turn], add_generation_prompt=True) + prefix,
            images=[Image.open(first_photo(label)) for label in labels] or None,
            do_image_splitting=False,
            do_resize=False,
            return_tensors="pt",
        )
        ids = [processor.tokenizer.encode(f" {word}")[0] for word in words]
        with torch.no_grad():
            expected = oracle(**inputs).logits[0, -1, ids]
        np.testing.assert_allclose(answer["logits"], expected, atol=0.01, rtol=0)


def test_dinov2_gives_transformers_embedding():
    folder = real.hub_files("facebook/dinov2-small")
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(
        Image.open(first_photo("hat")),
        size={"height": 224, "width": 224},
        do_center_crop=False,
        return_tensors="pt",
    )
    with torch.no_grad():
        (first,) = transformers.AutoModel.from_pretrained(folder)(**inputs).pooler_output
    with closing(LocalModel(real.library_store("dinov2:small"), "dinov2:small")) as model:
        (result,) = model.embed_many([EmbedJob("", "", [encoded("hat")])])
    np.testing.assert_allclose(result.vector, first / first.norm(), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_smolvlm_tells_five_kinds_of_clothes_apart(server, smolvlm):
    found = clothes.outcomes(server, smolvlm, "test", clothes.FIVE, nouls=False)["choice"]
    assert len(found) == 80
    assert metrics.accuracy(found) >= 0.85


@pytest.mark.parametrize("label", ["hat", "pants"])
def test_the_clients_get_the_pictures_answer(server, smolvlm, label):
    criteria = dict.fromkeys(clothes.FIVE)
    picture = sdk.Image.from_pil(Image.open(first_photo(label)))
    with sdk.TypeSafeClient(api_key="local", base_url=server.url) as client:
        for state, asked in (picture, ASKED), ({"photo": picture}, f"What is in {picture}?"):
            questions = {"kind": sdk.Choice(instructions=asked, criteria=criteria)}
            result = client.system_one(state=state, questions=questions, model=smolvlm)
            assert result.choices["kind"].choice == label
    questions = {"kind": {"type": "choice", "instructions": ASKED, "criteria": criteria}}
    reply = ollama.Client(server.url).systemone(smolvlm, "", questions, images=[first_photo(label)])
    assert reply.answers["kind"].choice == label


@pytest.mark.slow
def test_teaching_from_folders(server):
    def run(*arguments):
        return json.loads(server.cli(*arguments, "--format", "json").stdout)

    train, test = real.shared("photos/train"), real.shared("photos/test")
    run("teach", "clothes", train)
    run("teach", "clothes:fp32", train, "--encoder", "dinov2:small")
    result = run("eval", "clothes", test, "--against", "clothes:fp32")
    print(result["questions"]["label"] | {"doubtful_labels": 0}, result["against"]["agreement"])
    assert result["questions"]["label"]["accuracy"] >= 0.85
    assert result["questions"]["label"]["answered"] >= 0.9
    assert result["against"]["agreement"]["label"]["same_answer"] >= 0.97
    Image.radial_gradient("L").save(file := io.BytesIO(), "WEBP")
    body = server.decide("clothes", "", images=[base64.b64encode(file.getvalue()).decode()])
    assert body["answers"]["label"]["abstain"] == "out_of_scope"
