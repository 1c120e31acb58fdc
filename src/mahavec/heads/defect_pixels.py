"""From a tile's distances to a map of its novelty, and to the pixels of its defects."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.features.descriptors import Descriptors
from mahavec.features.grids import DescriptorGrid
from mahavec.heads.guided_filter import GuidedFilter

_WINDOW = 6  # In sides of a descriptor.
_EDGE = 0.1  # A step of this share of the tile's deviation may be a defect's edge.
# A small defect is blurred over several descriptors, so its outline comes from the image's edges.
# Each pair is for a small and a large one: its area in descriptors, how much those edges count,
# and at what share of its height the outline lies.
_AREAS, _GUIDED, _HEIGHTS = (15, 50), (0.9, 0.3), (0.6, 0.45)
_FOOT = 0.25  # A misplaced component reaches down to this share of the highest peak.


class PixelLevels(NamedTuple):
    """The novelty of the pixels of good images that were held out."""

    median: float
    high: float  # One pixel in 100 exceeds it. No defect reaches beyond.
    peak: float  # The highest pixel of one image in 20 exceeds it, and so must a defect's.

    @classmethod
    def of(cls, heatmaps: Sequence[Array]) -> Self:
        median, high = np.quantile(np.concatenate([each.ravel() for each in heatmaps]), [0.5, 0.99])
        peak = np.quantile([each.max() for each in heatmaps], 0.95, method="higher")
        return cls(float(median), float(high), float(peak))


def heatmap_of(
    distances: Sequence[Descriptors], usual: Float64Array, shape: Sequence[int]
) -> Float32Array:
    """The mean over the branches, each in its own unit, on a picture of this shape."""
    maps = [
        _spread(each, shape) / np.float32(unit)
        for each, unit in zip(distances, usual, strict=True)
        if len(each)
    ]
    return np.asarray(np.mean(maps, axis=0)) if maps else np.zeros(shape, np.float32)


def _spread(found: Descriptors, shape: Sequence[int]) -> Float32Array:
    (values, ys, xs), seen = DescriptorGrid.of(found), found.image_shape or shape
    # In a much reduced scan, a small defect must not fall between two pixels.
    values = ndimage.maximum_filter(values, -(-np.array(values.shape) // shape))
    ys, xs = ((c + 0.5) * n / side - 0.5 for c, n, side in zip((ys, xs), shape, seen, strict=False))
    return DescriptorGrid(values, ys, xs).spread(values, shape)


def defect_pixels(
    heatmap: Float32Array, levels: PixelLevels, pitch: float, pixels: Float32Array
) -> Array:
    """For a tile that is flagged, and so has at least its highest peak for a defect.

    `pitch` is the side of a descriptor, in pixels.
    """
    guided = _along_edges(heatmap, pixels, pitch)
    highest = float(heatmap.max())
    areas, _ = ndimage.label(heatmap >= min(levels.high, highest))
    found = np.zeros(heatmap.shape, bool)
    for number, box in enumerate(ndimage.find_objects(areas), 1):
        own, heat = areas[box] == number, heatmap[box]
        if (peak := heat[own].max()) >= min(levels.peak, highest):
            area = max(1, int(np.sum(own & (heat >= (levels.median + peak) / 2)))) / pitch**2
            weight, height = (
                np.interp(np.log(area), np.log(_AREAS), x) for x in (_GUIDED, _HEIGHTS)
            )
            mixed = heat + weight * (guided[box] - heat) - levels.median
            found[box] |= own & (mixed >= min(height * mixed[own].max(), mixed[own].max()))
    return _without_specks(found, pitch)


def misplaced_pixels(heatmap: Float32Array, threshold: float, n_cells: int) -> Array:
    """From a template's heatmap. The four ends of a turned component make one defect."""
    pitch, highest = math.sqrt(heatmap.size / n_cells), float(heatmap.max())
    beyond = heatmap >= min(max(1, _FOOT * highest), highest)
    areas, _ = ndimage.label(
        ndimage.binary_fill_holes(ndimage.grey_closing(beyond, 2 * round(2 * pitch) + 1))
    )
    return np.asarray((areas > 0) & np.isin(areas, areas[heatmap >= min(threshold, highest)]))


def _along_edges(heatmap: Float32Array, pixels: Float32Array, pitch: float) -> Float32Array:
    planes = ndimage.gaussian_filter(np.moveaxis(np.atleast_3d(pixels), 2, 0), 1, axes=(1, 2))
    guide = planes / np.float32(max(_EDGE * planes.std(), 1e-6))
    return np.asarray(GuidedFilter(guide, _WINDOW * pitch)(heatmap[None])[0])


def _without_specks(found: Array, pitch: float) -> Array:
    """Gaps under half a descriptor are closed, and then the crumbs beside a defect are dropped."""
    parts, _ = ndimage.label(ndimage.grey_closing(found, 2 * round(pitch / 4) + 1))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return np.asarray((sizes >= max(1, min(pitch**2 / 2, sizes.max() / 4)))[parts])
