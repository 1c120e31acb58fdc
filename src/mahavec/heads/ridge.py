"""Ridge regression, whose held-out scores need no new fit.

With G = (K + Λ)⁻¹ and the targets Y, the rows r of a group score Yᵣ − Gᵣᵣ⁻¹ (GY)ᵣ without it.
"""

import numpy as np
import scipy  # It imports each of its parts on first use.

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.heads.class_distances import LEAST_SPREAD
from mahavec.heads.linear import Linear

RIDGE = 0.1  # It is in units of the rows' mean squared distance from their mean.
_RIDGES = 10 ** np.arange(-2.5, 1.6, 0.5)
_MOST_IN_A_KERNEL = 1000


class _KernelRidge:
    """The rows are long, so they are centred and scaled in their products, without a copy."""

    def __init__(self, rows: Array) -> None:
        self._rows, kernel = rows, (rows @ rows.T).astype(np.float64)
        self._means = kernel.mean(axis=0)
        kernel -= self._means
        kernel -= (self._means - self._means.mean())[:, None]
        self.spread = max(kernel.diagonal().mean(), LEAST_SPREAD)
        self._kernel = kernel / self.spread + 1  # The 1 stands for the intercept.

    def solve(
        self, targets: Float64Array, ridges: Float64Array, groups: Indices
    ) -> tuple[Float64Array, Float64Array]:
        """The dual weights, and each row's scores with its group left out."""
        inverse, held_out = np.linalg.inv(self._kernel + np.diag(ridges)), targets.copy()
        duals = inverse @ targets
        for own in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], duals[own])
        return duals, held_out

    def linear(self, duals: Float64Array) -> Linear:
        weights = (duals - duals.mean(axis=0)).T / self.spread
        coef = (weights.astype(self._rows.dtype) @ self._rows).astype(np.float32)
        return Linear(coef, duals.sum(axis=0) - weights @ self._means)


def fit_ridge(rows: Array, codes: Indices, groups: Indices) -> tuple[Linear, Float64Array]:
    """Scores near 1 for a row's own class and near 0 for the others, and the held-out ones."""
    kernel, sizes = _KernelRidge(rows), np.bincount(codes)
    ridges = RIDGE * sizes[codes] / sizes.mean()  # Every class weighs the same.
    duals, held_out = kernel.solve(np.eye(len(sizes))[codes], ridges, groups)
    return kernel.linear(duals), held_out


def fit_regression(
    vectors: Float32Array,
    rows: Indices,
    values: Float64Array,
    weights: Float64Array,
    groups: Indices,
) -> tuple[Linear, float]:
    """With the ridge that best predicts held-out groups; and their slope against the truth."""
    weights, centre = weights / weights.mean(), np.average(values, weights=weights)
    some = np.unique(np.linspace(0, len(rows) - 1, _MOST_IN_A_KERNEL).round().astype(int))
    kernel, targets, own = _KernelRidge(vectors[rows[some]]), values[some] - centre, weights[some]
    apart = groups[some] if np.ptp(groups[some]) else some
    trials = [kernel.solve(targets[:, None], ridge / own, apart) for ridge in _RIDGES]
    best = int(np.argmin([own @ (held_out[:, 0] - targets) ** 2 for _, held_out in trials]))
    duals, held_out = trials[best]
    if len(some) == len(rows):
        coef, intercept = kernel.linear(duals)
    else:
        ridge = _RIDGES[best] * kernel.spread
        coef, intercept = _fit_iteratively(vectors, rows, values - centre, weights, ridge)
    slope = (own * targets) @ held_out[:, 0] / (own @ targets**2 or 1)
    return Linear(coef, intercept + centre), float(slope)


def _fit_iteratively(
    vectors: Float32Array, rows: Indices, targets: Float64Array, weights: Float64Array, ridge: float
) -> Linear:
    """For more rows than a kernel has room for. The vectors may lie on disk, and are not copied."""

    def combined(shares: Float64Array) -> Float64Array:
        every = np.bincount(rows, shares, len(vectors)).astype(np.float32)
        return np.asarray(every @ vectors, np.float64)

    roots, mean = np.sqrt(weights), combined(weights / weights.sum())
    centred = scipy.sparse.linalg.LinearOperator(
        (len(rows), vectors.shape[1]),
        matvec=lambda coef: roots * ((vectors @ coef.astype(np.float32))[rows] - mean @ coef),
        rmatvec=lambda errors: combined(roots * errors) - mean * (roots @ errors),
        dtype=np.float64,
    )
    coef = scipy.sparse.linalg.lsqr(centred, roots * targets, ridge**0.5, 1e-5, 1e-5)[0]
    return Linear(coef[None].astype(np.float32), np.array([-mean @ coef]))
