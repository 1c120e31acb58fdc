"""A `Preprocessor`'s part of an ONNX graph: from the stored values to the pixels that it gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mahavec.io.levels import HEADROOM
from mahavec.io.raster import THUMBNAIL_PIXELS
from mahavec.io.resampling_graph import BILINEAR, resized
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.graph_values import ExportError, Value


def stored_as(reading: Preprocessor) -> tuple[np.dtype[Any], float]:
    """The type of the training's values, and their declared white. Format 2 only hints at them."""
    if (stored := reading.conditions.stored) is not None:
        return np.dtype(stored[0]), stored[1]
    if "integer" in reading.whites:
        return np.dtype(np.uint16), 2**16 - 1
    return (np.dtype(np.float32), 1) if reading.whites else (np.dtype(np.uint8), 255)


def white_used(reading: Preprocessor) -> float:
    """The declared white holds for 12 bits or fewer, and otherwise the learned one."""
    dtype, declared = stored_as(reading)
    if dtype.kind != "f" and declared < 2**12:
        return declared
    return reading.whites.get("float" if dtype.kind == "f" else "integer", declared)


def channels_seen(reading: Preprocessor) -> int | None:
    """None stands for grey or colour."""
    return reading.conditions.n_signals if reading.channels is None else len(reading.channels)


def pixels_in_graph(reading: Preprocessor, image: Value) -> Value:
    """Both are H × W × C."""
    if reading.conditions.object_side:
        raise ExportError("it classifies objects, which need their masks", "count")
    if reading.tile is not None:
        raise ExportError("it reads scans in tiles")
    if reading.channels is not None:
        image = image.take(list(reading.channels), axis=2)
    (_, declared), values = stored_as(reading), image.astype(np.float32)
    if reading.stretch is not None:
        is_rgb = reading.channels is None and reading.conditions.n_signals is None
        pixels = _stretched(values / declared, reading.stretch, is_rgb)
    elif (white := white_used(reading)) == declared:
        pixels = values / declared
    else:
        pixels = (values / white).minimum(HEADROOM)
    if reading.max_side is None:
        return pixels
    sides = [pixels.side(axis) for axis in (0, 1)]
    longest = sides[0].maximum(sides[1])
    height, width = (
        (n * longest.minimum(reading.max_side) / longest).op("Round").maximum(1) for n in sides
    )
    return resized(pixels, height, width, BILINEAR)


def _stretched(pixels: Value, percentiles: Sequence[float], is_rgb: bool) -> Value:
    height, width = pixels.side(0), pixels.side(1)
    step = ((height * width / THUMBNAIL_PIXELS) ** 0.5).op("Ceil")
    rows, columns = ((side / step).op("Ceil").range() * step for side in (height, width))
    some = pixels.take(rows).take(columns, axis=1).transpose(2, 0, 1)
    some = some.reshape(1 if is_rgb else pixels.side(2), -1)
    low = 0 - _from_the_top(0 - some, percentiles[0])
    high = _from_the_top(some, 100 - percentiles[1])
    high = high.where(high > low, some.reduce("Max", 1))
    return ((pixels - low) / (high - low).where(high > low, 1)).maximum(0).minimum(1)


def _from_the_top(rows: Value, percent: float) -> Value:
    """For each row, the value that so many percent of it exceed, interpolated as NumPy does."""
    place = (rows.side(1) - 1) * (percent / 100)
    first, second = place.op("Floor"), place.op("Ceil")
    highest = rows.highest(second + 1)
    above, below = (highest.take(each, axis=1) for each in (first, second))
    return above + (below - above) * (place - first).astype(np.float32)
