import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ollaya.core.names import BadName, ModelName, Registry

HEX = "ab" * 32


@pytest.mark.parametrize(
    ("typed", "shortest"),
    [
        (" Laya ", "laya:latest"),
        ("ollaya.dev/library/laya:EN", "laya:en"),
        ("acme/triage", "acme/triage:latest"),
        ("http://localhost:8080/library/m:t", "localhost:8080/library/m:t"),
        ("https://huggingface.co/Owner/Repo:Q8_0", "hf.co/owner/repo:q8_0"),
        (f"m@sha256:{HEX}", f"m@sha256:{HEX}"),
        (f"m:sha256-{HEX}", f"m@sha256:{HEX}"),
        (f"m:t@sha256:{HEX}", f"m:t@sha256:{HEX}"),
    ],
)
def test_shortest_form(typed, shortest):
    assert str(ModelName.parse(typed)) == shortest


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "a b",
        "..",
        "../a",
        "a/../b",
        "../a/b",
        "a/b/c/d",
        "m:",
        ":t",
        "m:a:b",
        "m@sha256:12",
        "x" * 81,
        "file://a/b/c",
        "http://m",
        "h:99999/a/b",
        "\u212a",
    ],
)
def test_refused(typed):
    with pytest.raises(BadName):
        ModelName.parse(typed)


def test_a_target_inherits_what_it_leaves_out():
    router = ModelName.parse("http://localhost:1/acme/router")
    assert [str(router.sibling(text)) for text in ("m", "other/m", "ollaya.dev/library/m")] == [
        "localhost:1/acme/m:latest",
        "localhost:1/other/m:latest",
        "m:latest",
    ]
    assert router.sibling("m").registry.scheme == "http"


def test_the_configured_registry_is_left_out_and_keeps_its_scheme():
    home = Registry.parse("http://box:5000/")
    name = ModelName.parse("box:5000/library/m", home)
    assert str(name) == "m:latest"
    assert name.registry.url == "http://box:5000"


@given(st.from_regex(r"([a-z.]{1,4}/){0,2}[a-z._-]{1,4}(:[a-z._-]{1,3})?", fullmatch=True))
@example("ollaya.dev/library/a:latest")
@example("a.b/c/d")
def test_a_name_survives_being_printed(text):
    try:
        name = ModelName.parse(text)
    except BadName:
        return
    assert ModelName.parse(str(name)) == ModelName.parse(name.full) == name
