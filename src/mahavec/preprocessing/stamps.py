"""Stamps, scale bars and borders: straight edges that recur in one place near the images' rims."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.pixels import to_grey
from mahavec.io.raster import ImageSource

CELLS = 32  # A side of the grid on which edges are found.
NO_EDGES = bytes(2 * CELLS**2 // 8)
_MOST_PIXELS = 384**2
_SHARPEST = 0.07  # This share of an image's cells can count as edges.
_LEAST_STEP = 0.04  # As a share of the image's range.
_RIM = 8  # In cells. What reaches further in is taken for the specimen.
_STANDARD_ERRORS, _LEAST_SHARE, _LEAST_IMAGES, _LEAST_CELLS = 4.0, 0.12, 4, 3
_PRESENT = 0.5  # An image has a mark if it has more than this share of its edges.


class Mark(NamedTuple):
    box: tuple[float, float, float, float]  # Left, top, right and bottom, as shares of the sides.
    is_present: Array  # For each image.


def edges_of(source: ImageSource, channels: Sequence[int] | None) -> bytes:
    """Bits for the cells with the sharpest level edges, and for those with upright ones."""
    grey = to_grey(source.overview.thumbnail(_MOST_PIXELS).pixels(channels=channels))
    if min(grey.shape) <= CELLS:
        return NO_EDGES
    steps = np.stack([_steps(grey), _steps(grey.T).T])
    least = np.maximum(np.quantile(steps, 1 - _SHARPEST, axis=(1, 2)), _LEAST_STEP * np.ptp(grey))
    return np.packbits(steps > least[:, None, None]).tobytes()


def _steps(grey: Float32Array) -> Array:
    """In each cell, the largest step between two rows' means. Noise averages out along a row."""
    height, width = grey.shape
    lefts = np.arange(CELLS + 1) * width // CELLS
    means = np.add.reduceat(grey, lefts[:-1], axis=1) / np.diff(lefts)
    tops = np.arange(CELLS) * (height - 1) // CELLS
    return np.maximum.reduceat(np.abs(np.diff(means, axis=0)), tops, axis=0)


def recurring_stamps(edges: Sequence[bytes]) -> Iterator[Mark]:
    bits = np.frombuffer(b"".join(edges), np.uint8)
    has_edge = np.unpackbits(bits).reshape(len(edges), 2, CELLS, CELLS).view(bool)
    counts = has_edge.sum(axis=0)
    usual = np.median(counts, axis=(1, 2), keepdims=True)
    excess = max(_LEAST_SHARE * len(edges), _LEAST_IMAGES)
    recurs = counts >= usual + np.maximum(_STANDARD_ERRORS * np.sqrt(usual), excess)
    # The letters of a stamp, and a bar beside them, are one mark.
    parts, n_parts = ndimage.label(ndimage.maximum_filter(recurs.any(axis=0), 3), np.ones((3, 3)))
    for number in range(1, n_parts + 1):
        own = recurs & (parts == number)
        inside = own[:, _RIM:-_RIM, _RIM:-_RIM].sum()
        if own.sum() >= _LEAST_CELLS and 4 * inside < own.sum():
            _, rows, columns = np.nonzero(own)
            box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / CELLS
            yield Mark(tuple(box.tolist()), has_edge[:, own].mean(axis=1) > _PRESENT)
