"""The bar of settings that an electron microscope draws at the foot of its TIFF files."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.raster import FORMAT_2, Raster
from mahavec.io.tiff_metadata import tescan_settings

_MOST_HEIGHT = 0.25  # As a share of the picture's.
_RULED = 0.9  # So much of the bar's first row has one value.
_FILLED = (0.6, 0.995)  # This much of the bar has its background's value. The rest is text.


def without_data_bar(raster: Raster, tiff: Any) -> Raster:
    """The top left corner stays, so outlines that were drawn on the whole picture still fit."""
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        if 0 < (rows := _bar_height(raster, tiff)) < raster.shape[0] / 2:
            return replace(raster[:-rows, :], bar_height=rows, misread_until=FORMAT_2)
    return raster


def _bar_height(raster: Raster, tiff: Any) -> int:
    if tiff.is_fei:
        return raster.shape[0] - int(tiff.fei_metadata["Image"]["ResolutionY"])
    if tiff.is_sem:
        return _drawn_bar(np.atleast_3d(raster.values)[..., 0])
    return int(tescan_settings(tiff).get("ImageStripSize", 0))


def _drawn_bar(grey: Array) -> int:
    """Zeiss records no height. Its bar starts with a ruled line, and is text on an even ground."""
    height = len(grey)
    for top in range(height - int(_MOST_HEIGHT * height), height - 1):
        is_ruled = _evenness(grey[top]) >= _RULED and np.mean(grey[top] != grey[top - 1]) > 0.5
        if is_ruled and _FILLED[0] <= _evenness(grey[top:]) <= _FILLED[1]:
            return height - top
    return 0


def _evenness(values: Array) -> float:
    """The share of the commonest value."""
    return float(np.unique(values, return_counts=True)[1].max() / values.size)
