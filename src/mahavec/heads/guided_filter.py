"""Smoothing that keeps to an image's edges: He, Sun and Tang's guided filter.

In each window, the result is the linear function of the guide that best fits the input. The
functions are fitted on a coarse grid, and interpolated.
"""

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.features.grids import interpolation

_STEPS_A_WINDOW = 5


class GuidedFilter:
    """All arrays are planes × height × width. A step of under 1 in the guide is no edge."""

    def __init__(self, guide: Float32Array, window: float) -> None:
        self._guide = guide = guide - guide.mean(axis=(1, 2), keepdims=True)
        self._to_grid, self._to_pixels = zip(
            *(_windows(n, window) for n in guide.shape[1:]), strict=True
        )
        self._mean = mean = self._means(guide)
        scatter = self._means(guide[:, None] * guide) - mean[:, None] * mean
        ridged = scatter.transpose(2, 3, 0, 1) + np.eye(len(guide), dtype=np.float32)
        self._inverse = np.linalg.inv(ridged)

    def __call__(self, planes: Float32Array) -> Float32Array:
        means, (down, across) = self._means(planes), self._to_pixels
        products = self._means(planes[:, None] * self._guide) - means[:, None] * self._mean
        slopes = np.einsum("yxcd,kdyx->kcyx", self._inverse, products)
        offsets = means - (slopes * self._mean).sum(axis=1)
        slopes, offsets = (down @ each @ across.T for each in (slopes, offsets))
        return np.asarray((slopes * self._guide).sum(axis=1) + offsets)

    def _means(self, planes: Float32Array) -> Float32Array:
        down, across = self._to_grid
        return np.asarray(down @ planes @ across.T)


def _windows(side: int, window: float) -> tuple[Float32Array, Float32Array]:
    """The matrices that average pixels over each window, and windows over each pixel."""
    step = max(1, round(window / _STEPS_A_WINDOW))
    pixels, centres = np.arange(side), np.arange(0, side, step) + (step - 1) / 2

    def means(places: Array) -> Float32Array:
        near = (np.abs(centres[:, None] - places) < max(window, 2) / 2).astype(np.float32)
        return np.asarray(near / near.sum(axis=1, keepdims=True))

    return means(pixels), interpolation(centres, pixels) @ means(centres)
