"""Which fields a question reads. `tests/full/test_fields.py` has the answers on real weights."""

import shutil

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import ollaya
from fuzz.targets import field_paths
from ollaya.core.paths import Missing, resolve
from ollaya.core.questions import Question
from ollaya.core.results import Unanswerable
from ollaya.layouts.fields import objects, reading, relations
from ollaya.layouts.fields.records import Inventory
from tests.support import tiny

STATE = {
    "ticket": {"messages": [{"text": "It is broken."}, {"text": "Refund me."}], "status": "open"},
    "a.b": "A dotted key.",
    "claims": ["Cats fly.", "Dogs bark."],
    "sources": ["Dogs bark.", "Cats purr."],
    "question": "Why?",
    "command": "sudo reboot",
    "blank": " ",
}


def read(instructions, relation=None, state=STATE):
    """Return a noul's reading, and the wordings that were put to a recogniser of one relation."""
    wordings = []

    def recognise(wording):
        wordings.append(wording.replace(relations.FIRST, "X").replace(relations.SECOND, "Y"))
        yield from ()
        return relations.RELATIONS.get(relation)

    question = Question("q", "noul", instructions, {"false": None, "true": None})
    with pytest.raises(StopIteration) as done:
        next(reading.read(question, state, recognise))
    return done.value.value, wordings


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("ticket.messages[1].text", "Refund me."),
        ("ticket.messages[-2].text", "It is broken."),
        ("ticket.messages.0.text", "It is broken."),
        ("$.ticket['status']", "open"),
        ("state.claims[0]", "Cats fly."),
        ("a.b", "A dotted key."),
        ("ticket.messages[2].text", Missing.MISSING),
        ("claims[0].text", Missing.MISSING),
        ("rm -rf", Missing.MISSING),
    ],
)
def test_a_path_resolves(path, value):
    assert resolve(path, STATE) == value


@pytest.mark.parametrize(
    ("asked", "instructions", "state"),
    [
        ("Is `ticket.messages[1].text` rude?", "Is the text rude?", "Refund me."),
        ("Is ticket.messages[0].text rude?", "Is the text rude?", "It is broken."),
        ("Is the `ticket.status` open?", "Is the status open?", {"status": "open"}),
        ("Is `claims[0]` a question?", "Is the text a question?", "Cats fly."),
        ("Does `command` use `ssh`?", "Does the text use `ssh`?", "sudo reboot"),
        ("Does it use `sudo`?", "Does it use `sudo`?", STATE),
        ("Is the command safe?", "Is the command safe?", STATE),
        ({"question": "Is it about `topic`?", "topic": "pets"}, "Is it about pets?", STATE),
        ({"question": "Is it late?", "note": "We shut at 5."}, "Is it late? We shut at 5.", STATE),
    ],
)
def test_a_question_reads_what_it_names(asked, instructions, state):
    found, _ = read(asked)
    assert found.unanswerable is None
    assert found.question.instructions == instructions
    assert found.state == state


def test_beside_a_plain_text_backticks_hold_code():
    found, _ = read("Does it call `main`?", state="print(1)")
    assert found.unanswerable is None
    assert found.state == "print(1)"


@pytest.mark.parametrize(
    "asked",
    [
        "Is `body` rude?",
        "Is `ticket.body` rude?",
        "Is claims[2] rude?",
        "Is `blank` rude?",
        "Is `claims[0]` supported by `policy`?",
    ],
)
def test_a_path_that_leads_nowhere_is_not_answered(asked):
    assert read(asked, "follows")[0].unanswerable is Unanswerable.NO_FIELD


@pytest.mark.parametrize(
    "asked",
    [
        "Does `claims[1]` follow from `sources`?",
        "Does claims[1] follow from sources?",
        {"question": "Does `mine` follow from `sources`?", "mine": "Dogs bark."},
    ],
)
def test_two_fields_make_a_pair(asked):
    found, wordings = read(asked, "follows")
    assert wordings == ["Does X follow from Y?"]
    assert found.pair == ("Dogs bark.", "Dogs bark.\nCats purr.")


def test_an_unknown_relation_abstains_only_between_explicit_paths():
    unknown, _ = read("Is `command` longer than `question`?")
    assert unknown.unanswerable is Unanswerable.NO_RELATION
    whole, _ = read("Is the command longer than the question?")
    assert whole.unanswerable is None
    assert whole.state == STATE


