import numpy as np
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve

from mahavec.evaluation import statistics

A = np.array([0.61, 0.55, 0.58, 0.66, 0.52, 0.60])
B = np.array([0.57, 0.56, 0.51, 0.60, 0.50, 0.55])


@pytest.mark.parametrize(("k", "n"), [(0, 10), (7, 10), (30, 30), (412, 800)])
@pytest.mark.parametrize("repeats", [1, 4])
def test_independent_images_get_scipys_exact_interval_however_often_they_are_tested(k, n, repeats):
    right, groups = np.tile(np.arange(n) < k, repeats), np.tile(np.arange(n), repeats)
    expected = stats.binomtest(k, n).proportion_ci()
    assert statistics.accuracy_interval(right, groups, n) == pytest.approx(expected)


@pytest.mark.parametrize(("n_groups", "accuracy"), [(8, 0.9), (20, 0.6), (60, 0.8)])
def test_the_interval_covers_the_truth_when_groups_differ(n_groups, accuracy):
    rng, covered, naive, widths = np.random.default_rng(0), [], [], []
    for _ in range(300):
        groups = np.repeat(np.arange(n_groups), rng.integers(2, 30, n_groups))
        right = rng.random(len(groups)) < rng.beta(accuracy, 1 - accuracy, n_groups)[groups]
        for found, units in ((covered, groups), (naive, np.arange(len(groups)))):
            low, high = statistics.accuracy_interval(right, units, len(groups))
            found.append(low <= accuracy <= high)
            widths.append(high - low)
    assert np.mean(covered) >= 0.94
    assert np.mean(naive) < 0.7
    # No wider than if each group were a single image.
    single = stats.binomtest(round(accuracy * n_groups), n_groups).proportion_ci()
    assert np.mean(widths[::2]) < 1.1 * (single.high - single.low)


def test_one_group_says_nothing():
    assert statistics.accuracy_interval(np.ones(50, bool), np.zeros(50, int), 50) == (0, 1)


def test_the_paired_test_is_scipys():
    assert statistics.paired_test(A - B) == pytest.approx(tuple(stats.ttest_rel(A, B)))


def test_the_correction_inflates_the_variance_by_the_overlap():
    t = stats.ttest_rel(A, B).statistic / np.sqrt(1 + 6 * 10 / 30)
    assert statistics.paired_test(A - B, 10 / 30) == pytest.approx((t, 2 * stats.t(5).sf(t)))


@pytest.mark.parametrize("differences", [[0.1], [0.0, 0.0], A - (A - 0.1)])
def test_differences_without_variance_have_no_test(differences):
    assert statistics.paired_test(np.array(differences)) == (None, None)


def test_calibration_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    said = rng.random(200)
    right = rng.random(200) < said**2
    found, means = calibration_curve(right, said, n_bins=5, strategy="quantile")
    assert statistics.calibration_error(said, right) == pytest.approx(np.abs(found - means).mean())
