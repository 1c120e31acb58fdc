"""A decoded image in its stored type. As float32, a large scan would not fit in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Singles

_STRIP_VALUES = 2**22


class UnusableImageError(ValueError):
    """A sound file that cannot be taken as it is; the text gives the cause and the remedy."""


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Raster:
    values: Array  # H×W, or H×W×C with C > 1
    white: float  # The stored value that the file declares to be white.
    rgb: bool = False  # Whether the channels are red, green and blue, and not separate signals.
    inverted: bool = False
    alpha: Array | None = None  # H×W, from 0 to `white`
    premultiplied: bool = False
    pixel_size: float | None = None  # In micrometres, where the file records one.

    @classmethod
    def of(cls, values: Array, bits: int | None = None, has_alpha: bool = False) -> "Raster":
        """With `has_alpha`, the last channel is the opacity."""
        white, alpha = 1.0, None
        if values.dtype.kind in "iu":
            white = 2 ** ((bits or 8 * values.dtype.itemsize) - (values.dtype.kind == "i")) - 1
        if has_alpha:
            values, alpha = values[..., :-1], values[..., -1]
            alpha = None if alpha.min() >= white else alpha
        values = values[..., 0] if values.shape[2:] == (1,) else values
        return cls(values, white, rgb=values.shape[2:] == (3,), alpha=alpha)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.shape[1], self.shape[0])

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest stored value; NaN if there is a NaN."""
        return float(self.values.min()), float(self.values.max())

    def __getitem__(self, key: tuple[slice, slice]) -> "Raster":
        alpha = None if self.alpha is None else self.alpha[key]
        return replace(self, values=self.values[key], alpha=alpha)

    def cut(self, box: Box) -> "Raster":
        """A copy of one region, which does not keep the whole scan in memory."""
        view = self[box.top : box.top + box.height, box.left : box.left + box.width]
        alpha = None if view.alpha is None else view.alpha.copy()
        return replace(view, values=view.values.copy(), alpha=alpha)

    def strips(self, multiple: int = 1) -> Iterator["Raster"]:
        """Bands of rows, small enough to convert. All but the last are a `multiple` high."""
        rows = multiple * max(1, _STRIP_VALUES // (multiple * math.prod(self.shape[1:])))
        return (self[top : top + rows, :] for top in range(0, self.shape[0], rows))

    def pixels(self, white: float | None = None, channels: Sequence[int] | None = None) -> Singles:
        """float32 with `white` at 1, laid over white. Nothing is clipped."""
        values = self.values
        if channels is not None and values.ndim == 3:
            values = values[..., channels[0] if len(channels) == 1 else list(channels)]
        pixels = np.empty(values.shape, np.float32)
        np.divide(values, np.float32(white or self.white), out=pixels, dtype=np.float32)
        if self.inverted:
            np.subtract(1, pixels, out=pixels)
        if self.alpha is not None:
            alpha = np.divide(self.alpha, np.float32(self.white), dtype=np.float32)
            alpha = alpha[..., None] if pixels.ndim == 3 else alpha
            pixels = (pixels if self.premultiplied else pixels * alpha) + (1 - alpha)
        return pixels

    def upright(self, orientation: int) -> "Raster":
        """Turned as an EXIF or TIFF orientation says."""

        def turn(array: Array) -> Array:
            array = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
            array = array[:, ::-1] if orientation in (2, 3, 6, 7) else array
            return array[::-1] if orientation in (3, 4, 7, 8) else array

        alpha = None if self.alpha is None else turn(self.alpha)
        return replace(self, values=turn(self.values), alpha=alpha)
