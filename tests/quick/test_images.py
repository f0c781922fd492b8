import base64
import io
import struct
import warnings
import zlib

import numpy as np
import png
import pytest
from PIL import Image, ImageOps, PngImagePlugin

import ollaya
from ollaya.api.model import _encoded
from ollaya.backends.images import pixels
from ollaya.backends.onnx.decoder_graph import coordinates
from ollaya.layouts.encoders.patch_grid import ImageSettings
from ollaya.util import limits
from ollaya.util.errors import InvalidRequest
from ollaya.util.imagefiles import decoding, open_images, read_header
from tests.support import pictures
from tests.support.tiny_vision import photo

COLOUR = {
    "colour": {"type": "choice", "criteria": ["red", "green", "blue"]},
    "level": {"type": "score", "criteria": ["a", "b", "c"]},
}
KINDS = [(1, d) for d in (1, 2, 4, 8, 16)] + [
    (planes, depth) for planes in (2, 3, 4) for depth in (8, 16)
]


def decoded(text):
    return pixels(open_images([text])[0])


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("planes", "depth"), KINDS)
def test_every_colour_type_and_depth(planes, depth, interlace):
    samples = np.random.default_rng(0).integers(2**depth, size=(5, 11, planes))
    text = pictures.encoded(
        samples, greyscale=planes < 3, alpha=planes % 2 == 0, bitdepth=depth, interlace=interlace
    )
    eight_bit = samples >> 8 if depth == 16 else samples * {1: 255, 2: 85, 4: 17, 8: 1}[depth]
    colours = eight_bit[..., [0, 1, 2] if planes > 2 else [0, 0, 0]]
    opacity = eight_bit[..., -1:] / 255 if planes % 2 == 0 else 1
    np.testing.assert_allclose(decoded(text), colours * opacity + 255 * (1 - opacity), atol=0.51)


@pytest.mark.parametrize(("planes", "depth"), [kind for kind in KINDS if kind[0] % 2])
def test_a_colour_that_stands_for_transparent_is_white(planes, depth):
    clear = min(2**depth - 2, 0x1234)
    samples = np.array([[[clear] * planes, [1] * planes]])
    text = pictures.encoded(
        samples, greyscale=planes == 1, bitdepth=depth, transparent=(clear,) * planes
    )
    opaque = {1: 255, 2: 85, 4: 17, 8: 1, 16: 0}[depth]
    assert decoded(text).tolist() == [[[255] * 3, [opaque] * 3]]


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_a_transparent_webp_or_pillow_image_is_blended_too():
    picture = Image.new("RGBA", (32, 16))
    picture.paste((0, 0, 0, 255), (16, 0, 32, 16))
    webp = base64.b64encode(saved(picture, "WEBP")).decode()
    for text in webp, _encoded(picture):
        np.testing.assert_allclose(decoded(text)[8, [2, 29]], [[255] * 3, [0] * 3], atol=3)


NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 56, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("kind", "options", "ending"),
    [
        ("JPEG", {}, 2),
        ("JPEG", {"restart_marker_rows": 1}, 2),
        ("JPEG", {"progressive": True}, 2),
        ("PNG", {}, 12),
    ],
)
def test_a_file_may_lack_its_end_marker_but_none_of_its_picture(kind, options, ending):
    data = saved(NOISE, kind, **options)
    for missing in range(1, ending + 1):
        np.testing.assert_array_equal(
            pixels(read_header(data[:-missing])), pixels(read_header(data))
        )
    for missing in range(ending + 4, len(data) // 4, 7):
        with pytest.raises(InvalidRequest, match="corrupt"):
            pixels(read_header(data[:-missing]))


def test_a_photo_of_fifty_megapixels_is_read_at_a_reduced_size():
    data = saved(Image.new("L", (8160, 6144), 200), "JPEG")
    (image,) = open_images([base64.b64encode(data).decode()])
    np.testing.assert_allclose(pixels(image, (8, 8)), np.full((8, 8, 3), 200), atol=1)


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "PNG"])
def test_an_orientation_in_xmp(kind, orientation):
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'
    (notes := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp)
    data = saved(NOISE, kind, xmp=xmp.encode(), pnginfo=notes)
    image = read_header(data)
    assert image.orientation == orientation
    np.testing.assert_array_equal(
        pixels(image), ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    )