@pytest.mark.parametrize(("relation", "is_negated"), [("implies", False), ("contradicts", True)])
def test_a_claim_after_a_colon_is_asked_of_its_field(relation, is_negated):
    found, _ = read("Does `command` do this: restarts the machine?", relation)
    assert found.question.instructions == "The text restarts the machine."
    assert found.is_negated is is_negated


def test_an_exclusion_counts_against_its_option_and_an_example_for_it():
    options = {"a": {"what": "Bills", "not_for": "Refunds", "examples": ["Invoice?"]}, "b": "Bugs"}
    found = objects.expanded(Question("q", "choice", "", options))
    assert list(found.question.options.values()) == ["Bills", "Bugs", "Invoice?", "Refunds"]
    assert found.joined([1, 2, 0, 0]) == [1, 2]
    assert found.joined([1, 2, 5, 0]) == [5, 2]
    assert found.joined([3, 2, 0, 4]) == [1, 2]


def test_records_become_sentences_and_messages_do_not():
    record = {"name": "Oven", "state": "180", "unit": "°C", "room_name": "Kitchen"}
    inventory = Inventory.of({"now": "noon", "things": [record]})
    assert inventory.text(inventory.records) == "now: noon\nOven is 180 °C (room name: Kitchen)."
    chat = [{"role": role, "content": "Hello"} for role in ["user", "assistant"] * 5]
    assert Inventory.of({"messages": chat}) is None


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [
                *"` .[]:?0-$'\"",
                "`text`",
                "`items[0]`",
                "items",
                "text",
                "Is ",
                ": ",
                relations.FIRST,
            ]
        ),
        max_size=14,
    )
)
def test_any_question_can_be_read(parts):
    field_paths(f"{''.join(parts)}\nSome words".encode())


def test_an_encoder_answers_about_a_field_as_about_its_text(tiny_root):
    text = " ".join(tiny.WORDS[20:26])
    criteria = tiny.WORDS[18:22]
    with ollaya.load("encoder", models=tiny_root / "models") as model:
        alone = model.decide(text, {"q": {"type": "choice", "criteria": criteria}})
        questions = {
            key: {"type": "choice", "instructions": f"What is `a.{key}`?", "criteria": criteria}
            for key in ("q", "missing")
        }
        nested = model.decide({"a": {"q": text}, "b": " ".join(tiny.WORDS[30:40])}, questions)
    assert nested.answers["q"] == alone.answers["q"]
    assert nested.answers["missing"].abstain == "unanswerable"
    assert set(nested.answers["missing"].probabilities.values()) == {0.25}


def test_long_data_is_not_repeated_for_each_mention():
    found, _ = read({"question": "Is it `a`? " * 150, "a": "word " * 10_000})
    assert len(found.question.instructions) < 60_000


def test_a_taught_model_reads_the_field_that_a_new_wording_names(tmp_path, tiny_root):
    shutil.copytree(tiny_root / "models", tmp_path / "models")
    rows = [
        {"text": " ".join(tiny.WORDS[at : at + 4]), "side": "low" if at < 24 else "high"}
        for at in range(12, 36)
    ]
    ollaya.teach("sides", rows, label="side", encoder="encoder", models=tmp_path / "models")
    asked = {"type": "choice", "instructions": "Which is `a[1]`?", "criteria": ["low", "high"]}
    with ollaya.load("sides", models=tmp_path / "models") as model:
        nested = model.decide({"a": [rows[0]["text"], rows[-1]["text"]]}, {"side": asked})
        alone = model.decide(rows[-1]["text"])
    assert nested.answers["side"].probabilities == alone.answers["side"].probabilities
    assert nested.usage == alone.usage


@pytest.mark.parametrize(
    ("asked", "keys"),
    [
        ("Is `command` or `question` rude?", ["command", "question"]),
        ("Given `command` and the `question`, is it safe?", ["command", "question"]),
        ("Is the command about the ticket?", list(STATE)),
    ],
)
def test_two_fields_in_one_question_need_not_be_a_pair(asked, keys):
    found, wordings = read(asked, "relevant")
    assert wordings == []
    assert list(found.state) == keys
