"""The last step of every encoding: a signed power, then unit length."""

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.core.jit import kernel


def normalize_cells(cells: Float32Array, power: float, unit_length: bool) -> None:
    """Normalise in place each row, which is a pyramid's cell, then the whole. Zeros stay zeros."""
    if power not in (0.5, 1):
        np.copysign(np.abs(cells) ** np.float32(power), cells, out=cells)
    squares = _root_and_measure(cells, power == 0.5)
    if unit_length:
        lengths = np.sqrt(squares * np.count_nonzero(squares))
        cells *= (1 / np.where(lengths > 0, lengths, 1)).astype(np.float32)[:, None]


@kernel
def _root_and_measure(cells: Float32Array, root: bool) -> Float64Array:
    squares = np.empty(len(cells))
    for cell in range(len(cells)):
        square = 0.0
        for j in range(cells.shape[1]):
            value = cells[cell, j]
            if root:
                value = np.copysign(np.sqrt(abs(value)), value)
            cells[cell, j] = value
            square += np.float64(value) * value
        squares[cell] = square
    return squares
