"""Ridge regression on the classes, whose held-out scores need no new fit.

With G = (K + Λ)⁻¹ and the targets Y, the rows r of a group score Yᵣ − Gᵣᵣ⁻¹ (GY)ᵣ without it.
"""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.heads.class_distances import LEAST_SPREAD

RIDGE = 0.1  # It is in units of the rows' mean squared distance from their mean.


class Ridge(NamedTuple):
    """A score is near 1 for the row's own class, and near 0 for the others."""

    coef: Float32Array
    intercept: Float64Array

    def scores(self, rows: Float32Array) -> Float64Array:
        return np.asarray(rows @ self.coef.T + self.intercept)


def fit_ridge(rows: Array, codes: Indices, groups: Indices) -> tuple[Ridge, Float64Array]:
    """The head, and each row's scores with its group left out. Every class weighs the same."""
    # The rows are long, so they are centred and scaled in their products, without a copy.
    kernel, sizes = (rows @ rows.T).astype(np.float64), np.bincount(codes)
    means = kernel.mean(axis=0)
    kernel -= means
    kernel -= (means - means.mean())[:, None]
    spread = max(kernel.diagonal().mean(), LEAST_SPREAD)
    kernel /= spread
    kernel += 1  # This stands for the intercept.
    kernel[np.diag_indices(len(rows))] += RIDGE * sizes[codes] / sizes.mean()
    inverse, held_out = np.linalg.inv(kernel), np.eye(len(sizes))[codes]
    duals = inverse @ held_out
    for own in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], duals[own])
    weights = (duals - duals.mean(axis=0)).T / spread
    coef = (weights.astype(rows.dtype) @ rows).astype(np.float32)
    return Ridge(coef, duals.sum(axis=0) - weights @ means), held_out