def test_a_large_photo_is_answered_and_as_much_text_is_not(tiny_server):
    # A JPEG ends at its end marker, and phones put more behind that.
    large = base64.b64encode(photo((50, 50, 50)) + bytes(limits.BODY_BYTES)).decode()
    assert tiny_server.decide("smol", "", COLOUR, images=[large])["answers"]
    body = {"model": "smol", "state": large, "images": [pictures.plain((0, 0, 0))]}
    assert tiny_server.post("/api/decide", body).error == (413, "REQUEST_TOO_LARGE")


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_with_transparency_in_a_data_url(depth):
    text = pictures.encoded(
        np.array([[[1], [0]]]), palette=[(9, 8, 7, 0), (1, 2, 3, 255)], bitdepth=depth
    )
    assert decoded(f"data:image/png;base64,{text[:20]}\n{text[20:]}").tolist() == [
        [[1, 2, 3], [255, 255, 255]]
    ]


def handmade(width, height, inflated):
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    png.write_chunks(
        file := io.BytesIO(),
        [(b"IHDR", header), (b"IDAT", zlib.compress(inflated)), (b"IEND", b"")],
    )
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "PNG"])
def test_an_image_is_turned_upright(kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    image = read_header(data := photo((100, 100, 100), kind=kind, exif=exif))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert image.upright_size == expected.size
    np.testing.assert_array_equal(pixels(image), expected)


@pytest.mark.parametrize(("mode", "kind"), [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "WEBP")])
def test_other_kinds_of_colour_at_a_reduced_scale(mode, kind):
    Image.new("RGB", (400, 300), (90, 90, 90)).convert(mode).save(file := io.BytesIO(), kind)
    small = pixels(read_header(file.getvalue()), (20, 10))
    np.testing.assert_allclose(small, np.full((10, 20, 3), 90), atol=2)


def jpeg_claiming(side):
    data = photo((50, 50, 50))
    start = data.index(b"\xff\xc0") + 5
    return data[:start] + struct.pack(">HH", side, side) + data[start + 4 :]


def webp_claiming(side):
    data = photo((50, 50, 50), kind="WEBP")
    return data[:26] + struct.pack("<HH", side, side) + data[30:]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("é!", "not base64"),
        ("AAAA", "not a JPEG, a PNG or a WebP"),
        (b"\xff\xd8\xff\xe0", "corrupt JPEG"),
        (photo((50, 50, 50))[:-100], "corrupt JPEG"),
        (photo((50, 50, 50), kind="WEBP")[:-100], "corrupt WebP"),
        (handmade(4, 4, bytes(13)), "corrupt PNG"),
        (handmade(1, 1, bytes(20 << 20)), "more data than"),
        (photo((50, 50, 50)) + b"\xff\xda" * 1000, "scans"),
        (handmade(100_000, 100_000, b""), "shrink them"),
        (handmade(1, 2_000_000, b""), "a side of more than"),
        (jpeg_claiming(17_000), "shrink them"),
        (jpeg_claiming(65_000), "shrink them"),
        (webp_claiming(6000), "shrink them"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_bad_images(data, message):
    with pytest.raises(InvalidRequest, match=message):
        decoded(data if isinstance(data, str) else base64.b64encode(data).decode())


def test_decoding_leaves_the_programs_warnings_alone():
    filters = list(warnings.filters)
    # As two threads would, whose work overlaps.
    first, second = decoding("PNG", 0), decoding("PNG", 1)
    for step in first.__enter__, second.__enter__:
        step()
    for each in first, second:
        each.__exit__(None, None, None)
    assert warnings.filters == filters


def test_sizes_and_positions():
    settings = ImageSettings(**pictures.IMAGE)
    sizes = [
        settings.target_size(*size) for size in [(30, 40), (240, 256), (750, 1000), (1024, 1024)]
    ]
    assert sizes == [(224, 320), (256, 256), (736, 992), (1024, 1024)]
    assert coordinates(np.arange(5), (1, 2)).tolist() == [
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
        assert seen["answers"]["colour"]["choice"] == name
        assert seen["usage"]["input_tokens"] - blind["usage"]["input_tokens"] == 2 * 72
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
        assert reply.status == 422
        assert message in reply.json["error"]
