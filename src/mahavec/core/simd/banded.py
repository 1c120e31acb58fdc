"""The product with a matrix whose entries lie in a narrow band, as a block-diagonal one's do."""

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.core.jit import kernel
from mahavec.core.simd import operations as simd

_WORTHWHILE = 1 / 3  # BLAS is quicker for a band that takes a larger share of the matrix.


def band_of(matrices: Array) -> Indices:
    """For each eight columns: the first of them, and the span of the rows that any matrix uses.

    The last eight step back to fit. The result is empty where the band is too wide to pay.
    """
    used, (depth, width) = np.asarray(matrices.any(axis=0)), matrices.shape[1:]
    band = []
    for first in range(0, width if width >= simd.WIDTH else 0, simd.WIDTH):
        first = min(first, width - simd.WIDTH)
        rows = np.asarray(used[:, first : first + simd.WIDTH].any(axis=1))
        band.append((first, rows.argmax(), depth - rows[::-1].argmax()))
    is_narrow = sum(stop - start for _, start, stop in band) < _WORTHWHILE * depth * len(band)
    return np.array(band if is_narrow else [], np.int64).reshape(-1, 3)


@kernel
def multiply_banded(
    left: Float32Array, matrix: Float32Array, band: Indices, out: Float32Array
) -> None:
    depth, width, last = left.shape[1], matrix.shape[1], len(left) - 1
    for t in range(0, len(left), 4):  # Four rows at once hide the latency of the sums.
        u, v, w = min(t + 1, last), min(t + 2, last), min(t + 3, last)
        for n in range(len(band)):
            column = band[n, 0]
            a = b = c = d = simd.splat(0.0)
            for j in range(band[n, 1], band[n, 2]):
                entries = simd.load(matrix, j * width + column)
                a = a + entries * simd.spread(left, t * depth + j)
                b = b + entries * simd.spread(left, u * depth + j)
                c = c + entries * simd.spread(left, v * depth + j)
                d = d + entries * simd.spread(left, w * depth + j)
            simd.store(out, t * width + column, a)
            simd.store(out, u * width + column, b)
            simd.store(out, v * width + column, c)
            simd.store(out, w * width + column, d)
