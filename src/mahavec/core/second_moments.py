"""A set's second moment, its square root as a vector, and each descriptor's share of that."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.core.checks import check_finite

_NEGLIGIBLE = 1e-12  # A smaller share of the largest eigenvalue is rounding.


class SecondMoment:
    """M = Σ w y yᵀ / Σ w over the rows y that are added, where w = ‖y‖ to the power `emphasis`."""

    def __init__(self, rank: int, emphasis: float) -> None:
        self.emphasis, self.count, self.mass = emphasis, 0, 0.0
        self._sum = np.zeros((rank, rank))

    def add(self, rows: Any, fetch: Callable[[Any], Array] = np.asarray) -> Self:
        """The rows may lie on a device. Only sums come back from it, through `fetch`."""
        check_finite(largest := fetch((rows * rows).sum(axis=1).max()))
        unit = math.sqrt(largest) or 1.0  # A high power must not overflow a device's float32.
        weights, scale = weights_of(rows / unit, self.emphasis), unit**self.emphasis
        self._sum += scale * fetch((rows * weights[:, None]).T @ rows).astype(np.float64)
        self.mass += scale * float(fetch(weights.sum()))
        self.count += len(rows)
        return self

    @property
    def matrix(self) -> Float64Array:
        return self._sum / (self.mass or 1)


def weights_of(rows: Any, emphasis: float) -> Any:
    return (rows * rows).sum(axis=1) ** (emphasis / 2)


def triangle_length(rank: int) -> int:
    return rank * (rank + 1) // 2


def root_vector(moment: SecondMoment) -> Float64Array:
    """The upper triangle of M^½, row by row.

    Entries off the diagonal are multiplied by √2, so the vector is as long as the matrix.
    """
    roots, axes = _roots(moment)
    rows, columns, gains = triangle(len(axes))
    return np.asarray(((axes * roots) @ axes.T)[rows, columns] * gains)


def root_gradient(moment: SecondMoment, weights: Float64Array) -> Float64Array:
    """The A for which weights · root_vector(M) is the weighted mean of yᵀAy.

    The root is homogeneous of degree ½, so by Euler's theorem A is twice the gradient. In M's own
    axes, that gradient is the weights' matrix, with entry (i, j) divided by √λᵢ + √λⱼ.
    """
    roots, axes = _roots(moment)
    rows, columns, gains = triangle(len(axes))
    matrix = np.zeros_like(axes)
    matrix[rows, columns] = matrix[columns, rows] = weights / gains
    sums = roots[:, None] + roots
    gradient = axes.T @ matrix @ axes / np.where(sums > 0, sums, np.inf)
    return np.asarray(2 * axes @ gradient @ axes.T)


def _roots(moment: SecondMoment) -> tuple[Float64Array, Float64Array]:
    """The roots of the eigenvalues, and their axes as columns. A root would magnify rounding."""
    values, axes = np.linalg.eigh(moment.matrix)
    values[: max(len(values) - moment.count, 0)] = 0  # So few descriptors span no more axes.
    return np.sqrt(np.where(values > _NEGLIGIBLE * values[-1], values, 0)), axes


@cache
def triangle(rank: int) -> tuple[Indices, Indices, Array]:
    rows, columns = np.triu_indices(rank)
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2))
