"""Descriptors that lie on a regular grid, and their values between its points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.features.descriptors import Descriptors


class DescriptorGrid(NamedTuple):
    values: Array  # rows × columns, and then each one's numbers
    ys: Array  # The centres of the rows, in pixels.
    xs: Array

    @classmethod
    def of(cls, found: Descriptors) -> "DescriptorGrid":
        xs, ys = (np.unique(axis) for axis in np.asarray(found.xy).T)
        return cls(found.values.reshape(len(ys), len(xs), *found.values.shape[1:]), ys, xs)

    def spread(self, planes: Array, shape: Sequence[int]) -> Float32Array:
        """Planes that have a value for each point of the grid, with one for each pixel."""
        down, across = (
            interpolation(own, np.arange(n)) for own, n in zip(self[1:], shape, strict=True)
        )
        return np.asarray(down @ np.asarray(planes, np.float32) @ across.T)


def interpolation(centres: Array, places: Array) -> Float32Array:
    """The places × centres matrix of linear interpolation. Beyond the ends it repeats them."""
    numbers = np.arange(len(centres), dtype=np.float32)
    between = np.interp(places, centres, numbers).astype(np.float32)
    return np.asarray(np.maximum(1 - np.abs(between[:, None] - numbers), 0))
