"""Which stored value counts as white, where the file's declared depth cannot be believed.

Cameras put 10 or 12 bits into 16-bit files, and floats come on any scale. A model learns one
white for its whole training set, since the brightness of single images may carry the class.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.io.raster import ImageSource, Raster

# 14 bits are left out: they look like a dim 16-bit image, and lose nothing as one.
_RUNGS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**16 - 1, 2**20 - 1, 2**24 - 1)
_SIXTEEN_BITS = 2**16 - 1
_LEAST_FLOAT_COUNT = 64  # Floats that stay below this are measurements, not a camera's counts.
# So is a whole set, or a file alone, that stays below as many counts of 16 bits, as a share of 1.
_LEAST_FLOAT_SHARE = _LEAST_FLOAT_COUNT / _SIXTEEN_BITS
_LEAST_WHITE = 1e-30  # float32 cannot divide by much less.
HEADROOM = 4.5  # An image this much brighter than the training set's white is on another scale.


class Level(NamedTuple):
    """What `learn_whites` needs to know of one image."""

    kind: str  # "integer" or "float"
    peak: float

    @property
    def is_minute(self) -> bool:
        """Whether these are floats in a large unit, such as heights in metres.

        No dark frame is fainter than half a count of 16 bits.
        """
        return self.kind == "float" and _LEAST_WHITE < self.peak < 0.5 / _SIXTEEN_BITS


def level_of(source: ImageSource) -> Level | None:
    """None where the declared depth holds: for 12 bits or fewer."""
    if source.dtype.kind == "f":
        return Level("float", max(map(abs, source.extremes)))
    return None if source.white < 2**12 or source.inverted else Level("integer", source.peak)


def own_white(level: Level) -> float:
    """The white that one image suggests alone."""
    if level.is_minute:
        return level.peak
    if level.kind == "float" and level.peak < _LEAST_FLOAT_COUNT:
        return max(level.peak, 1.0)
    return float(next((rung for rung in _RUNGS if rung >= level.peak), level.peak))


def white_in_any_unit(source: ImageSource) -> float:
    """A white to suit counts in 32 bits and minute floats, whose type says nothing of it."""
    if source.dtype.kind != "f" and source.white <= _RUNGS[-1]:
        return source.white
    if (level := level_of(source)) is None:
        return source.white
    if level.kind == "integer" and level.peak <= _RUNGS[-1]:
        return max(own_white(level), _SIXTEEN_BITS)
    return level.peak if level.is_minute else source.white


def judged_alone(raster: Raster) -> Raster:
    """Give the raster a white of its own, where no training set says how bright it should be.

    Faint floats are then taken for measurements too, unless they are a 16-bit file's counts.
    """
    if (white := white_in_any_unit(raster)) != raster.white:
        raster = replace(raster, white=white)
    if raster.values.dtype.kind != "f" or raster.white != 1:
        return raster
    peak = max(map(abs, raster.extremes))
    if not _LEAST_WHITE < peak < _LEAST_FLOAT_SHARE:
        return raster
    are_counts = _are_whole(raster.values * np.float32(_SIXTEEN_BITS))
    return raster if are_counts else replace(raster, white=peak)


def learn_whites(levels: Iterable[Level | None]) -> dict[str, float]:
    peaks: dict[str, float] = {}
    for kind, peak in filter(None, levels):
        peaks[kind] = max(peak, peaks.get(kind, 0.0))
    whites = {kind: own_white(Level(kind, peak)) for kind, peak in peaks.items()}
    if _LEAST_WHITE < peaks.get("float", 0) < _LEAST_FLOAT_SHARE:
        whites["float"] = peaks["float"]
    # `read_image` turns a 16-bit file into floats, and both must mean the same to a model.
    if whites.get("float") == 1:
        counts = own_white(Level("integer", round(peaks["float"] * _SIXTEEN_BITS)))
        whites["float"] = counts / _SIXTEEN_BITS
        if counts < _SIXTEEN_BITS:
            whites.setdefault("integer", counts)
    if whites.get("integer", math.inf) < _SIXTEEN_BITS:
        whites.setdefault("float", whites["integer"] / _SIXTEEN_BITS)
    return whites


def white_of(level: Level, learned: Mapping[str, float]) -> float:
    """The training set's white, unless the image is plainly on another scale."""
    white = learned.get(level.kind)
    if white is None or level.peak > HEADROOM * white:
        return own_white(level)
    if level.is_minute and level.peak < white / _SIXTEEN_BITS:
        return own_white(level)
    from_0_to_1 = level.kind == "float" and level.peak <= 1 and white >= _LEAST_FLOAT_COUNT
    return 1.0 if from_0_to_1 else white


def is_in_another_unit(level: Level, learned: Mapping[str, float]) -> bool:
    """Whether either the image or the training set is of minute floats, and the other is not."""
    white = learned.get(level.kind)
    if white is None or white_of(level, learned) == white:
        return False
    return level.is_minute or white < _LEAST_FLOAT_SHARE


def at_own_depth(pixels: Float32Array) -> Float32Array:
    """Scale up the pixels of a 16-bit file that holds 12 bits or fewer. Leave any others."""
    brightest = float(pixels.max())
    for declared in (_SIXTEEN_BITS, _SIXTEEN_BITS // 2):  # Unsigned, and signed.
        if 0 < (peak := round(brightest * declared)) < 2**12:
            counts = pixels * np.float32(declared)
            if _are_whole(counts):
                return counts / np.float32(own_white(Level("integer", peak)))
    return pixels


def percentile_range(
    source: ImageSource, channels: Sequence[int] | None, percentiles: Sequence[float]
) -> tuple[Float32Array, Float32Array]:
    """The lower percentile of the pixels, and the distance to the upper.

    Each channel has its own, except in RGB, whose colours would change.
    """
    some = source.thumbnail().pixels(channels=channels)
    axes = None if source.rgb and channels is None else (0, 1)
    low, high = np.percentile(some, percentiles, axis=axes)
    # A sparse signal lies wholly above the upper percentile.
    high = np.where(high > low, high, some.max(axis=axes))
    return np.asarray(low, np.float32), np.where(high > low, high - low, 1).astype(np.float32)


def _are_whole(counts: Float32Array) -> bool:
    return bool(np.abs(counts - np.rint(counts)).max() <= 0.01)
