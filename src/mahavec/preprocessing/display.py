"""Images of any depth and any number of channels, as pictures for a screen."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.pixels import ImageLike, shrink
from mahavec.io.raster import Box
from mahavec.preprocessing.preprocessor import Preprocessor

# Green and magenta come first, since colour-blind readers can tell them apart.
_CHANNEL_COLOURS = np.array(
    [(0, 1, 0), (1, 0, 1), (0, 0.5, 1), (1, 0.6, 0), (0, 1, 1), (1, 0, 0), (1, 1, 0), (1, 1, 1)],
    np.float32,
)
_STRETCH = (0.1, 99.9)  # A few hot pixels must not leave all the rest dark.


def displayable(pixels: Float32Array, whole: Float32Array | None = None) -> Float32Array:
    """RGB in [0, 1]. A dim image, such as 12 bits in a 16-bit file, is stretched to be seen.

    A part of an image takes the contrast of the `whole`.
    """
    rgb = _as_rgb(pixels)
    shown = rgb if whole is None else _as_rgb(whole)
    low, high = float(shown.min()), float(shown.max())
    if high > low and not (low >= 0 and 0.25 < high <= 1):
        rgb = (rgb - low) / (high - low)
    return np.clip(rgb, 0, 1)


def _as_rgb(pixels: Float32Array) -> Float32Array:
    if pixels.ndim == 2:
        return np.dstack([pixels] * 3)
    return pixels if pixels.shape[2] == 3 else _composite(pixels)


def _composite(pixels: Float32Array) -> Float32Array:
    """Each channel in a colour of its own. Where they overlap, the brightest shows."""
    rgb = np.zeros((*pixels.shape[:2], 3), np.float32)
    for channel in range(pixels.shape[2]):
        colour = _CHANNEL_COLOURS[channel % len(_CHANNEL_COLOURS)]
        np.maximum(rgb, pixels[..., channel, None] * colour, out=rgb)
    return rgb


class DisplayedImage:
    """An image, or one of its file's channels. All but 8-bit pictures get their own contrast."""

    def __init__(
        self, image: ImageLike, reading: Preprocessor, side: int, channel: int | None = None
    ) -> None:
        reading = reading if channel is None else replace(reading, channels=[channel])
        self.source = source = reading.open(image)
        is_picture = source.dtype.itemsize == 1 and (source.rgb or source.n_channels == 1)
        if not is_picture and reading.stretch is None:
            reading = replace(reading, stretch=_STRETCH)
        self.box, self._convert = source.box, reading.converter(source)
        self._whole = shrink(source, self._convert, side)

    def whole(self) -> Float32Array:
        return displayable(self._whole)

    def region(self, box: Box) -> Float32Array:
        """At full resolution."""
        return displayable(self._convert(self.source.read_region(box)), self._whole)


def picture_bytes(rgb: Array, side: int, kind: str, quality: int = 82) -> bytes:
    """A JPEG or PNG file of at most `side` pixels a side."""
    picture = Image.fromarray(np.round(rgb * 255).astype(np.uint8))
    picture.thumbnail((side, side))
    picture.save(stream := io.BytesIO(), kind, quality=quality)
    return stream.getvalue()
