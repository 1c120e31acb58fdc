"""What thresholds promise, against simulation and SciPy."""

import numpy as np
import pytest
from scipy import stats

from mahavec.heads.decision import decide
from mahavec.heads.thresholds import (
    ConformalScores,
    false_alarm_promise,
    groups_for,
    groups_to_prove,
)


@pytest.mark.parametrize(("n", "rate"), [(10, 0.05), (19, 0.05), (50, 0.2), (300, 0.01)])
def test_the_promise_is_what_new_scores_do(n, rate):
    draws = [
        ConformalScores.of(each, np.arange(n))
        for each in np.random.default_rng(0).random((4000, n))
    ]
    reached = 1 - np.array([each.threshold(rate) for each in draws])  # The scores are uniform.
    expected, at_most = draws[0].promise(rate)
    assert reached.mean() == pytest.approx(expected, rel=0.05)
    assert (reached <= at_most).mean() == pytest.approx(0.95, abs=0.012)
    assert (expected <= rate) == draws[0].suffices_for(rate) == (n > 10)


def test_the_images_of_a_group_count_once():
    held_out = ConformalScores.of(np.arange(100.0), np.arange(100) // 25)
    assert (held_out.threshold(0.05), held_out.promise(0.05).expected) == (99, 0.2)
    assert "100 held-out images in 4 groups, too few" in false_alarm_promise(
        held_out, 0.05, "image"
    )


def test_one_large_group_does_not_set_the_threshold():
    rng, groups = np.random.default_rng(0), np.append(np.arange(39), [39] * 200)
    draws = [ConformalScores.of(rng.random(40)[groups], groups) for _ in range(2000)]
    assert np.mean([1 - each.threshold(0.1) for each in draws]) == pytest.approx(0.1, abs=0.006)


def test_the_images_that_a_rate_takes():
    assert (groups_for(0.05), groups_for(1 - 0.95), groups_for(0.9)) == (19, 19, 1)
    n = groups_to_prove(0.05)
    bounds = [stats.binomtest(k, k, alternative="greater").proportion_ci().low for k in (n - 1, n)]
    assert bounds[0] < 0.95 <= bounds[1]


def decision(own, others, recall=0.95):
    """For the second of two classes, whose leads are given."""
    leads = np.concatenate([others, own])
    codes = np.repeat([0, 1], [len(others), len(own)])
    return decide(np.column_stack([0 * leads, leads]), codes, np.arange(len(leads)), 1, recall)


def test_a_decision_keeps_its_recall_on_average():
    rng = np.random.default_rng(0)
    offsets = [decision(rng.normal(size=59), rng.normal(-2, 1, 40), 0.9).offset for _ in range(500)]
    assert stats.norm.cdf(offsets).mean() == pytest.approx(0.9, abs=0.006)


def test_a_class_that_is_found_anyway_loses_nothing():
    assert decision(np.linspace(1, 2, 40), [-1, 0.5]).offset == 0


def test_few_images_widen_the_decision_only_as_far_as_that_is_free():
    found = decision([-0.5, -0.2, 0.3, 0.9, 1.4], np.linspace(-0.8, -1.2, 30))
    assert (found.offset, found.false_alarms) == (pytest.approx(0.8, abs=1e-3), 1 / 31)
    assert decision([-0.30, -0.29, -0.28], [-0.9]).offset == pytest.approx(0.6)
    for fact in ("too few", "83.3%", "54.9%", "19 independent", "59 to prove"):
        assert fact in found.promise("cracked")
