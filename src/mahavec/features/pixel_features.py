"""What a pixel classifier knows of each pixel of a tile: simple filters, and a network's tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.features.descriptors import as_descriptors
from mahavec.features.grids import DescriptorGrid, interpolation
from mahavec.runtime.steps import Step

SCALES = (0.7, 1.5, 3.0)  # The Gaussians' deviations, in pixels.
_POOLED = 2.5  # A texture's energy is averaged over a Gaussian that is so many times wider.
_FAINTEST = 1e-3  # It keeps the logarithm of no energy finite.


class PixelSample(NamedTuple):
    """Each has a row for each of some pixels."""

    filters: Float32Array
    tokens: list[Array]  # For each layer.


class TileFeatures(NamedTuple):
    pixels: Float32Array  # channels × height × width
    filters: Float32Array  # filters × height × width
    tokens: list[DescriptorGrid]  # For each layer.

    def at(self, rows: Array, columns: Array) -> PixelSample:
        tokens = []
        for values, ys, xs in self.tokens:
            weights = interpolation(ys, rows)[:, :, None] * interpolation(xs, columns)[:, None]
            mixed = weights.reshape(len(rows), -1) @ values.reshape(len(ys) * len(xs), -1)
            tokens.append(mixed.astype(np.float16))
        return PixelSample(self.filters[:, rows, columns].T, tokens)


class PixelFeatures(Step):
    """A tile's tokens and pixels to its `TileFeatures`."""

    takes_pixels = True

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[TileFeatures]:
        return [
            TileFeatures(
                planes := _planes(pixels),
                filtered(planes),
                [DescriptorGrid.of(as_descriptors(each)) for each in layers],
            )
            for layers, pixels in values
        ]


def _planes(pixels: Float32Array) -> Float32Array:
    """Grey counts as three equal colours, so that it matters not how it was saved."""
    if pixels.ndim == 2:
        return np.broadcast_to(pixels, (3, *pixels.shape))
    return np.ascontiguousarray(np.moveaxis(pixels, 2, 0))


def filtered(planes: Float32Array) -> Float32Array:
    """Each channel at each scale; and then the textures of a picture's grey, or of each signal."""
    is_grey = not planes.strides[0]
    smoothed = [_smoothed(planes[:1] if is_grey else planes, scale) for scale in SCALES]
    found = [plane for each in smoothed for plane in np.broadcast_to(each, planes.shape)]
    if len(planes) == 3:
        planes, *smoothed = (each.mean(axis=0, keepdims=True) for each in (planes, *smoothed))
    for number, plane in enumerate(planes):
        found.append(_energy(plane - smoothed[0][number], 2))
        for scale, each in zip(SCALES, smoothed, strict=True):
            found += _texture(each[number], scale)
    return np.stack(found)


def reaches(n_channels: int) -> Float64Array:
    """About how far each filter looks, as the deviation of a Gaussian."""
    textures = [2.1, *(scale * times for scale in SCALES for times in (1.4, 1.4, 1.4, 2.7, 2.7))]
    n_textured = 1 if n_channels == 3 else n_channels
    return np.array([*np.repeat(SCALES, n_channels), *textures * n_textured])


def _texture(smoothed: Float32Array, scale: float) -> list[Float32Array]:
    """The slope, the mean curvature and that of a ridge, and the first two's energy nearby."""
    down, across = (_slope(smoothed, axis) for axis in (0, 1))
    yy, xy, xx = _slope(down, 0), _slope(down, 1), _slope(across, 1)
    slope, bowl = np.sqrt(down**2 + across**2), (xx + yy) / 2
    ridge = np.sqrt(((xx - yy) / 2) ** 2 + xy**2)
    energies = (_energy(each, _POOLED * scale) for each in (slope, bowl))
    return [np.sqrt(slope), bowl, np.sqrt(ridge), *energies]


def _slope(plane: Float32Array, axis: int) -> Float32Array:
    return np.gradient(plane, axis=axis) if plane.shape[axis] > 1 else np.zeros_like(plane)


def _energy(plane: Float32Array, scale: float) -> Float32Array:
    return np.asarray(np.log(_smoothed(np.abs(plane), scale) + _FAINTEST))


def _smoothed(planes: Float32Array, scale: float) -> Float32Array:
    down, across = (_gaussian(side, scale) for side in planes.shape[-2:])
    return np.asarray(down @ planes @ across.T)


@lru_cache(64)
def _gaussian(side: int, scale: float) -> Float32Array:
    """On a tile, a product with this matrix is quicker than a convolution."""
    return np.asarray(
        ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), scale, 0, truncate=2.5)
    )
