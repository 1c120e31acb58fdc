"""What belongs in each place, for parts that always lie alike before the camera.

Visual words know what good places look like, but not where. So a missing component passes them,
if bare board is a good place. Here each image is reduced to a grid of shades, shifted onto the
mean of the good ones, and compared place by place.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, signal

from mahavec.core.arrays import Float32Array, Indices
from mahavec.features.descriptors import Descriptors
from mahavec.io.pixels import resize

_SIDE = 128  # The grid has the area of so many cells squared.
_PLAY = 1 / 8  # A part may lie this share of its side out of place.
DETAIL = 25  # What is wider than so many cells may be uneven light.
FINE, WIDE = 0.8, 1.5  # The Gaussians for the shades, and for the roughness and the variance.
DARKEST = 1e-3
_POOLED, _LEAST_DEVIATION = 0.3, 0.02  # A place never varies less than by these.


def grid_for(shapes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    height, width = np.median(shapes, axis=0)
    factor = min(1, _SIDE / math.sqrt(height * width))
    return max(2, round(height * factor)), max(2, round(width * factor))


def shades_of(pixels: Float32Array, grid: Sequence[int]) -> Float32Array:
    """rows × columns × (the channels, and how rough the place is), whatever the exposure."""
    small = resize(pixels, grid[0], grid[1])
    small = np.dstack([small] * 3) if small.ndim == 2 else small
    small = small / max(np.abs(small).mean(), DARKEST)
    roughness = 2 * ndimage.gaussian_filter(np.hypot(*np.gradient(small.mean(axis=2))), WIDE)
    return np.dstack([ndimage.gaussian_filter(small, FINE, axes=(0, 1)), roughness])


class Template(NamedTuple):
    """Each has the shape of the shades."""

    mean: Float32Array
    variance: Float32Array

    @classmethod
    def of(cls, shades: Sequence[Float32Array]) -> Self:
        mean = shades[0]
        for _ in range(2):
            shifts = np.array([_shift_onto(mean, each) for each in shades])
            shifts -= np.rint(np.median(shifts, axis=0)).astype(int)
            aligned = np.array(list(map(_shifted, shades, shifts)))
            mean = aligned.mean(axis=0)
        variance = aligned.var(axis=0)
        pooled = _POOLED * variance.mean(axis=(0, 1)) + _LEAST_DEVIATION**2
        return cls(mean, ndimage.gaussian_filter(variance, WIDE, axes=(0, 1)) + pooled)

    @property
    def limits(self) -> tuple[Float32Array, Float32Array]:
        """The range of what lies within a cell of each place."""
        filters = (ndimage.minimum_filter, ndimage.maximum_filter)
        low, high = (each(self.mean, 3, axes=(0, 1)) for each in filters)
        return low, high

    @property
    def reach(self) -> Indices:
        return _reach_of(self.mean)

    def distances(self, shades: Float32Array, shape: Sequence[int]) -> Descriptors:
        """In deviations, from each place's limits. `shape` is the image's."""
        if shades.shape != self.mean.shape:
            raise ValueError("it has other channels than the good images had.")
        shift = -_shift_onto(self.mean, shades)
        low, high, variance = (_shifted(each, shift) for each in (*self.limits, self.variance))
        squares = ((shades - shades.clip(low, high)) ** 2 / variance).sum(axis=2)
        values = np.sqrt(1 + ndimage.uniform_filter(squares, 3))
        centres = (np.indices(values.shape).reshape(2, -1).T + 0.5) * shape[:2] / values.shape
        return Descriptors(values.ravel(), centres[:, ::-1] - 0.5, tuple(shape[:2]))

    def explains(self, shades: Float32Array) -> float:
        """Its share of an image's detail. That is about 0 for a texture, and 1 for a rigid part."""
        own, expected = (
            detail_of(shades),
            detail_of(_shifted(self.mean, -_shift_onto(self.mean, shades))),
        )
        return float(1 - np.sum((own - expected) ** 2) / max(np.sum(own**2), 1e-12))


def detail_of(shades: Float32Array) -> Float32Array:
    return np.asarray(shades - ndimage.uniform_filter(shades, DETAIL, axes=(0, 1)))


def _reach_of(mean: Float32Array) -> Indices:
    return np.asarray(_PLAY * np.array(mean.shape[:2]), np.int64)


def _shift_onto(mean: Float32Array, shades: Float32Array) -> Indices:
    """The rows and columns by which the shades must move, for the highest correlation."""
    match = signal.fftconvolve(detail_of(mean), detail_of(shades)[::-1, ::-1], axes=(0, 1)).sum(
        axis=2
    )
    sides, reach = np.array(mean.shape[:2]), _reach_of(mean)
    near = match[*map(slice, sides - 1 - reach, sides + reach)]
    return np.asarray(np.unravel_index(near.argmax(), near.shape) - reach)


def _shifted(shades: Float32Array, shift: Indices) -> Float32Array:
    """The edge is repeated."""
    rows, columns = (
        (np.arange(n) - by).clip(0, n - 1) for n, by in zip(shades.shape, shift, strict=False)
    )
    return np.asarray(shades[rows][:, columns])
