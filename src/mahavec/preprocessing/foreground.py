"""Where a scan has something to look at, found from its pixels.

A threshold on brightness would split even a blank scan in two, and would have to know whether
the ground is bright or dark. So this looks, cell by cell, for what an empty ground lacks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.levels import white_in_any_unit
from mahavec.io.raster import Box, ImageSource

AUTOMATIC = "auto"
_BIN, _BINS_A_CELL = 4, 4
CELL = _BIN * _BINS_A_CELL
_FAINTEST = 0.015  # Anything under this share of the scan's brightest place is dust or compression.
_PALEST = 0.025  # A step of this share of the brightest place is the edge of a pale specimen.
_STRONG = 0.05  # No camera's noise is as strong as this share of white.
_SHADING = 0.2  # Uneven light may move the ground by this share of the brightest place.
_RINGING = 0.15  # JPEG spreads this share of an edge's contrast over the ground beside it.
_LARGE = 0.1  # An even area with this share of the largest one's cells may be the ground.
_BARE_WITHIN = 0.25  # Along this share of its edge, a scanned area has bare ground.
_TWELVE_BITS = 2**12 - 1
# Each annotated region of a scan asks for it again.
_FOUND = WeakKeyDictionary[ImageSource, dict[object, Array]]()


class CellStatistics(NamedTuple):
    """Each has an entry for each cell of 16×16 pixels."""

    foreground: Array
    unscanned: Array  # Pure black or white, where the specimen lies on another ground.
    level: Float32Array  # The mean of each channel, with white at 1.
    contrast: Float32Array  # Its deviation.


def found_in(scan: ImageSource, channels: Sequence[int] | None) -> tuple[Array, tuple[int, ...]]:
    """The foreground as a mask, and the height and width that this spans in the scan's pixels."""
    known, key = _FOUND.setdefault(scan, {}), None if channels is None else tuple(channels)
    is_reduced = (overview := scan.overview).shape != scan.shape
    if key not in known:
        cells = survey(overview, channels).foreground
        known[key] = sharpened(cells, overview, channels) if is_reduced else cells
    mask = known[key]
    return mask, scan.shape[:2] if is_reduced else tuple(CELL * count for count in mask.shape)


def sharpened(cells: Array, overview: ImageSource, channels: Sequence[int] | None) -> Array:
    """A mask of the overview's pixels. A cell of a reduced view may be as large as a tile.

    So in the cells on the outline, each pixel is compared with the nearest bare ground.
    """
    height, width = overview.shape[:2]
    mask = cells.repeat(CELL, 0).repeat(CELL, 1)[:height, :width]
    on_outline = cells & ~ndimage.minimum_filter(cells, 3)
    nearest = ndimage.distance_transform_edt(cells, return_distances=False, return_indices=True)

    def pixels(row: int, column: int) -> Float32Array:
        left, top = CELL * column, CELL * row
        box = Box(left, top, min(CELL, width - left), min(CELL, height - top))
        return np.atleast_3d(overview.read_region(box).pixels(channels=channels))

    for row, column in np.argwhere(on_outline).tolist():
        own, ground = pixels(row, column), pixels(*nearest[:, row, column])
        level, faintest = ground.mean(axis=(0, 1)), _FAINTEST * np.abs(own).max(axis=(0, 1))
        apart = np.abs(own - level) > np.maximum(4 * ground.std(axis=(0, 1)), faintest)
        apart &= np.abs(own - level) > _RINGING * np.abs(own - level).max()
        if apart.any():  # Otherwise only its structure told the cell from the ground.
            cell = np.s_[CELL * row : CELL * (row + 1), CELL * column : CELL * (column + 1)]
            mask[cell] = ndimage.grey_closing(apart.any(axis=2), 3)
    return mask


def survey(source: ImageSource, channels: Sequence[int] | None) -> CellStatistics:
    """A cell is foreground if it is so in any channel."""
    white = white_in_any_unit(source)
    strips = (replace(strip, white=white) for strip in source.strips(CELL))
    measured = [_measure(strip.pixels(channels=channels)) for strip in strips]
    level, contrast, coarse = np.concatenate(measured, axis=1)
    peak = np.abs(level).max(axis=(0, 1))
    step = 0 if source.dtype.kind in "fb" else 1 / white
    faintest = np.maximum(_FAINTEST * peak, 2 * step)
    # Averaging 4×4 pixels leaves a quarter of the noise, and most of a structure.
    structured = (coarse > 2.2 * contrast / _BIN) & (contrast > faintest)
    twelve_bits = white > _TWELVE_BITS and peak.max() * white <= _TWELVE_BITS
    strong = contrast > _STRONG * np.maximum(peak, _TWELVE_BITS * step if twelve_bits else 1)
    found = np.asarray((structured | strong).any(axis=2))
    unscanned = _unscanned(found, level, contrast)
    if (even := ~found & ~unscanned).any():
        noise = np.percentile(contrast[even], 10, axis=0)
        even &= (contrast <= np.maximum(3 * noise, faintest)).all(axis=2)
        least_step = np.maximum(np.maximum(_PALEST * peak, 2 * step), 10 * noise / CELL)
        most_drift = np.maximum(np.maximum(3 * noise, 2 * faintest), _SHADING * peak)
        ground = _ground(even, found, level, least_step, most_drift) if even.any() else even
        found = ~ground & ~unscanned
        # The edge of an unscanned area has structure too, but no specimen behind it.
        edge = found & _beside(unscanned) & _beside(ground)
        edge &= ~_beside(found & ~_beside(unscanned))
        found, unscanned = found & ~edge, unscanned | edge
    return CellStatistics(found, unscanned, level, contrast)


