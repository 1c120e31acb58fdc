"""Joining the results of a scan's overlapping tiles without a seam, a band of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.pixels import resize
from mahavec.io.raster import Box

_MOST_PIXELS = 2**22  # Of a band.


class Band(NamedTuple):
    top: int
    values: Float32Array  # planes × rows × width. It is 0 where no tile lies.
    is_covered: Array  # rows × width


def blended(
    tiles: Iterable[tuple[Box, Array]],
    shape: Sequence[int],
    n_planes: int,
    step: int = 1,
    takes_highest: bool = False,
) -> Iterator[Band]:
    """All the rows, with a pixel for each `step` × `step` of the scan.

    The tiles must come row by row, each with its planes. A tile's weight fades to nothing at its
    edge, where it has seen the least of the surroundings. With `takes_highest`, nothing fades.
    """
    height, width = (-(-side // step) for side in shape[:2])
    sums, first = np.zeros((n_planes + 1, 0, width), np.float32), 0

    def finished(end: int) -> Iterator[Band]:
        nonlocal sums, first
        while first < end:
            n_rows = min(end - first, max(1, _MOST_PIXELS // width))
            done, sums = _with_rows(sums, n_rows)[:, :n_rows], sums[:, n_rows:]
            yield Band(first, done[:-1] / np.maximum(done[-1], 1e-12), done[-1] > 0)
            first += n_rows

    for box, planes in tiles:
        top, left = box.top // step, box.left // step
        rows, columns = (
            -(-(box.top + box.height) // step) - top,
            -(-(box.left + box.width) // step) - left,
        )
        yield from finished(top)
        sums = _with_rows(sums, rows)
        own = sums[:, :rows, left : left + columns]
        values = np.array([resize(plane.astype(np.float32), rows, columns) for plane in planes])
        if takes_highest:
            own[:-1], own[-1] = np.maximum(own[:-1], values), 1
        else:
            weights = np.outer(_fading(rows), _fading(columns))
            own[:-1] += weights * values
            own[-1] += weights
    yield from finished(height)


def _with_rows(sums: Float32Array, n_rows: int) -> Float32Array:
    lacking = n_rows - sums.shape[1]
    return np.pad(sums, [(0, 0), (0, lacking), (0, 0)]) if lacking > 0 else sums


def _fading(side: int) -> Float32Array:
    from_the_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return np.asarray(from_the_edge / side, np.float32)
