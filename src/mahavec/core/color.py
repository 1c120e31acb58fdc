"""The local colour descriptor: each channel's mean and deviation in 2×2 cells."""

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.core.jit import kernel

CELLS = 2
NUMBERS_PER_CHANNEL = 2 * CELLS * CELLS


def opponent_planes(rgb: Float32Array) -> Float32Array:
    """Red against green, yellow against blue, and brightness: an orthonormal change of axes."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    yellow = red + green
    planes = ((red - green) / 2**0.5, (yellow - 2 * blue) / 6**0.5, (yellow + blue) / 3**0.5)
    return np.stack(planes, dtype=np.float32)


@kernel
def local_color(
    planes: Float32Array, size: int, step: int, columns: int, out: Float32Array
) -> None:
    """Fill each row of `out` as [cell, channel, (mean, deviation)]; `planes` is C×H×W."""
    n_channels, _, width = planes.shape
    sums, squares = np.empty(width), np.empty(width)
    for row in range(len(out) // columns):
        for cell_row in range(CELLS):
            top = row * step + cell_row * size
            for channel in range(n_channels):
                for x in range(width):
                    sums[x] = squares[x] = 0.0
                for y in range(top, top + size):
                    for x in range(width):
                        value = np.float64(planes[channel, y, x])
                        sums[x] += value
                        squares[x] += value * value
                for column in range(columns):
                    for cell_column in range(CELLS):
                        left, mean, square = column * step + cell_column * size, 0.0, 0.0
                        for x in range(left, left + size):
                            mean += sums[x] / size**2
                            square += squares[x] / size**2
                        place = 2 * ((cell_row * CELLS + cell_column) * n_channels + channel)
                        out[row * columns + column, place] = mean
                        out[row * columns + column, place + 1] = np.sqrt(max(square - mean**2, 0.0))
