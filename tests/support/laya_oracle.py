"""Compares a served Laya model with the authors' `laya` package."""

import pytest

from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
from ollaya.store.manifest import Kind
from ollaya.util.validation import validate
from tests.support.stores import store_at

TICKET = "I was charged twice, café [MASK] and [SEP] all. Refund me today!"
THREE_TYPES = {
    "team": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"billing": "Money", "tech": {"é": [1]}, "other": None},
    },
    "anger": {
        "type": "score",
        "instructions": "How angry?",
        "criteria": ["calm", "cross", "furious"],
    },
    "refund": {"type": "noul", "instructions": "The customer wants money back."},
    "sided": {
        "type": "noul",
        "instructions": "Is it urgent?",
        "criteria": {"true": "It cannot wait"},
    },
}
WORDY = "an option with a description that goes on for rather a long time " * 6
CASES = {
    "three types": (TICKET, THREE_TYPES),
    "JSON state": ({"from": "Zoë", "items": [1, 2.5, None, True], "body": TICKET}, THREE_TYPES),
    "empty state": ("", THREE_TYPES),
    "cut state": (TICKET * 90, THREE_TYPES),
    "cut conversation": ([f"Turn {n}. {TICKET}" for n in range(90)], THREE_TYPES),
    "JSON instructions": (TICKET, {"q": {"type": "noul", "instructions": {"règle": "€ rendus"}}}),
    "cut options": (
        TICKET,
        {
            "q": {
                "type": "choice",
                "instructions": WORDY * 3,
                "criteria": dict.fromkeys("abcdefghijkl", WORDY),
            }
        },
    ),
    "120 options": (
        TICKET,
        {
            "q": {
                "type": "choice",
                "instructions": "Which?",
                "criteria": {f"label {i}": WORDY for i in range(120)},
            }
        },
    ),
}


def assert_matches_authors(server, agent, name, state, questions):
    from laya.common import build_sequence

    store = store_at(server.models)
    model = store.model(store.settings.name(name))
    layout, tokenizer = (
        model.layout,
        FileTokenizer(store.blob_path(model.manifest.first(Kind.TOKENIZER))),
    )
    rows = layout.encode(Job(name, state, validate(questions, Questions)), tokenizer).rows
    sequences = [
        build_sequence(
            agent.tok,
            state,
            agent._to_internal(question),
            layout.max_len,
            layout.head_max_len,
            truncate_left=isinstance(state, list),
        )
        for question in questions.values()
    ]
    assert [(row.ids, list(row.markers)) for (row,) in rows] == sequences

    ours, theirs = (
        server.decide(name, state, questions, extras=["laya"]),
        agent.system_one(state, questions),
    )
    assert ours["usage"]["input_tokens"] == sum(len(ids) for ids, _ in sequences)
    for question, answer in ours["answers"].items():
        expected, key = (
            theirs["answers"][question],
            "noul" if answer["type"] == "noul" else "probabilities",
        )
        if state:
            assert answer[key] == pytest.approx(expected[key], abs=1e-3)
            assert answer["laya"]["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)
        else:
            assert answer["abstain"] == "unanswerable"
        assert answer["laya"]["act_probability"] == pytest.approx(
            expected["action"]["act_probability"], abs=1e-3
        )
