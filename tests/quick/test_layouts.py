import pytest

from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
from ollaya.layouts import LAYOUTS
from ollaya.layouts.decoders.llm_logits import SYSTEM
from ollaya.layouts.decoders.winnow import safe
from ollaya.sources import library
from ollaya.util.errors import InvalidRequest, TooManyOptions
from ollaya.util.validation import validate
from tests.support.released import earlier_decision

TEAM = {
    "type": "choice",
    "instructions": "Which team?",
    "criteria": {"billing": "refunds", "other": None},
}


class Words:
    """Each word is its own id, so that rows can be read."""

    start = []  # noqa: RUF012
    encode = encode_plain = staticmethod(str.split)
    decode = staticmethod(" ".join)


class Characters(Words):
    encode = encode_plain = staticmethod(list)
    decode = staticmethod("".join)


def layout_of(decision):
    return validate(decision, LAYOUTS[decision["layout"]])


def library_layout(name, **changes):
    return layout_of(library.entry(*name.split(":"))["decision"] | changes)


def pairs_layout(name, **changes):
    return layout_of(earlier_decision(name) | changes)


def rows(layout, state, question, tokenizer=Words, images=()):
    job = Job("m", state, validate({"q": question}, Questions), images)
    return next(iter(layout.encode(job, tokenizer).rows))


def first_pass(layout, state, question):
    """The text of a decoder's prefix, and its one row."""
    job = Job("m", state, validate({"q": question}, Questions))
    asked = next(layout.decide(job, {"main": Characters}))
    (row,) = asked.rows
    return "".join(asked.prefix.ids), row


def texts(found):
    return [" ".join(map(str, row.ids)) for row in found]


def test_nli_hypotheses():
    nli = pairs_layout("nli:deberta-v3-large")
    assert texts(rows(nli, "s", TEAM)) == [
        '1 s 2 The answer to "Which team?" is: billing: refunds 2',
        '1 s 2 The answer to "Which team?" is: other 2',
    ]
    assert texts(rows(nli, {"é": 1}, {"type": "noul", "instructions": "{label}"})) == [
        '1 {"é": 1} 2 {label} 2'
    ]
    assert texts(rows(nli, "", {"type": "noul", "criteria": {"true": "t", "false": "f"}})) == [
        "1 2 f 2",
        "1 2 t 2",
    ]
    assert texts(rows(nli, "", {"type": "noul"})) == ["1 2 q 2"]


@pytest.mark.parametrize(
    ("question", "hypotheses", "logits"),
    [
        ({"criteria": {"True": "t"}}, ["t"], [1, 5]),
        ({"instructions": "i", "criteria": {"true": "t"}}, ["t"], [1, 5]),
        ({"criteria": {"FALSE": "f"}}, ["f"], [5, 1]),
        ({"instructions": "i", "criteria": {"false": "f"}}, ["f", "i"], [5, 5]),
        ({"criteria": {"False": "f", "True": "t"}}, ["f", "t"], [5, 5]),
    ],
)
def test_a_noul_uses_whichever_sides_are_described(question, hypotheses, logits):
    nli, noul = pairs_layout("nli:small"), {"type": "noul", **question}
    assert [row.ids[-2] for row in rows(nli, "", noul)] == hypotheses
    (parsed,) = validate({"q": noul}, Questions)
    assert nli.read(parsed, [[[1, 5, 0]]] * len(hypotheses)).values == logits


@pytest.mark.parametrize(
    ("state", "hypothesis", "kept"), [(4, 3, 4), (5, 3, 4), (0, 7, 0), (1, 7, None), (0, 8, None)]
)
def test_nli_cuts_only_the_state(state, hypothesis, kept):
    asked = (
        pairs_layout("nli:small", max_len=10),
        "s " * state,
        {"type": "noul", "instructions": "h " * hypothesis},
    )
    if kept is None:
        with pytest.raises(InvalidRequest):
            rows(*asked)
    else:
        (row,) = rows(*asked)
        assert row.ids.count("s") == kept
        assert row.ids.count("h") == hypothesis
        assert row.truncated == (kept < state)


@pytest.mark.parametrize(
    ("asked", "judged", "as_a_base"),
    [
        ("Does the app not start?", "The app does not start.", "The app nots start."),
        ("Is it urgent? Count only outages.", "It is urgent. Count only outages.", "It is urgent."),
        (
            "Is the shop open right now?",
            "Is the shop open right now?",
            "The shop is open right now.",
        ),
    ],
)
def test_a_stored_model_is_asked_in_sound_english_unless_it_is_a_base(asked, judged, as_a_base):
    noul, stored = {"type": "noul", "instructions": asked}, earlier_decision("nli:base")
    assert texts(rows(layout_of(stored), "x", noul))[0].endswith(f" {judged} 2")
    encoder = library.entry("minilm", "l6")["decision"]
    taught = {"layout": "taught-kernel-v1", "questions": {"q": noul}, "encoder": encoder}
    base = layout_of(taught | {"base": stored, "sharpness": 1}).base
    assert texts(rows(base, "x", noul))[0].endswith(f" {as_a_base} 2")


