"""What would make `teach`'s figures mislead, on the tiny encoder."""

import random

import numpy as np
import pytest

import ollaya
from ollaya.layouts.taught import negation
from ollaya.teaching.fitting import ridge
from ollaya.util import machine
from tests.support import tiny


@pytest.fixture
def teach(store):
    def teach(rows, **options):
        options = {"column": "text", "label": "y", "encoder": "encoder"} | options
        return ollaya.teach("taught", rows, models=store.root, **options)

    return teach


def sentences(count):
    chance = random.Random(0)
    return [" ".join(chance.sample(tiny.WORDS, 7)) for _ in range(count)]


@pytest.mark.parametrize("endings", [["1 2", "no. 345", "6"], ["A", "B", "is C"]])
def test_near_copies_do_not_make_random_labels_look_learnt(teach, endings):
    rows = [
        {"text": f"{text} {ending}", "y": "ab"[index % 2]}
        for index, text in enumerate(sentences(30))
        for ending in endings
    ]
    report = teach(rows)
    assert report.details["near_copies"] == 90
    assert report.questions["y"].accuracy < 0.7
    assert "no better than guessing" in report.warnings[0]


def test_a_class_of_one_template_is_taught_with_a_warning(teach):
    texts = sentences(2)
    report = teach([{"text": f"{texts[n % 2]} {n}", "y": "ab"[n % 2]} for n in range(20)])
    assert report.questions["y"].accuracy == 1
    assert "the rows of a, b are near-copies" in report.warnings[0]


@pytest.mark.parametrize("landmarks", [12, 3])
def test_a_groups_scores_are_those_of_a_fit_without_it(landmarks):
    chance = np.random.default_rng(0)
    points, targets = chance.normal(size=(12, 4)), chance.normal(size=(12, 2))
    kernel = np.exp(-((points[:, None] - points[:landmarks]) ** 2).sum(axis=2) / 4)
    group, rest, own = np.arange(7, 12), np.arange(7), np.arange(landmarks)
    weights = np.linalg.solve(
        kernel[rest].T @ kernel[rest] + 0.2 * kernel[own], kernel[rest].T @ targets[rest]
    )
    found = ridge.Ridge(kernel, own, targets).leave_one_out(0.2, [group])
    np.testing.assert_allclose(found[group], kernel[group] @ weights, atol=1e-4)


@pytest.mark.parametrize("outcomes", [("kept", "closed"), ("kept {}", "closed on day {}")])
def test_a_column_that_gives_the_label_away_is_named(teach, outcomes):
    rows = [
        {"text": text, "plan": "abc"[n % 3], "outcome": outcomes[n % 2].format(n), "y": n % 2}
        for n, text in enumerate(sentences(18))
    ]
    leaks = [each for each in teach(rows, column=()).warnings if "alone decides" in each]
    assert len(leaks) == 1
    assert "the column outcome" in leaks[0]


def test_a_rare_class_is_judged_by_its_own_figures(teach):
    texts = sentences(65)
    rows = [{"text": text, "y": "no"} for text in texts[:60]]
    rare = [{"text": f"Q Z Q X {text[:12]} Q Z X Z", "y": "yes"} for text in texts[60:]]
    report = teach([*rows, *rare])
    assert report.questions["y"].classes["true"] == {"rows": 5, "recall": 1, "precision": 1}
    assert not any("guessing" in each for each in report.warnings)
    report = teach([*rows, *({"text": text, "y": "yes"} for text in texts[60:])])
    assert report.questions["y"].accuracy > 0.9
    assert any("guessing" in each for each in report.warnings)


def test_too_many_rows_for_the_memory_are_refused_before_encoding(teach, monkeypatch):
    monkeypatch.setattr(machine, "available_here", lambda: 300_000_000)
    stages = []
    with pytest.raises(ollaya.OllayaError, match=r"30,000 rows needs about [\d,]+ MB.*300 MB is"):
        teach([{"text": str(n), "y": n % 2} for n in range(30_000)], progress=stages.append)
    assert stages == []


TAUGHT = [
    ["Send me the newsletter.", "Sign me up for the newsletter.", "I want your weekly offers."],
    ["My parcel has not arrived.", "It never arrived.", "The box didn't arrive, again."],
]


@pytest.mark.parametrize(
    ("text", "option", "is_contradicted"),
    [
        ("Don’t send me the newsletter.", 0, True),
        ("I never asked for your offers", 0, True),
        ("I am not a customer, but send me the newsletter.", 0, False),
        ("The newsletter, please.", 0, False),
        ("It arrived today.", 1, True),
        ("My parcel still hasn't arrived.", 1, False),
    ],
)
def test_a_text_that_turns_round_an_options_words(text, option, is_contradicted):
    rows = [(negation.polarity(row), index) for index, own in enumerate(TAUGHT) for row in own]
    cues = negation.cues_by_option(rows, 2)[option]
    assert negation.contradicts(negation.polarity(text), cues) == is_contradicted
