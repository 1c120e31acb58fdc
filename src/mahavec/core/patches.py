"""The local patch descriptor: the pixels themselves, with their contrast evened out."""

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.core.jit import kernel

CELLS = 5
NUMBERS_PER_CHANNEL = CELLS * CELLS + 1
_NOISE = 0.003  # About one step of 8 bits. Less contrast than this is not magnified.
_MEAN_WEIGHT = 2.0


@kernel
def local_patches(
    pixels: Float32Array, size: int, step: int, columns: int, out: Float32Array
) -> None:
    """Fill each row of `out` as [channel, cell], then each channel's mean; `pixels` is H×W×C."""
    n_channels, n_cells = pixels.shape[2], CELLS * CELLS
    # A row of patches shares these: for each row of cells, the mean of a cell at every column.
    means = np.empty((CELLS, pixels.shape[1] * n_channels), np.float32)
    for patch in range(len(out)):
        if patch % columns == 0:
            for row in range(CELLS):
                top = patch // columns * step + row * size
                _cell_means(pixels[top : top + size], means[row])
        left, own, square = patch % columns * step, out[patch], np.float32(0)
        for channel in range(n_channels):
            first, total = channel * n_cells, np.float32(0)
            for row in range(CELLS):
                for column in range(CELLS):
                    value = means[row, np.uint64((left + column * size) * n_channels + channel)]
                    own[np.uint64(first + row * CELLS + column)] = value
                    total += value
            mean = total / np.float32(n_cells)
            for cell in range(n_cells):
                own[np.uint64(first + cell)] -= mean
            own[n_channels * n_cells + channel] = _MEAN_WEIGHT * mean
        for j in range(n_channels * n_cells):
            square += own[j] * own[j]
        # Dividing by the root of the contrast lets faint patterns count, and strong ones differ.
        gain = np.float32(1 / np.sqrt(np.sqrt(square / (n_channels * n_cells)) + _NOISE))
        for j in range(n_channels * n_cells):
            own[j] *= gain


@kernel
def _cell_means(rows: Float32Array, out: Float32Array) -> None:
    """The mean of each square as high as `rows`, by its left column and then its channel."""
    size, width, n_channels = rows.shape
    lines, length = rows.reshape(size, -1), (width - size + 1) * n_channels
    sums = lines[0].copy()
    for y in range(1, size):
        for j in range(len(sums)):
            sums[j] += lines[y, j]
    out[:] = 0
    for x in range(size):
        shifted = sums[x * n_channels :]
        for j in range(length):
            out[j] += shifted[j] / np.float32(size * size)
