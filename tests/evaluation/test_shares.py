"""Corrected shares equal the usual formula, and their intervals hold the truth."""

import numpy as np
import pytest
from scipy import stats

from mahavec.evaluation.shares import Correction
from tests.plates import coverage

CHECKED = np.array([[95, 3, 2], [20, 28, 2], [0, 10, 15]])


def test_the_whole_set_gets_the_stratified_estimate_and_its_standard_error():
    predicted, checked = np.array([80, 15, 5]) * 10**6, 20 * CHECKED
    weights, sizes = predicted / predicted.sum(), checked.sum(axis=1, keepdims=True)
    rates = checked / sizes
    share, low, high = Correction(predicted, checked).shares_of(predicted[None])
    assert share == pytest.approx(weights @ rates)
    errors = np.sqrt(weights**2 @ (rates * (1 - rates) / (sizes - 1)))
    assert (high - low) / 2 == pytest.approx(1.96 * errors, rel=0.08)


def test_without_a_check_it_is_students_interval_of_the_wells():
    counts = np.array([[900, 100], [800, 200], [870, 130], [760, 240]])
    share, low, high = Correction(counts.sum(axis=0), np.zeros((2, 2))).shares_of(counts)
    expected = stats.ttest_1samp(counts[:, 1] / 1000, 0).confidence_interval()
    assert (share[1], low[1], high[1]) == pytest.approx((0.1675, *expected))


def test_a_class_that_was_never_seen_still_has_an_interval():
    counts = np.array([[100, 0]] * 3)
    share, low, high = Correction(counts.sum(axis=0), np.diag([50, 0])).shares_of(counts)
    assert (share[1], low[1], 0.01 < high[1] < 0.1) == (0, 0, True)


@pytest.mark.parametrize(
    ("conditions", "n_wells"),
    [([[0.95, 0.05], [0.7, 0.3]], 4), ([[0.85, 0.1, 0.05], [0.5, 0.3, 0.2]], 6)],
)
def test_the_intervals_hold_the_true_shares(conditions, n_wells):
    assert 0.92 <= coverage(conditions, n_wells, 50, 200, n_plates=150).mean() <= 0.98