def test_nli_refuses_a_template_with_an_unknown_placeholder():
    templates = earlier_decision("nli:small")["templates"] | {"noul_single": "{label}"}
    with pytest.raises(InvalidRequest, match="label"):
        pairs_layout("nli:small", templates=templates)


def test_laya_sequence_and_budgets():
    laya = library_layout("laya:en")
    (row,) = rows(laya, "charged[MASK]twice", TEAM)
    assert texts([row]) == [
        "50281 choice question: Which team? 50282 50284 billing: "
        "refunds 50284 other 50282 charged twice 50282"
    ]
    assert row.markers == [6, 9]
    (row,) = rows(
        laya,
        "s " * 600,
        {
            "type": "choice",
            "instructions": "i " * 30,
            "criteria": dict.fromkeys("abcdefghijkl", "d " * 20),
        },
    )
    assert row.markers == list(range(26, 181, 14))
    assert row.ids.count("s") == 316
    assert len(row.ids) == 512
    assert row.truncated is True


def test_laya_fits_126_long_options():
    def asking(count):
        return (
            library_layout("laya:en"),
            "s",
            {
                "type": "choice",
                "instructions": "i " * 30,
                "criteria": {str(n): "d " * 9 for n in range(count)},
            },
        )

    assert len(rows(*asking(126))[0].ids) == 512
    with pytest.raises(TooManyOptions) as refusal:
        rows(*asking(127))
    assert refusal.value.issues[0].ctx == {"options": 127, "model": "m"}


def test_flan_spells_json_as_lines_and_keeps_the_question_when_it_cuts():
    flan = library_layout("flan:base", max_len=40)
    assert (
        "user name: Ann tags: a tags: b n: null"
        in texts(rows(flan, {"user": {"name": "Ann"}, "tags": ["a", "b"], "n": None}, TEAM))[0]
    )
    (row,) = rows(flan, "s " * 99, TEAM)
    assert len(row.ids) == 40
    assert row.truncated is True
    assert "other" in row.ids


def test_winnow_writes_json_as_its_authors_do():
    assert (
        safe({"a": ["<é>", 1e15, 1.5e15, 2**64, 0.1, None]})
        == '{"a":["\\u003cé>",1e+15,1.5e+15,1.8446744073709552e+19,0.1,null]}'
    )


def test_winnow_shares_the_state_and_cuts_it_to_its_budget():
    prefix, row = first_pass(library_layout("winnow:e4b", max_state_tokens=4), "abcdefgh", TEAM)
    assert prefix.endswith('user\nState:\n"abc\n')
    assert (
        "".join(row.ids)
        == '\nQuestion: "Which team?"\nOptions:\nA: "billing: refunds"\nB: "other"\n'
        "Return the correct letter label.<turn|>\n<|turn>model\nAnswer:\n"
    )
    assert row.labels == [236776, 236799]
    assert row.truncated is True


def test_llm_logits_lists_yes_first_and_answers_false_first():
    table = {"strings": ["A", "B"], "ids": [1, 2]}
    decision = {
        "layout": "llm-logits-v1",
        "system": SYSTEM,
        "add_bos": False,
        "max_state_tokens": 9,
        "llama": {"n_ctx": 999},
    }
    layout = layout_of(
        decision
        | {
            "template": {"pre": "<s>", "mid": "<u>", "post": "<a>"},
            "labels": dict.fromkeys(("choice", "score", "noul"), table),
        }
    )
    question = {"type": "noul", "instructions": "Is it?", "criteria": {"false": "never"}}
    prefix, row = first_pass(layout, "x", question)
    assert prefix == f"<s>{SYSTEM}<u>State:\nx\n\nQuestion: "
    assert (
        "".join(row.ids) == "Is it?\nOptions:\nA. Yes\nB. No: "
        "never\nAnswer with the label of the correct option only.<a>"
    )
    assert layout.read(validate({"q": question}, Questions)[0], [[[7.0, 3.0]]]).values == [3.0, 7.0]


def test_every_library_entry_is_a_well_formed_model():
    from ollaya.core.names import ModelName

    for text in [*library.names(), "laya:en-int8", "nli:small-fp16"]:
        name = ModelName.parse(text)
        # These are put together from the hub's files, as tests/full/test_hub_models.py does.
        if name.model in ("coba", "gliclass"):
            continue
        model, _ = library.recipe(name).build(name)
        assert model.router or model.format == "gguf" or model.is_built_here, text
        assert model.context_length == model.config.context_length
    assert not any(
        library.recipe(ModelName.parse(text))
        for text in ("laya:xl", "winnow:e4b-int8", "acme/laya", "laya:latest-int8")
    )
