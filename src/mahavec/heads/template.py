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
_DETAIL = 25  # What is wider than so many cells may be uneven light.
_POOLED, _LEAST_DEVIATION = 0.3, 0.02  # A place never varies less than by these.


def grid_for(shapes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    height, width = np.median(shapes, axis=0)
    factor = min(1, _SIDE / math.sqrt(height * width))
    return max(2, round(height * factor)), max(2, round(width * factor))


def shades_of(pixels: Float32Array, grid: Sequence[int]) -> Float32Array:
    """rows × columns × (the channels, and how rough the place is), whatever the exposure."""
    small = resize(pixels, grid[0], grid[1])
    small = np.dstack([small] * 3) if small.ndim == 2 else small
    small = small / max(np.abs(small).mean(), 1e-3)
    roughness = 2 * ndimage.gaussian_filter(np.hypot(*np.gradient(small.mean(axis=2))), 1.5)
    return np.dstack([ndimage.gaussian_filter(small, 0.8, axes=(0, 1)), roughness])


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
        return cls(mean, ndimage.gaussian_filter(variance, 1.5, axes=(0, 1)) + pooled)

    def distances(self, shades: Float32Array, shape: Sequence[int]) -> Descriptors:
        """In deviations, from what lies within a cell of each place. `shape` is the image's."""
        if shades.shape != self.mean.shape:
            raise ValueError("it has other channels than the good images had.")
        shift = -_shift_onto(self.mean, shades)
        mean, variance = (_shifted(each, shift) for each in self)
        low = ndimage.minimum_filter(mean, 3, axes=(0, 1))
        high = ndimage.maximum_filter(mean, 3, axes=(0, 1))
        squares = ((shades - shades.clip(low, high)) ** 2 / variance).sum(axis=2)
        values = np.sqrt(1 + ndimage.uniform_filter(squares, 3))
        centres = (np.indices(values.shape).reshape(2, -1).T + 0.5) * shape[:2] / values.shape
        return Descriptors(values.ravel(), centres[:, ::-1] - 0.5, tuple(shape[:2]))

    def explains(self, shades: Float32Array) -> float:
        """Its share of an image's detail. That is about 0 for a texture, and 1 for a rigid part."""
        own, expected = (
            _detail(shades),
            _detail(_shifted(self.mean, -_shift_onto(self.mean, shades))),
        )
        return float(1 - np.sum((own - expected) ** 2) / max(np.sum(own**2), 1e-12))


def _detail(shades: Float32Array) -> Float32Array:
    return np.asarray(shades - ndimage.uniform_filter(shades, _DETAIL, axes=(0, 1)))


def _shift_onto(mean: Float32Array, shades: Float32Array) -> Indices:
    """The rows and columns by which the shades must move, for the highest correlation."""
    match = signal.fftconvolve(_detail(mean), _detail(shades)[::-1, ::-1], axes=(0, 1)).sum(axis=2)
    sides = np.array(mean.shape[:2])
    reach = (_PLAY * sides).astype(int)
    near = match[*map(slice, sides - 1 - reach, sides + reach)]
    return np.asarray(np.unravel_index(near.argmax(), near.shape) - reach)


def _shifted(shades: Float32Array, shift: Indices) -> Float32Array:
    """The edge is repeated."""
    rows, columns = (
        (np.arange(n) - by).clip(0, n - 1) for n, by in zip(shades.shape, shift, strict=False)
    )
    return np.asarray(shades[rows][:, columns])
