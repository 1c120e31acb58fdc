"""A few numbers of an image that the light and the lens change."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from mahavec.io.raster import Box, ImageSource

Looks = tuple[float, ...]  # The logarithms of the brightness, of the sharpness, and of two tints.
N_LOOKS = 4
_SAMPLE, _SIDE = 4096, 192  # The pixels for the colours, and at most these for the sharpness.
_FINE, _MIDDLE, _COARSE = 3, 7, 15  # The sides of the boxes between which the detail is measured.
_TINY = 1e-12


def looks_of(source: ImageSource, channels: Sequence[int] | None) -> Looks:
    """The sharpness is the fine detail over the coarse, so that the light does not change it."""
    source = source.overview
    sample = np.atleast_3d(source.thumbnail(_SAMPLE).pixels(channels=channels))
    means = np.abs(sample).mean(axis=(0, 1), dtype=np.float64) + _TINY
    height, width = (min(max(side // 2, 1), _SIDE) for side in source.shape[:2])
    box = Box((source.shape[1] - width) // 2, (source.shape[0] - height) // 2, width, height)
    grey = np.atleast_3d(source.read_region(box).pixels(channels=channels))
    grey = grey @ np.full(grey.shape[2], 1 / grey.shape[2] / means.mean(), np.float32)
    fine, middle, coarse = (ndimage.uniform_filter(grey, n) for n in (_FINE, _MIDDLE, _COARSE))
    sharpness = np.sqrt((np.var(grey - fine) + _TINY) / (np.var(middle - coarse) + _TINY))
    found = np.log([means.mean(), sharpness, *(means[[0, -1]] / means.mean())])
    return tuple(np.nan_to_num(found, posinf=0, neginf=0).astype(np.float32).tolist())
