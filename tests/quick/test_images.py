import base64
import io
import struct
import zlib

import numpy as np
import png
import pytest

import ollaya
from ollaya.engines import patches
from ollaya.engines.images import Png, open_images
from ollaya.engines.vision_graphs import positions
from ollaya.errors import InvalidRequest
from ollaya.layouts.decider import ImageSettings
from tests.support import pictures

COLOUR = {
    "colour": {"type": "choice", "criteria": ["red", "green", "blue"]},
    "level": {"type": "score", "criteria": ["a", "b", "c"]},
}
KINDS = [(1, d) for d in (1, 2, 4, 8, 16)] + [
    (planes, depth) for planes in (2, 3, 4) for depth in (8, 16)
]


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("planes", "depth"), KINDS)
def test_every_colour_type_and_depth(planes, depth, interlace):
    samples = np.random.default_rng(0).integers(2**depth, size=(5, 11, planes))
    text = pictures.encoded(
        samples, greyscale=planes < 3, alpha=planes % 2 == 0, bitdepth=depth, interlace=interlace
    )
    eight_bit = samples >> 8 if depth == 16 else samples * {1: 255, 2: 85, 4: 17, 8: 1}[depth]
    np.testing.assert_array_equal(
        Png(text).pixels(), eight_bit[..., [0, 1, 2] if planes > 2 else [0, 0, 0]]
    )


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_with_transparency_in_a_data_url(depth):
    text = pictures.encoded(
        np.array([[[1], [0]]]), palette=[(9, 8, 7, 0), (1, 2, 3, 255)], bitdepth=depth
    )
    assert Png(f"data:image/png;base64,{text[:20]}\n{text[20:]}").pixels().tolist() == [
        [[1, 2, 3], [9, 8, 7]]
    ]


def handmade(width, height, inflated):
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    png.write_chunks(
        file := io.BytesIO(),
        [(b"IHDR", header), (b"IDAT", zlib.compress(inflated)), (b"IEND", b"")],
    )
    return base64.b64encode(file.getvalue()).decode()


BAD = {
    "not base64": "é!",
    "JPEG; convert it to PNG": base64.b64encode(b"\xff\xd8\xff\xe0").decode(),
    "not a PNG": "AAAA",
    "corrupt": handmade(4, 4, bytes(13)),
    "more data than": handmade(1, 1, bytes(20 << 20)),
    "shrink them": handmade(100_000, 100_000, b""),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_images(message):
    with pytest.raises(InvalidRequest, match=message):
        open_images([BAD[message]])[0].pixels()


def test_sizes_resizing_and_positions():
    settings = ImageSettings(**pictures.IMAGE)
    sizes = [
        patches.target_size(*size, settings)
        for size in [(30, 40), (240, 256), (750, 1000), (1024, 1024)]
    ]
    assert sizes == [(224, 320), (256, 256), (736, 992), (1024, 1024)]
    line = np.array([0, 100, 200, 255], np.uint8).reshape(1, 4, 1)
    assert [patches.resize(line, 1, width).ravel().tolist() for width in (6, 2)] == [
        [0, 41, 117, 186, 235, 255],
        [60, 221],
    ]
    assert positions(1, (1, 2)).T.tolist() == [
        [0, 0, 0],
        [1, 1, 1],
        [1, 1, 2],
        [3, 3, 3],
        [4, 4, 4],
    ]


def test_published_decider_graphs_answer_from_a_registry(registry, start_server, tmp_path):
    server, vision, text = (
        start_server(),
        pictures.publish_decider(registry, True),
        pictures.publish_decider(registry, False),
    )
    server.pull(vision)
    server.pull(text)
    assert "vision" in server.post("/api/show", {"model": vision}).json["capabilities"]
    blind = server.decide(vision, "what", COLOUR)
    for name, colour in {"red": (255, 0, 0), "blue": (0, 0, 255)}.items():
        seen = server.decide(vision, "what", COLOUR, images=[pictures.plain(colour)])
        assert (seen["answers"]["colour"]["choice"]) == (name)
        assert (seen["usage"]["input_tokens"] - blind["usage"]["input_tokens"]) == (2 * 72)
    assert sum(
        server.decide(text, list(range(9)), COLOUR)["answers"]["level"]["probabilities"].values()
    ) == pytest.approx(1, abs=1e-3)

    (picture := tmp_path / "green.png").write_bytes(base64.b64decode(pictures.plain((0, 255, 0))))
    assert (
        server.cli(
            "run",
            vision,
            "what",
            "--image",
            picture,
            "--ask",
            "x",
            "--choice",
            "red",
            "--choice",
            "green",
        ).stdout.split()[1]
        == "green"
    )
    with ollaya.load(vision, models=server.models) as model:
        assert model.decide("what", COLOUR, images=[picture]).answers["colour"].choice == "green"

    refusals = {
        "shrink it to fit 1024": {"images": [handmade(1920, 1080, b"")]},
        "crop it": {"images": [handmade(1000, 2, b"")]},
        "at most 1 images": {"images": ["AAAA"] * 2},
        "takes no images": {"model": text, "images": ["AAAA"]},
        "at most 10; split": {
            "questions": {"q": {"type": "choice", "criteria": list("abcdefghijk")}}
        },
    }
    for message, change in refusals.items():
        reply = server.post(
            "/api/decide", {"model": vision, "state": "", "questions": COLOUR} | change
        )
        assert (reply.status) == (422)
        assert message in reply.json["error"]
