"""The kernel head's arithmetic, on made-up vectors."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollaya.layouts.taught.spelling import NgramIndex, grams, grams_of_each
from ollaya.teaching.fitting import ridge


def problem(labels, x, options, *, ordered=False, kept=None):
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    own = np.arange(kept or len(x))
    similarities = np.exp(1.5 * (x @ x[own].T - 1)).astype(np.float32)
    rows = np.arange(len(x))
    targets = np.eye(options)[labels]
    return ridge.Problem(similarities, rows, own, own, targets, len(x), ordered, rows)


def test_a_head_reads_only_its_rows_and_leaves_the_kernel_for_the_next_question():
    chance = np.random.default_rng(0)
    posed = problem(chance.integers(3, size=40), chance.normal(size=(40, 20)), 3, kept=15)
    rows = chance.permutation(60)[:40]
    among_others = np.full((60, 15), np.nan, np.float32)
    among_others[rows] = posed.kernel
    found = ridge.fit_head(posed._replace(kernel=among_others, rows=rows), seed=1)
    np.testing.assert_array_equal(among_others[rows], posed.kernel)
    np.testing.assert_allclose(found.held_out, ridge.fit_head(posed, seed=1).held_out, atol=1e-6)


@pytest.mark.parametrize("kept", [40, 15])
def test_leaving_a_row_out_equals_fitting_without_it(kept):
    chance = np.random.default_rng(0)
    posed = problem(chance.integers(3, size=40), chance.normal(size=(40, 20)), 3, kept=kept)
    kernel, targets = posed.kernel.astype(float), posed.targets
    quick = ridge.Ridge(kernel, posed.landmark_rows, targets).leave_one_out(0.2, [])
    for row in 0, 39:
        others, wanted = np.delete(kernel, row, 0), np.delete(targets, row, 0)
        weights = np.linalg.solve(others.T @ others + 0.2 * kernel[:kept], others.T @ wanted)
        assert quick[row] == pytest.approx(kernel[row] @ weights, abs=1e-4)


@pytest.mark.parametrize("options", [2, 5])
def test_random_labels_are_not_learnt(options):
    shares = []
    for seed in range(10):
        chance = np.random.default_rng(seed)
        labels = np.arange(60) % options
        fitted = ridge.fit_head(problem(labels, chance.normal(size=(60, 30)) + 1, options), seed)
        shares.append(np.mean(fitted.held_out.argmax(axis=1) == labels))
    assert np.mean(shares) < 1 / options + 0.05


def test_the_order_of_levels_helps():
    x = np.random.default_rng(0).normal(size=(100, 30)) / 5
    labels = np.digitize(x[:, :5].sum(axis=1), [-0.4, -0.12, 0.12, 0.4])
    ordered, unordered = (
        np.abs(ridge.fit_head(problem(labels, x, 5, ordered=flag), 1).held_out @ range(5) - labels)
        for flag in (True, False)
    )
    assert ordered.mean() < 0.9 * unordered.mean()


def test_spelling_is_the_share_of_letter_runs_in_common():
    texts = ["refund", "Refund!", "crash"]
    (found,) = NgramIndex.of(grams_of_each(texts)).likeness([grams("REFUND")])
    assert found == pytest.approx([0.15, 0.15, 0])


@given(st.lists(st.text("ab é😀!", max_size=300), min_size=1, max_size=5))
def test_texts_that_are_hashed_together_keep_their_own_runs(texts):
    def one_by_one(text):
        spaced, found = " " + " ".join(re.findall(r"\w+", text)) + " ", set()
        for length in 3, 4, 5:
            for start in range(len(spaced) - length + 1):
                value = 0
                for letter in spaced[start : start + length]:
                    value = value * 1_000_003 + ord(letter)
                found.add(value * 0x9E3779B97F4A7C15 % 2**64 >> 32)
        return sorted(found)[:256]

    assert [each.tolist() for each in grams_of_each(texts)] == list(map(one_by_one, texts))
