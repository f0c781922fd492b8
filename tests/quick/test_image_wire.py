"""Images as clients send them, on `/v1` and `/api/decide`."""

import base64
import json

import pytest

from ollaya.core import assets
from tests.support.stores import QUESTIONS
from tests.support.tiny_vision import COLOURS, photo

PLACE = f"<image:{'0a' * 16}>"
RED, BLUE = photo(COLOURS["red"]), photo(COLOURS["blue"], kind="WEBP")
ASKED = {"model": "smol", "state": "", "questions": QUESTIONS}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}


def text(data):
    return base64.b64encode(data).decode()


def parts(request, *images, end=b"--edge--\r\n"):
    named = [("request", json.dumps(request).encode()), *images]
    head = '--edge\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + data + b"\r\n" for name, data in named) + end


def with_asset(**asset):
    return ASKED | {"state": PLACE, "assets": {PLACE: {"type": "image", **asset}}}


def test_every_form_gets_the_pictures_answer(tiny_server):
    expected = tiny_server.decide(**ASKED, images=[text(RED)])["answers"]
    assert expected != tiny_server.decide(**ASKED, images=[text(BLUE)])["answers"]
    forms = [
        (ASKED | {"images": [text(RED)], "keep_alive": "ignored"}, None),
        (with_asset(format="jpeg", data_base64=text(RED)), None),
        (parts(with_asset(part="a", data_base64=text(BLUE)), ("a", RED)), MULTIPART),
    ]
    for body, headers in forms:
        assert tiny_server.post("/v1/systemone", body, headers).json["answers"] == expected


def test_a_question_has_the_same_answer_alone(tiny_server):
    given = {"images": [text(RED), text(BLUE)], "extras": ["logits"]}
    together = tiny_server.decide("smol", "my plan", QUESTIONS, **given)["answers"]
    for key, question in QUESTIONS.items():
        alone = tiny_server.decide("smol", "my plan", {key: question}, **given)["answers"]
        assert alone[key]["logits"] == pytest.approx(together[key]["logits"], abs=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (ASKED | {"model": "nli", "images": [text(RED)]}, "takes no images"),
        (parts(with_asset(part="a") | {"model": "nli"}, ("a", RED)), "takes no images"),
        (ASKED | {"images": [text(RED[:700])]}, "image 1 is a corrupt JPEG"),
        (with_asset(), "needs data_base64"),
        (with_asset(data_base64=text(RED)) | {"images": [text(RED)]}, "not both"),
        (with_asset(data_base64=text(RED)) | {"state": PLACE.replace("0a", "0b")}, "not sent"),
        (parts(with_asset(part="a")), "part that is missing"),
        (parts(ASKED, ("a", RED)), "no asset names"),
        (parts(ASKED, ("request", b"{}")), "same name"),
        (parts(with_asset(part="a"), ("a", RED), end=b""), "cut short"),
        (parts(ASKED, *((str(n), b"x") for n in range(17))), "more than 16 images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(tiny_server, body, message):
    reply = tiny_server.post("/v1/systemone", body, MULTIPART)
    assert reply.status == 422
    assert message in reply.json["error"]


def test_a_wrong_type_is_refused_before_a_model_is_loaded(store, start_server):
    server = start_server()
    assert server.post("/api/decide", ASKED | {"images": [text(b"GIF89a")]}).status == 422
    assert server.runners == []


@pytest.mark.parametrize(
    ("names", "state", "read"),
    [
        ([PLACE], {"photo": PLACE, "note": f"See {PLACE}."}, {"note": "See the image."}),
        ([PLACE], [PLACE], ""),
        (["photo"], "Is the photo sharp?", "Is the photo sharp?"),
        (
            ["a", "<b>"],
            {"x": "a", "y": "and <b>, a"},
            {"x": "image 1", "y": "and image 2, image 1"},
        ),
    ],
)
def test_placeholders_become_words(names, state, read):
    sent = {name: {"type": "image", "data_base64": "x"} for name in names}
    assert assets.as_images({"state": state, "assets": sent})["state"] == read
