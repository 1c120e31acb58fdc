"""Intervals, paired tests and measures of calibration."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from mahavec.core.arrays import Array, Float64Array, Indices

LEVEL = 0.95
_CALIBRATION_BINS = 5


def accuracy_interval(right: Array, groups: Indices, n_images: int) -> tuple[float, float]:
    """Clopper and Pearson's interval, on as many independent images as the groups are worth.

    That number comes from the variance between groups, and shrinks further where groups are few
    (Korn and Graubard's method). `n_images` counts an image that was tested repeatedly once.
    """
    members = np.unique(groups, return_inverse=True)[1]
    sizes, hits = np.bincount(members), np.bincount(members, right)
    if len(sizes) < 2:
        return 0.0, 1.0
    # Half a group that is all right and half a group all wrong are added. Without them, a few
    # groups that happen to agree would pass for many independent images.
    weights = np.append(np.ones(len(sizes)), [0.5, 0.5])
    typical = (sizes**2).sum() / sizes.sum()
    sizes, hits = np.append(sizes, [typical, typical]), np.append(hits, [typical, 0])
    rate = weights @ hits / (weights @ sizes)
    design_effect = weights @ (hits - rate * sizes) ** 2 / (weights @ sizes * rate * (1 - rate))
    tail = (1 - LEVEL) / 2
    few_groups = stats.t.isf(tail, n_images - 1) / stats.t.isf(tail, members.max())
    worth = min(len(right) / design_effect, n_images) * few_groups**2
    good, bad = worth * right.mean(), worth * (1 - right.mean())
    return (
        float(stats.beta.ppf(tail, good, bad + 1)) if good else 0.0,
        float(stats.beta.isf(tail, good + 1, bad)) if bad else 1.0,
    )


def gain_interval(gains: Float64Array, groups: Indices) -> tuple[float, float]:
    """Student's interval for the mean of each prediction's gain (−1, 0 or 1), respecting groups."""
    members = np.unique(groups, return_inverse=True)[1]
    sizes, sums = np.bincount(members), np.bincount(members, gains)
    if (n := len(sizes)) < 2:
        return -1.0, 1.0
    # One group is added that changed altogether, so that a few without a change prove little.
    squares = ((sums - gains.mean() * sizes) ** 2).sum() + sizes.mean() ** 2
    reach = stats.t.isf((1 - LEVEL) / 2, n - 1) * np.sqrt(squares * n / (n - 1)) / len(gains)
    return float(max(gains.mean() - reach, -1)), float(min(gains.mean() + reach, 1))


def sign_flip_test(gains: Float64Array, groups: Indices) -> float:
    """The two-sided chance of such a sum, if each group's gain might as well have been a loss."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], gains)
    if len(sums := sums[sums != 0]) < 2:
        return 1.0
    settings = {"permutation_type": "samples", "batch": 100, "random_state": 0}
    return float(stats.permutation_test([sums], np.sum, vectorized=True, **settings).pvalue)


class PairedTest(NamedTuple):
    t: float | None
    p: float | None


def paired_test(differences: Float64Array, test_to_train: float = 0.0) -> PairedTest:
    """Student's two-sided test that the differences, one a split, have mean zero.

    Splits share training images, so the plain test is too eager. Nadeau and Bengio add the ratio
    of test to training images to the variance's factor 1/n. None means that there is no variance
    to judge by.
    """
    n = len(differences)
    if n < 2 or np.ptp(differences) < 1e-12:
        return PairedTest(None, None)
    t = differences.mean() / np.sqrt((1 / n + test_to_train) * differences.var(ddof=1))
    return PairedTest(float(t), float(2 * stats.t.sf(abs(t), n - 1)))


def calibration_bins(confidences: Float64Array, right: Array) -> list[tuple[int, float, float]]:
    """The size, mean confidence and accuracy of five bins of equal count."""
    bins = np.array_split(np.argsort(confidences, kind="stable"), _CALIBRATION_BINS)
    return [(len(b), float(confidences[b].mean()), float(right[b].mean())) for b in bins if len(b)]


def calibration_error(confidences: Float64Array, right: Array) -> float:
    gaps = (size * abs(said - found) for size, said, found in calibration_bins(confidences, right))
    return sum(gaps) / len(right)
