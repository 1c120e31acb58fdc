"""Covariances and the matrices that whiten them."""

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Map

# Without a ridge, an axis along which nothing varies would magnify rounding noise without bound.
_SMALLEST_RIDGE = 1e-10
_ROWS = 4096


def covariance(values: Array, run: Map = map) -> Float64Array:
    """The covariance of the rows, summed in float64 without a float64 copy of them all."""
    mean = values.mean(axis=0, dtype=np.float64)

    def scatter_from(first: int) -> Float64Array:
        centred = values[first : first + _ROWS] - mean
        return np.asarray(centred.T @ centred)

    scatters = run(scatter_from, range(0, len(values), _ROWS))
    return np.asarray(sum(scatters, np.zeros((len(mean), len(mean)))) / len(values))


def principal_axes(covariance: Float64Array) -> tuple[Float64Array, Float64Array]:
    """The variances along the principal axes, and the axes as rows, strongest first.

    Each axis has its largest entry positive, so that the result does not depend on the LAPACK.
    """
    variances, columns = np.linalg.eigh(covariance)
    axes = columns.T[::-1]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.maximum(variances[::-1], 0), axes * signs[:, None]


def whitening(covariance: Float64Array, ridge: float) -> Float64Array:
    """Return W with WᵀW = (C + ridge·λmax·I)⁻¹, strongest axis first.

    The eigen factor, not Cholesky or ZCA: diagonal Gaussians are fitted along these axes.
    """
    variances, axes = principal_axes(covariance)
    ridged = np.maximum(variances + ridge * variances[0], _SMALLEST_RIDGE * variances[0])
    return np.asarray(axes / np.sqrt(ridged)[:, None])