def _unscanned(structured: Array, level: Float32Array, contrast: Float32Array) -> Array:
    """Pure black or white that lies beyond the ground. If the specimen lies on it, it is none."""
    is_pure = (level == 0).all(axis=2) | (level == 1).all(axis=2)
    void = np.asarray(is_pure & (contrast == 0).all(axis=2))
    even, around = ~structured & ~void, _beside(structured & ~_beside(void), 2) & ~structured
    within = _beside(void, 2) & ~_beside(void)
    is_beyond = np.sum(within & even) > _BARE_WITHIN * np.sum(within)
    return (
        void if is_beyond and np.sum(around & even) > np.sum(around & void) else np.zeros_like(void)
    )


def _ground(
    even: Array,
    structured: Array,
    level: Float32Array,
    least_step: Float32Array,
    most_drift: Float32Array,
) -> Array:
    """The even cells, less pale or smooth parts of the specimen.

    Uneven light changes the ground gradually, and a specimen begins with a step. So the steps cut
    the even cells into areas, of which the one that is farthest from the specimen's shade is bare.
    """
    areas, count = ndimage.label(even & ~_steps(even, level, least_step))
    main = _barest(areas, structured, level.mean(axis=2)) if count else even
    shade = np.median(level[main], axis=0)
    departure = level - _nearest(level, main)
    # Beyond the specimen the light may differ, but at the scan's border its colour tells glass.
    tint = departure - shade * departure.sum(axis=2, keepdims=True) / (shade.sum() or 1)
    is_outer = np.isin(areas, np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]]))
    votes = (np.abs(departure) <= least_step).all(axis=2)
    votes |= is_outer & (np.abs(tint) <= least_step / 2).all(axis=2)
    is_bare = np.bincount(areas.ravel(), 2.0 * votes.ravel() - 1) > 0
    bare = main | (is_bare[areas] & (areas > 0))
    bare |= even & (np.abs(level - _nearest(level, bare)) <= least_step).all(axis=2)
    return np.asarray(bare & (np.abs(level - shade) <= most_drift).all(axis=2))


def _steps(even: Array, level: Float32Array, least_step: Float32Array) -> Array:
    """Where the level bends among even cells. A slope has no second difference, however steep."""
    known = np.where(even[..., None], level, np.nan)
    padded = np.pad(known, ((2, 2), (2, 2), (0, 0)), constant_values=np.nan)
    rows, columns = (padded[:-4, 2:-2] + padded[4:, 2:-2], padded[2:-2, :-4] + padded[2:-2, 4:])
    bends = np.fmax(np.abs(rows - 2 * known), np.abs(columns - 2 * known))
    return np.asarray((bends > least_step).any(axis=2))


def _barest(areas: Array, structured: Array, grey: Float32Array) -> Array:
    """Of the large areas on the largest one's side of the specimen's shade, the farthest."""
    sizes = np.bincount(areas.ravel())[1:]
    chosen = int(sizes.argmax())
    if structured.any():
        beyond = np.bincount(areas.ravel(), grey.ravel())[1:] / sizes - np.median(grey[structured])
        is_large = sizes >= _LARGE * sizes[chosen]
        chosen = int(np.where(is_large, beyond * np.sign(beyond[chosen]), -np.inf).argmax())
    return np.asarray(areas == chosen + 1)


def _nearest(values: Array, among: Array) -> Array:
    """For each cell, the value of the nearest one `among` those."""
    places = ndimage.distance_transform_edt(~among, return_distances=False, return_indices=True)
    return np.asarray(values[*places])


def _beside(cells: Array, reach: int = 1) -> Array:
    return np.asarray(ndimage.maximum_filter(cells, 2 * reach + 1))


def _measure(pixels: Float32Array) -> Float32Array:
    """Each cell's mean, its deviation, and the deviation of its bins: 3 × rows × columns × C."""
    pixels = np.atleast_3d(pixels)
    padding = [(0, -side % CELL) for side in pixels.shape[:2]]
    pixels = np.pad(pixels, [*padding, (0, 0)], "symmetric")

    def means(values: Float32Array, side: int) -> Float32Array:
        rows = reduce(np.add, (values[offset::side] for offset in range(side)))
        return np.asarray(reduce(np.add, (rows[:, n::side] for n in range(side))) / side**2)

    def about_level(values: Float32Array, side: int) -> Float32Array:
        return np.sqrt(means((values - level.repeat(side, 0).repeat(side, 1)) ** 2, side))

    bins = means(pixels, _BIN)
    level = means(bins, _BINS_A_CELL)
    return np.stack([level, about_level(pixels, CELL), about_level(bins, _BINS_A_CELL)])
