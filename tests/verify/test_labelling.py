"""The accuracy that a few labels and a pool of unlabelled rows give."""

import random
import statistics

import pytest

from tests.support import pools

TARGETS = {"banking77": (0.66, 0.75, 0.80), "hwu64": (0.56, 0.69, 0.77)}


def show(name, report, figures):
    print(f"\n{name}: {figures.accuracy:.4f} ({figures.calibration_error:.2f}),", end=" ")
    print(f"answers {figures.answered:.2f}, quick {report.details['quick_share']:.2f}", end="")
    return figures.accuracy


@pytest.mark.parametrize("name", TARGETS)
def test_no_labels_then_100_then_200(name, tmp_path):
    pool, labels = pools.public(name), tmp_path / "labels.csv"
    reached = [show(f"{name} 0", *pools.taught_figures(pool, None))]
    for count in 100, 200:
        pools.label_rounds(pool, labels, 4)
        reached.append(show(f"{name} {count}", *pools.taught_figures(pool, labels)))
    assert all(ours >= target for ours, target in zip(reached, TARGETS[name], strict=True))


def test_chosen_rows_beat_random_ones_and_the_estimates_hold(tmp_path):
    held = {"label": [], "teach": []}
    for name in "clickbait", "emotion":
        pool, by_choice, by_chance = pools.public(name), [], []
        show(f"{name} 0", *pools.taught_figures(pool, None))
        for seed in range(1, 6):
            estimate = pools.label_rounds(pool, labels := tmp_path / f"{name}{seed}.csv", 8, seed)
            report, figures = pools.taught_figures(pool, labels)
            by_choice.append(show(f"{name} chosen", report, figures))
            intervals = estimate.interval, report.details["questions"]["label"]["accuracy_interval"]
            for marks, (low, high) in zip(held.values(), intervals, strict=True):
                marks.append(low <= figures.accuracy <= high)
            sample = random.Random(seed).sample(pools.read_rows(pool.path), 200)
            by_chance.append(show(f"{name} random", *pools.taught_figures(pool, sample)))
        chosen, at_random = statistics.fmean(by_choice), statistics.fmean(by_chance)
        print(f"\n{name}: chosen {chosen:.4f}, random {at_random:.4f}; intervals hold {held}")
        assert chosen >= at_random
    assert min(map(sum, held.values())) >= 8
