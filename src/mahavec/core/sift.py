"""Dense SIFT, as VLFeat's `vl_dsift` defines it with the flat window.

The image passes through once, a row at a time: gradients, eight orientation bins a pixel, then a
triangular filter across and down, which makes every pixel the histogram of a cell centred on it.
A descriptor is 4×4 of those. Only the rows still needed are kept, so the work stays in cache.
"""

import numpy as np

from mahavec.core.arrays import Float32Array, Indices
from mahavec.core.jit import kernel
from mahavec.core.simd import operations as simd

CELLS = 4
ORIENTATIONS = simd.WIDTH
LENGTH = CELLS * CELLS * ORIENTATIONS
_WINDOW_CELLS = 2.0
CLIP = 0.2
# Below this mean gradient a patch holds only rounding noise, and gives the zero descriptor.
MIN_CONTRAST = 1e-4
# VLFeat's cubic for the arctangent, in eighths of a turn. It is off by up to 0.006 rad, but
# vocabularies learned from VLFeat's descriptors have that error built in.
CUBIC, LINEAR, EPSILON = 0.1821 * 4 / np.pi, 0.9675 * 4 / np.pi, 1.1920929e-07


def frame_count(side: int, size: int, step: int) -> int:
    """How many descriptors fit along a side of the image."""
    return max(0, (side - 1 - (CELLS - 1) * size) // step + 1)


def dense_sift(grey: Float32Array, size: int, step: int, root: bool, out: Float32Array) -> None:
    """Write a descriptor into the first 128 columns of each row of `out`, in row-major order."""
    rows, columns = (frame_count(side, size, step) for side in grey.shape)
    if rows * columns == 0:
        return
    if len(out) != rows * columns or out.shape[1] < LENGTH:
        raise ValueError(f"out must have {rows * columns} rows of at least {LENGTH} numbers")
    _describe(grey, size, step, columns, triangle(size), cell_weights(size), root, out)


def triangle(size: int) -> Float32Array:
    """The triangular filter that shares a pixel among its neighbouring cells."""
    return (1 - np.abs(np.arange(1 - size, size)) / size).astype(np.float32)


def cell_weights(size: int) -> Float32Array:
    """The flat window: each cell takes the mean of the Gaussian over its own support."""
    centres = size * (np.arange(CELLS) - (CELLS - 1) / 2)
    offsets = centres[:, None] + np.arange(1 - size, size)
    means = np.exp(-0.5 * (offsets / (size * _WINDOW_CELLS)) ** 2).mean(axis=1)
    return np.outer(means, means).ravel().astype(np.float32)


@kernel
def _describe(
    grey: Float32Array,
    size: int,
    step: int,
    columns: int,
    taps: Float32Array,
    weights: Float32Array,
    root: bool,
    out: Float32Array,
) -> None:
    height, width = grey.shape
    reach, span, line = size - 1, (CELLS - 1) * size, width * ORIENTATIONS
    gradients = np.empty((2, width), np.float32)
    bins = np.empty((width + 2 * reach) * ORIENTATIONS, np.float32)
    across = np.empty(len(taps) * line, np.float32)  # Rings of rows, filtered one way...
    cells = np.empty((span + 1) * line, np.float32)  # ...and both ways.
    starts = np.empty(max(len(taps), CELLS), np.int64)
    filtered = 0
    for y in range(height):
        while filtered <= min(y + reach, height - 1):
            _polar_gradients(grey, filtered, gradients)
            _bin_orientations(gradients, reach, bins)
            for tap in range(len(taps)):
                starts[tap] = tap * ORIENTATIONS
            _filter(bins, starts, taps, across, filtered % len(taps) * line, line)
            filtered += 1
        for tap in range(len(taps)):
            starts[tap] = min(max(y + tap - reach, 0), height - 1) % len(taps) * line
        _filter(across, starts, taps, cells, y % (span + 1) * line, line)
        top = y - span
        if top >= 0 and top % step == 0:
            for row in range(CELLS):
                starts[row] = (top + row * size) % (span + 1) * line
            first = top // step * columns
            _gather(cells, starts, size, step, weights, root, out[first : first + columns])


@kernel
def _polar_gradients(grey: Float32Array, y: int, out: Float32Array) -> None:
    """Row y's gradient magnitudes in out[0], and directions, from 0 to 8, in out[1]."""
    height, width = grey.shape
    up, down = max(y - 1, 0), min(y + 1, height - 1)
    above, row, below, first, second = grey[up], grey[y], grey[down], out[0], out[1]
    for x in range(width - 2):
        first[x + 1] = np.float32(0.5) * (row[x + 2] - row[x])
    first[0], first[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    per_row = np.float32(1 / (down - up))
    for x in range(width):
        dx, dy = first[x], (below[x] - above[x]) * per_row
        run, rise = abs(dx), abs(dy) + np.float32(EPSILON)
        ratio = (run - rise) / (run + rise)
        cubic = np.float32(CUBIC) * ratio * ratio - np.float32(LINEAR)
        turn = max(np.float32(1) + cubic * ratio, np.float32(0))
        turn = turn if dx >= 0 else np.float32(4) - turn
        first[x] = np.sqrt(dx * dx + dy * dy)
        second[x] = turn if dy >= 0 else np.float32(8) - turn


@kernel
def _bin_orientations(gradients: Float32Array, margin: int, bins: Float32Array) -> None:
    """Share each magnitude between its two nearest orientations; repeat the ends as a margin."""
    width = gradients.shape[1]
    for x in range(width):
        simd.store(bins, (x + margin) * ORIENTATIONS, simd.splat(0.0))
        magnitude, turn = gradients[0, x], gradients[1, x]
        lower = int(turn)
        upper_share = (turn - np.float32(lower)) * magnitude
        start = (x + margin) * ORIENTATIONS
        bins[np.uint64(start + (lower & 7))] = magnitude - upper_share
        bins[np.uint64(start + ((lower + 1) & 7))] = upper_share
    left = simd.load(bins, margin * ORIENTATIONS)
    right = simd.load(bins, (margin + width - 1) * ORIENTATIONS)
    for x in range(margin):
        simd.store(bins, x * ORIENTATIONS, left)
        simd.store(bins, (margin + width + x) * ORIENTATIONS, right)


@kernel
def _filter(
    source: Float32Array,
    starts: Indices,
    taps: Float32Array,
    out: Float32Array,
    offset: int,
    length: int,
) -> None:
    """out[offset + i] = Σ taps[j] · source[starts[j] + i], for i < length."""
    for block in range(0, length, 4 * simd.WIDTH):
        # Four pixels at once hide the latency of the sums. The last block steps back to fit.
        i = min(block, length - 4 * simd.WIDTH)
        a = b = c = d = simd.splat(0.0)
        for j in range(len(taps)):
            tap, start = simd.splat(taps[j]), starts[j] + i
            a = a + tap * simd.load(source, start)
            b = b + tap * simd.load(source, start + simd.WIDTH)
            c = c + tap * simd.load(source, start + 2 * simd.WIDTH)
            d = d + tap * simd.load(source, start + 3 * simd.WIDTH)
        simd.store(out, offset + i, a)
        simd.store(out, offset + i + simd.WIDTH, b)
        simd.store(out, offset + i + 2 * simd.WIDTH, c)
        simd.store(out, offset + i + 3 * simd.WIDTH, d)


@kernel
def _gather(
    cells: Float32Array,
    starts: Indices,
    size: int,
    step: int,
    weights: Float32Array,
    root: bool,
    out: Float32Array,
) -> None:
    """One row of descriptors: weight the cells, then L2, clip, and L2 (or L1 and square root)."""
    patch = np.empty(LENGTH, np.float32)
    min_mass = MIN_CONTRAST * ((CELLS - 1) * size + 1) ** 2
    for frame in range(len(out)):
        mass = energy = simd.splat(0.0)
        for row in range(CELLS):
            for column in range(CELLS):
                cell = row * CELLS + column
                start = starts[row] + (frame * step + column * size) * ORIENTATIONS
                values = simd.load(cells, start) * simd.splat(weights[cell])
                simd.store(patch, cell * ORIENTATIONS, values)
                mass, energy = mass + values, energy + values * values
        if simd.total(mass) < min_mass:
            out[frame, :LENGTH] = 0
            continue
        ceiling = simd.splat(np.float32(CLIP) * np.sqrt(simd.total(energy)))
        mass = energy = simd.splat(0.0)
        for i in range(0, LENGTH, ORIENTATIONS):
            values = simd.minimum(simd.load(patch, i), ceiling)
            mass, energy = mass + values, energy + values * values
        norm = simd.total(mass) if root else np.sqrt(simd.total(energy))
        scale = simd.splat(np.float32(1) / norm)
        for i in range(0, LENGTH, ORIENTATIONS):
            values = simd.minimum(simd.load(patch, i), ceiling) * scale
            if root:
                values = simd.sqrt(values)
            simd.store(out, frame * out.shape[1] + i, values)
