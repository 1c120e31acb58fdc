"""Shares of classes from an imperfect classifier. `docs/mathematics.md` has the formulas."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from mahavec.core.arrays import Array, Float64Array
from mahavec.evaluation.statistics import LEVEL

_DRAWS = 2000
_TAIL = (1 - LEVEL) / 2
_Z = stats.norm.isf(_TAIL)


class Shares(NamedTuple):
    """Each has an entry for each class. It is NaN where nothing can be said."""

    share: Float64Array
    low: Float64Array
    high: Float64Array


class Correction:
    """The classifier's errors, as a checked sample shows them.

    `predicted` counts all its answers. `checked[i, j]` counts the cases that it took for i, and
    that were j. They must have been drawn at random within each i. Without any, nothing changes.
    """

    def __init__(self, predicted: Array, checked: Array) -> None:
        n_classes, sizes = len(predicted), checked.sum(axis=1, keepdims=True)
        self._whole = predicted / max(predicted.sum(), 1)
        truths = [np.where(sizes, checked / sizes.clip(1), np.eye(n_classes))]
        if checked.any():
            drawn = np.random.default_rng(0).gamma(
                checked + 1 / n_classes, size=(_DRAWS, *checked.shape)
            )
            truths += list(drawn / drawn.sum(axis=2, keepdims=True))
        # The first entry of these is the estimate. The others are draws from its uncertainty.
        joint = self._whole[:, None] * np.array(truths)
        self._true_whole = joint.sum(axis=1)
        totals = self._true_whole[:, None, :]
        rates = np.where(totals > 0, joint / np.where(totals > 0, totals, 1), np.eye(n_classes))
        self._inverses = np.linalg.pinv(rates)

    def of_the_whole(self, counts: Array) -> Shares:
        """Of all that was predicted, as shares of the true classes for which `counts` is set."""
        kept = self._true_whole * counts
        estimate, *draws = kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-12)
        if not draws:
            return Shares(estimate, *np.full((2, len(estimate)), np.nan))
        low, high = np.quantile(draws, [_TAIL, 1 - _TAIL], axis=0)
        return Shares(estimate, np.minimum(low, estimate), np.maximum(high, estimate))

    def shares_of(self, counts: Array) -> Shares:
        """`counts` has a row for each independent unit, and a column for each predicted class.

        With one unit, the interval takes its objects as independent.
        """
        counts = counts[counts.any(axis=1)]
        if not len(counts):
            return Shares(*np.full((3, counts.shape[1]), np.nan))
        totals, inverse = counts.sum(axis=0), self._inverses[0]
        estimate, *draws = self._true_whole + self._inverses @ (totals / totals.sum() - self._whole)
        of_objects = self._of_objects(totals)
        spreads, freedom = of_objects, np.inf
        if (n := len(counts)) > 1:  # The jackknife.
            others = (totals - counts) / (totals - counts).sum(axis=1, keepdims=True)
            spreads, freedom = np.sqrt((n - 1) * (others @ inverse.T).var(axis=0)), n - 1
        of_the_check = np.zeros_like(of_objects)
        if draws:
            ends = np.quantile(draws, [_TAIL, 1 - _TAIL], axis=0)
            of_the_check = ((ends - estimate) * [[-1], [1]]).clip(0) / _Z
        variance = spreads**2 + of_the_check**2
        with np.errstate(divide="ignore", invalid="ignore"):  # Welch and Satterthwaite.
            freedoms = np.nan_to_num(freedom * variance**2 / spreads**4, nan=1, posinf=1e9)
        # Wells that agree by luck do not make a share surer than its number of objects allows.
        least = _Z * np.hypot(of_objects, of_the_check)
        below, above = np.maximum(stats.t.isf(_TAIL, freedoms) * np.sqrt(variance), least)
        share = _possible(estimate)
        low, high = np.minimum(estimate - below, share), np.maximum(estimate + above, share)
        return Shares(share, low.clip(0), high.clip(max=1))

    def corrected(self, counts: Array) -> Float64Array:
        """Of one unit, without an interval."""
        return _possible(
            self._true_whole[0] + self._inverses[0] @ (counts / counts.sum() - self._whole)
        )

    def _of_objects(self, totals: Array) -> Float64Array:
        """The standard errors below and above, were the objects independent.

        Agresti and Coull add two objects of a class and two of the rest. Here each class has a row.
        """
        n, inverse, own = totals.sum() + _Z**2, self._inverses[0], np.eye(len(totals))
        padded = (totals + _Z**2 / 2 * (own + (1 - own) / (len(totals) - 1))) / n
        means = (inverse * padded).sum(axis=1)
        errors = np.sqrt(((inverse**2 * padded).sum(axis=1) - means**2).clip(0) / n)
        shift = (means - inverse @ totals / totals.sum()) / _Z
        return np.asarray(np.array([errors - shift, errors + shift]).clip(0))


def _possible(shares: Float64Array) -> Float64Array:
    return np.asarray(shares.clip(0) / shares.clip(0).sum())
