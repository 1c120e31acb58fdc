"""Matrix products in 16 bits, with a known bound on their error.

Each row of either matrix is scaled to the length 32,760 and rounded. By Cauchy and Schwarz no sum
then leaves 32 bits, and none is off by more than about 32,760·√depth.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.core.jit import kernel
from mahavec.core.simd import operations as simd
from mahavec.core.simd.products import COLUMNS, ROWS, panel_product

NOTHING = -3e38  # What the columns that only fill up a panel give.
_LENGTH = 32_760
_CACHE_LINE = 64
_ROWS_TOGETHER = (
    16  # The rows' lengths are measured in batches, so that their square roots run in parallel.
)


class PackedMatrix(NamedTuple):
    """Sections of columns, each filled up to whole panels of 16."""

    values: NDArray[np.int16]  # (P, depth/2, 16, 2)
    spans: Indices  # (P, 2): outside these pairs of its depth, a panel is all zeros.
    scales: Float32Array  # (16·P), as are the next two
    biases: Float32Array
    ids: Indices  # Which row of the matrix a column is.
    bounds: Indices  # Section b has the panels bounds[b] to bounds[b + 1].
    error: float  # Added to every sum: 0 for an estimate, or enough for an upper bound.


class Rounded(NamedTuple):
    """Rows in 16 bits. A product with row t is multiplied by scales[t], and gains offsets[t]."""

    values: NDArray[np.int16]
    scales: Float32Array
    offsets: Float32Array


def pack(
    matrix: Float64Array, biases: Float64Array, sections: Sequence[Indices], upper: bool
) -> PackedMatrix:
    """Each section lists rows of `matrix`. With `upper`, products will never be too low."""
    depth = matrix.shape[1] + matrix.shape[1] % 2
    scales = np.linalg.norm(matrix, axis=1) / _LENGTH
    whole = np.zeros((len(matrix) + 1, depth), np.int16)
    whole[:-1, : matrix.shape[1]] = np.rint(matrix / np.where(scales > 0, scales, 1)[:, None])
    filled = [np.append(section, np.full(-len(section) % COLUMNS, -1)) for section in sections]
    ids = np.concatenate([np.empty(0), *filled]).astype(np.int64)
    values = aligned((len(ids) // COLUMNS, depth // 2, COLUMNS, 2), np.int16)
    pairs = whole.view(np.int32)[ids].reshape(len(values), COLUMNS, depth // 2)
    values.view(np.int32)[..., 0] = pairs.mT
    used = np.asarray(pairs.any(axis=1))
    return PackedMatrix(
        values=values,
        spans=np.column_stack([used.argmax(axis=1), depth // 2 - used[:, ::-1].argmax(axis=1)]),
        scales=np.append(scales, 0).astype(np.float32)[ids],
        biases=np.append(biases, NOTHING).astype(np.float32)[ids],
        ids=ids,
        bounds=np.cumsum([0, *map(len, filled)]) // COLUMNS,
        error=1.01 * (_LENGTH * math.sqrt(depth) + depth / 4) if upper else 0.0,
    )


def aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Empty, and starting on a cache line: a load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def empty_rounded(n_rows: int, packed: PackedMatrix) -> Rounded:
    values = aligned((n_rows, 2 * packed.values.shape[1]), np.int16)
    values[:, -1:] = 0  # Where the depth is odd, nothing else writes it.
    return Rounded(values, np.zeros(n_rows, np.float32), np.zeros(n_rows, np.float32))


@kernel
def round_rows(y: Float32Array, units: Float32Array, squares: bool, out: Rounded) -> Float32Array:
    """Row t of `out` becomes u = y[t]·units, or [u, u²]. Returns each ‖u‖².

    That is NaN or infinity where a row could not be rounded.
    """
    rank, depth, values, scales = y.shape[1], out.values.shape[1], out.values, out.scales
    whole, lengths = rank - rank % simd.WIDTH, np.empty(len(y), np.float32)
    for first in range(0, len(y), _ROWS_TOGETHER):
        for t in range(first, min(first + _ROWS_TOGETHER, len(y))):
            seconds = fourths = simd.splat(0.0)
            for j in range(0, whole, simd.WIDTH):
                u = simd.load(y, t * rank + j) * simd.load(units, j)
                seconds, fourths = seconds + u * u, fourths + (u * u) * (u * u)
            second, fourth = simd.total(seconds), simd.total(fourths)
            for j in range(whole, rank):
                one = y[t, j] * units[j]
                second, fourth = second + one * one, fourth + (one * one) * (one * one)
            length = np.sqrt(second + fourth if squares else second)
            lengths[t] = second if length < np.inf else np.nan
            scales[t] = length / np.float32(_LENGTH)
        for t in range(first, min(first + _ROWS_TOGETHER, len(y))):
            factor = np.float32(1) / max(scales[t], np.float32(1e-30))
            factors = simd.splat(factor)
            for j in range(0, whole, simd.WIDTH):
                u = simd.load(y, t * rank + j) * simd.load(units, j)
                simd.store_rounded(values, t * depth + j, u * factors)
                if squares:
                    simd.store_rounded(values, t * depth + rank + j, u * (u * factors))
            for j in range(whole, rank):
                one = y[t, j] * units[j]
                values[t, j] = np.rint(one * factor)
                if squares:
                    values[t, rank + j] = np.rint(one * one * factor)
    return lengths


@kernel
def multiply(
    left: Rounded, rows: Indices, packed: PackedMatrix, section: int, out: Float32Array
) -> int:
    """Row i of `out` becomes left[rows[i]] times a section, plus its biases. Returns the width.

    `out` must have room for whole panels, and for a multiple of `ROWS` rows.
    """
    first, last, stride = packed.bounds[section], packed.bounds[section + 1], out.shape[1]
    matrix, row_scales, offsets = left.values, left.scales, left.offsets
    values, column_scales, column_biases = packed.values, packed.scales, packed.biases
    error, end = simd.splat(packed.error), len(rows) - 1
    for panel in range(first, last):
        start, stop = packed.spans[panel, 0], packed.spans[panel, 1]
        here, there = panel * COLUMNS, panel * COLUMNS + simd.WIDTH
        for i in range(0, len(rows), ROWS):
            sums = panel_product(matrix, rows, i, values, panel, start, stop)
            scales = simd.load(column_scales, here), simd.load(column_scales, there)
            biases = simd.load(column_biases, here), simd.load(column_biases, there)
            for n in range(ROWS):
                row = rows[np.uint64(min(i + n, end))]
                scale, offset = simd.spread(row_scales, row), simd.spread(offsets, row)
                place = (i + n) * stride + here - first * COLUMNS
                for half in range(2):
                    found = (sums[half * ROWS + n] + error) * (scales[half] * scale)
                    simd.store(out, place + half * simd.WIDTH, found + (biases[half] + offset))
    return int(last - first) * COLUMNS
