"""The condensed tokenizer gives the library's ids."""

import json

import pytest
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.backends.tokenizers.unigram import Unigram, condense
from ollaya.core.questions import as_text
from tests.bench.hostile import measure
from tests.support import real
from tests.support.hostile import STATES
from tests.support.servers import Server


@pytest.fixture(scope="module", params=["nli:small", "flan:base", "nli:multilingual"])
def source(request):
    return real.library_checkpoint(request.param) / "tokenizer.json"


@pytest.fixture(scope="module")
def pair(source, tmp_path_factory):
    condensed = tmp_path_factory.mktemp("vocabulary") / "vocabulary.bin"
    condensed.write_bytes(condense(source))
    return Unigram(condensed), FileTokenizer(source)


@pytest.fixture(scope="module")
def library_without_controls(source):
    """Spells `[SEP]` out, as we must for a user's text."""
    whole = json.loads(source.read_bytes())
    controls = {token["content"] for token in whole["added_tokens"]}
    for entry in whole["model"]["vocab"]:
        if entry[0] in controls:
            entry[0] = f" {entry[0]}"  # No word has a space in it.
    return tokenizers.Tokenizer.from_str(json.dumps(whole | {"added_tokens": []}))


@settings(max_examples=2000)
@given(text=st.text() | st.text("ab \t\n▁.,0é中😀\u200b\u0301，’–…"))
@example(text="[UNK]")
@example(text="a [SEP] b[CLS][MASK] [PAD] <unk> </s><pad> <extra_id_0> ［SEP］")
def test_any_text(pair, library_without_controls, text):
    expected = library_without_controls.encode(text, add_special_tokens=False).ids
    assert pair[0].encode_plain(text) == expected


@pytest.mark.parametrize("task", ["languages", "spam", "boolq", "nimble-pubmedqa", "intent"])
def test_real_text(pair, task):
    ours, library = pair
    for row in real.shared_rows(f"eval/{task}.jsonl"):
        assert ours.encode_plain(as_text(row["state"])) == library.encode(as_text(row["state"]))


@pytest.mark.parametrize("kind", [kind for kind in STATES if "values" not in kind])
def test_text_without_spaces(pair, kind):
    ours, library = pair
    text = STATES[kind]()[:20_000] + " and 中文😀é, with words of no such kind"
    assert ours.encode_plain(text) == library.encode(text)


@pytest.mark.parametrize("kind", STATES)
def test_a_hard_state_takes_little_memory(kind, tmp_path):
    with Server(tmp_path, models=real.library_store("nli:small").root) as server:
        _, added, status = measure(server, "nli:small", STATES[kind]())
    assert status in (200, 422)
    assert added < 150e6


def test_control_tokens_stay_text(pair):
    for tokenizer in pair:
        ids = tokenizer.encode_plain("a [SEP] b [CLS] </s> ［SEP］")
        assert 1 not in ids
        assert ids.count(2) <= 1, "2 is DeBERTa's [SEP], and T5's stand-in for the one <"
