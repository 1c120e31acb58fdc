"""An image as a source of regions, and the source that holds all its values in memory.

Values keep their stored type. As float32, a large scan would not fit in memory.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.runtime.diagnostics import Remarks

_STRIP_VALUES = 2**22
_HOT_PIXELS = 1e-4  # This share of the brightest values says nothing of the depth.
THUMBNAIL_PIXELS = 2**21  # Enough for percentiles.
FORMAT_1, FORMAT_2 = 1, 2  # Of model files. They stand for the releases that wrote them.


class UnusableImageError(ValueError):
    """A sound file that cannot be taken as it is; the text gives the cause and the remedy."""


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class ImageSource(ABC):
    """An image that gives its regions and a thumbnail. The later steps ask for nothing else.

    A source that decodes only the region asked for can be far larger than the memory. Beside the
    abstract members, it states what `Raster` describes of these attributes.
    """

    white: float
    rgb: bool = False
    inverted: bool = False
    pixel_size: float | None = None
    aspect: float = 1.0
    bar_height: int = 0
    channel_names: tuple[str, ...] = ()
    remarks: Remarks = ()
    misread_until: int = 0

    def _describe_as(self, other: "ImageSource") -> None:
        """Take all those attributes from a source that shows the same file."""
        for name in ImageSource.__annotations__:
            setattr(self, name, getattr(other, name))

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """(height, width), or (height, width, channels) with more than one channel."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored values."""

    @abstractmethod
    def read_region(self, box: Box) -> "Raster":
        """The values inside `box`, at full resolution."""

    @abstractmethod
    def thumbnail(self, most_pixels: int = THUMBNAIL_PIXELS) -> "Raster":
        """About `most_pixels` of its pixels, from all over it. They are not averaged."""

    def crop(self, box: Box) -> "ImageSource":
        """A part that does not keep the whole in memory. It may be decoded only when it is read."""
        return self if box == self.box else self.read_region(box).copy()

    def with_channels(self, order: Sequence[int]) -> "ImageSource":
        """Only these of its named channels, in this order."""
        return self.read_region(self.box).with_channels(order)

    def at_least(self, height: int, width: int) -> "ImageSource":
        """The image at this size or larger, from whatever resolution is the quickest to read."""
        return self

    @property
    def overview(self) -> "ImageSource":
        """What stands for the image where every pixel would be visited: a slide, much reduced."""
        return self

    @property
    def n_channels(self) -> int:
        return (*self.shape, 1)[2]

    @property
    def box(self) -> Box:
        return Box(0, 0, self.shape[1], self.shape[0])

    def strips(self, multiple: int = 1) -> Iterator["Raster"]:
        """Bands of rows, small enough to convert. All but the last are a `multiple` high."""
        height, width = self.shape[:2]
        rows = multiple * max(1, _STRIP_VALUES // (multiple * math.prod(self.shape[1:])))
        for top in range(0, height, rows):
            yield self.read_region(Box(0, top, width, min(rows, height - top)))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest stored value; NaN if there is a NaN."""
        found = np.array([(strip.values.min(), strip.values.max()) for strip in self.strips()])
        return float(found.min()), float(found.max())

    @cached_property
    def peak(self) -> float:
        """The greatest magnitude of a stored value, hot pixels aside."""
        some = np.abs(self.thumbnail().values.ravel().astype(np.float64))
        rank = max(0, len(some) - 1 - math.ceil(_HOT_PIXELS * len(some)))
        return float(np.partition(some, rank)[rank])

    def contrasts(self) -> Float64Array:
        """Each channel's range, in stored values, once any transparency is applied."""
        lows, highs = [], []
        for strip in self.overview.strips():
            values = strip.values if strip.alpha is None else strip.pixels() * self.white
            lows.append(values.min(axis=0).min(axis=0))
            highs.append(values.max(axis=0).max(axis=0))
        return np.atleast_1d(np.max(highs, axis=0).astype(np.float64) - np.min(lows, axis=0))

    def checksum(self) -> int:
        """Tells quickly whether a second reading of an image gave the same."""
        value = zlib.crc32(repr((self.shape, self.white, self.inverted)).encode())
        for strip in self.strips():
            for array in (strip.values, strip.alpha):
                if array is not None:
                    value = zlib.crc32(np.ascontiguousarray(array).data, value)
        return value


@dataclass(frozen=True, eq=False)
class Raster(ImageSource):
    """A whole image in memory, or one region of any source."""

    values: Array  # H×W, or H×W×C with C > 1
    white: float  # The stored value that the file declares to be white.
    rgb: bool = False  # Whether the channels are red, green and blue, and not separate signals.
    inverted: bool = False
    alpha: Array | None = None  # H×W, from 0 to `white`
    premultiplied: bool = False
    pixel_size: float | None = None  # A pixel's width in micrometres, where the file records it.
    aspect: float = 1.0  # A pixel's height over its width.
    bar_height: int = 0  # The rows of a data bar, which were cut off below these.
    channel_names: tuple[str, ...] = ()
    remarks: Remarks = ()  # What was assumed in reading it, for the user.
    misread_until: int = 0  # Models up to this format were trained on another reading of it.

    @classmethod
    def of(cls, values: Array, bits: int | None = None, has_alpha: bool = False) -> "Raster":
        """With `has_alpha`, the last channel is the opacity."""
        white, alpha = 1.0, None
        if values.dtype.kind in "iu":
            bits = bits or 8 * values.dtype.itemsize
            white = 2 ** (bits - 1 if values.dtype.kind == "i" else bits) - 1
        if has_alpha:
            values, alpha = values[..., :-1], values[..., -1]
            alpha = None if alpha.min() >= white else alpha
        values = values[..., 0] if values.shape[2:] == (1,) else values
        return cls(values, white, rgb=values.shape[2:] == (3,), alpha=alpha)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def read_region(self, box: Box) -> "Raster":
        return self[box.top : box.top + box.height, box.left : box.left + box.width]

    def thumbnail(self, most_pixels: int = THUMBNAIL_PIXELS) -> "Raster":
        step = math.ceil(math.sqrt(self.shape[0] * self.shape[1] / most_pixels))
        return self[::step, ::step]

    def with_channels(self, order: Sequence[int]) -> "Raster":
        values = np.atleast_3d(self.values)[..., order[0] if len(order) == 1 else list(order)]
        names = tuple(self.channel_names[place] for place in order)
        is_rgb = self.rgb and len(order) == 3
        return replace(self, values=np.ascontiguousarray(values), rgb=is_rgb, channel_names=names)

    def __getitem__(self, key: tuple[Any, Any]) -> "Raster":
        alpha = None if self.alpha is None else self.alpha[key]
        return replace(self, values=self.values[key], alpha=alpha)

    def copy(self) -> "Raster":
        """A region that is copied does not keep the whole scan in memory."""
        alpha = None if self.alpha is None else self.alpha.copy()
        return replace(self, values=self.values.copy(), alpha=alpha)

    def pixels(
        self, white: float | None = None, channels: Sequence[int] | None = None
    ) -> Float32Array:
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
        turned = replace(self, values=turn(self.values), alpha=alpha)
        if orientation in (5, 6, 7, 8) and self.pixel_size:
            return replace(turned, pixel_size=self.pixel_size * self.aspect, aspect=1 / self.aspect)
        return turned


def finite(raster: Raster) -> Raster:
    if not raster.values.size:
        raise UnusableImageError("The image has no pixels. Replace or remove it.")
    if raster.values.dtype.kind == "f" and not all(abs(x) < 3e38 for x in raster.extremes):
        raise UnusableImageError("The image contains NaN or infinity. Replace those pixels.")
    return raster
