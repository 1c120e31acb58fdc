"""Which stored value counts as white, where the file's declared depth cannot be believed.

Cameras put 10 or 12 bits into 16-bit files, and floats come on any scale. A model learns one
white for its whole training set, since the brightness of single images may carry the class.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Singles
from mahavec.images.raster import Raster

# 14 bits are left out: they look like a dim 16-bit image, and lose nothing as one.
_RUNGS = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**16 - 1, 2**20 - 1, 2**24 - 1)
_SIXTEEN_BITS = 2**16 - 1
_LEAST_FLOAT_COUNT = 64  # Floats that stay below this are measurements, not a camera's counts.
HEADROOM = 4.5  # An image this much brighter than the training set's white is on another scale.
_HOT_PIXELS = 1e-4  # This share of the brightest values says nothing of the depth.
_PIXELS_FOR_PERCENTILES = 2**21


class Level(NamedTuple):
    """What `learn_whites` needs to know of one image."""

    kind: str  # "integer" or "float"
    peak: float


def level_of(raster: Raster) -> Level | None:
    """None where the declared depth holds: for 12 bits or fewer."""
    floating = raster.values.dtype.kind == "f"
    if not floating and (raster.white < 2**12 or raster.inverted):
        return None
    if floating:
        return Level("float", max(map(abs, raster.extremes)))
    some = np.abs(_thinned(raster).values.ravel().astype(np.float64))
    rank = max(0, len(some) - 1 - math.ceil(_HOT_PIXELS * len(some)))
    return Level("integer", float(np.partition(some, rank)[rank]))


def own_white(level: Level) -> float:
    """The white that one image suggests alone."""
    if level.kind == "float" and level.peak < _LEAST_FLOAT_COUNT:
        return max(level.peak, 1.0)
    return float(next((rung for rung in _RUNGS if rung >= level.peak), level.peak))


def learn_whites(levels: Iterable[Level | None]) -> dict[str, float]:
    peaks: dict[str, float] = {}
    for kind, peak in filter(None, levels):
        peaks[kind] = max(peak, peaks.get(kind, 0.0))
    whites = {kind: own_white(Level(kind, peak)) for kind, peak in peaks.items()}
    # `read_image` turns a 16-bit file into floats, and both must mean the same to a model.
    if whites.get("float") == 1:
        counts = own_white(Level("integer", round(peaks["float"] * _SIXTEEN_BITS)))
        whites["float"] = counts / _SIXTEEN_BITS
        if counts < _SIXTEEN_BITS:
            whites.setdefault("integer", counts)
    if whites.get("integer", math.inf) < _SIXTEEN_BITS:
        whites.setdefault("float", whites["integer"] / _SIXTEEN_BITS)
    return whites


def white_of(raster: Raster, learned: Mapping[str, float]) -> float:
    if (level := level_of(raster)) is None:
        return raster.white
    white = learned.get(level.kind)
    if white is None or level.peak > HEADROOM * white:
        return own_white(level)
    from_0_to_1 = level.kind == "float" and level.peak <= 1 and white >= _LEAST_FLOAT_COUNT
    return 1.0 if from_0_to_1 else white


def at_own_depth(pixels: Singles) -> Singles:
    """Scale up the pixels of a 16-bit file that holds 12 bits or fewer. Leave any others."""
    if not 0 < (peak := round(float(pixels.max()) * _SIXTEEN_BITS)) < 2**12:
        return pixels
    counts = pixels * np.float32(_SIXTEEN_BITS)
    if np.abs(counts - np.rint(counts)).max() > 0.01:
        return pixels
    return counts / np.float32(own_white(Level("integer", peak)))


def percentile_range(
    raster: Raster, channels: Sequence[int] | None, percentiles: Sequence[float]
) -> tuple[Singles, Singles]:
    """The lower percentile of `raster.pixels()`, and the distance to the upper.

    Each channel has its own, except in RGB, whose colours would change.
    """
    some = _thinned(raster).pixels(channels=channels)
    axes = None if raster.rgb and channels is None else (0, 1)
    low, high = np.percentile(some, percentiles, axis=axes)
    # A sparse signal lies wholly above the upper percentile.
    high = np.where(high > low, high, some.max(axis=axes))
    return np.asarray(low, np.float32), np.where(high > low, high - low, 1).astype(np.float32)


def _thinned(raster: Raster) -> Raster:
    step = math.ceil(math.sqrt(raster.shape[0] * raster.shape[1] / _PIXELS_FOR_PERCENTILES))
    return raster[::step, ::step]
