"""The condensed tokenizer gives the library's ids."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ollaya.decision.questions import as_text
from ollaya.engines.tokenizer import FileTokenizer
from ollaya.engines.unigram import Unigram, condense
from tests.bench.hostile import measure
from tests.support import real
from tests.support.hostile import STATES
from tests.support.servers import Server


@pytest.fixture(scope="module", params=["nli:small", "flan:base", "nli:multilingual"])
def pair(request, tmp_path_factory):
    source = real.library_checkpoint(request.param) / "tokenizer.json"
    condensed = tmp_path_factory.mktemp("vocabulary") / "vocabulary.bin"
    condensed.write_bytes(condense(source))
    return Unigram(condensed), FileTokenizer(source)


@settings(max_examples=2000, derandomize=True, deadline=None)
@given(text=st.text() | st.text("ab \t\n▁.,0é中😀\u200b\u0301，’–…"))
def test_any_text(pair, text):
    ours, library = pair
    assert ours.encode_plain(text) == library.encode(text)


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
