"""Which models have known cases. `tests/full` runs the cases on real weights."""

import json

import pytest

from ollaya.core.names import ModelName
from ollaya.sources import library, self_test
from ollaya.store.progress import Progress
from ollaya.util.errors import SelfTestFailed

KNOWN = json.loads(self_test.KNOWN_ANSWERS.read_bytes())
CASES = [*KNOWN["cases"], *KNOWN["likenesses"]]
NAMES = [each["name"] for each in library.catalogue() if ":" in each["name"]]


@pytest.mark.parametrize("name", NAMES)
def test_every_library_model_is_known_by_its_weights(name):
    pinned = library._recipe(library.entry(*name.split(":")))
    assert library.name_of(pinned.files, pinned.config["family"]) == name.replace(
        "e4b-vision", "e4b"
    )
    assert library.name_of(pinned.files, "taught") is None
    assert len(KNOWN["expected"].get(name.partition(":")[0], KNOWN["expected"].get(name))) >= 2


@pytest.mark.parametrize(
    ("name", "count"), [("nli", 11), ("encoder", 4), ("smol", 13), ("dino", 2)]
)
def test_each_kind_gets_the_cases_that_it_can_take(store, name, count):
    assert (
        len(self_test.find(store, store.model(ModelName.parse(name)), CASES, Progress())) == count
    )


def test_random_weights_fail(store, monkeypatch):
    monkeypatch.setattr(self_test, "library_name", lambda _: "nli:base")
    with pytest.raises(SelfTestFailed, match="in the case"):
        self_test.check(store, store.model(ModelName.parse("nli")), Progress())


def test_the_command_says_when_a_model_has_none(tiny_server):
    result = tiny_server.cli("verify", "--answers", "nli", check=False)
    assert result.returncode == 1
    assert "not a library model" in result.stderr
