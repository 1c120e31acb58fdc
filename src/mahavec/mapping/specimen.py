"""Which parts of a scan are the specimen, and why each of the others is left out.

The pixels show where the scan is blank. But a smooth phase of a metal is blank too, so the model
is asked whether it knows such tiles.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.io.pixels import ImageLike, name_of
from mahavec.io.raster import Box, ImageSource
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.pen import pen_marks
from mahavec.mapping.tile_scorer import TileScorer
from mahavec.preprocessing.foreground import AUTOMATIC, CELL, sharpened, survey
from mahavec.preprocessing.masks import covered_shares
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.diagnostics import Remarks

SPECIMEN, BACKGROUND, UNSCANNED, PEN, DAMAGED = range(5)
REASONS = {BACKGROUND: "background", UNSCANNED: "unscanned", PEN: "pen", DAMAGED: "damaged"}
_WHOLE = 0.9  # A tile with this share of one kind counts as all of that kind.
_TILES_TRIED = 16
_KNOWN = 0.5  # A gap belongs to a class if this share of it lies in tiles that the model knows.
_AROUND = 0.3  # A ground lies along this share of the scan's border.
_MOST_SHARPENED = 2**25  # In a larger view, a cell is as fine as the map's outlines.


class Segmentation(NamedTuple):
    kinds: Array  # `SPECIMEN` or one of the `REASONS`, in a grid of any size.
    spanned: Sequence[int]  # The height and width of that grid, in the scan's pixels.

    def shares(self, kind: int, boxes: Indices) -> Float64Array:
        tiles = [Box(*box) for box in boxes.tolist()]
        return np.array(covered_shares(self.kinds == kind, tiles, self.spanned))

    def views(self, boxes: Indices, shape: Sequence[int]) -> Indices:
        """The tiles, with each one at the specimen's edge moved onto it, within the scan's `shape`.

        A model has learned from tiles that are full, and may take one that is half glass for
        anything. Twice the way to the centre of a tile's specimen brings it flush with the edge.
        """
        is_specimen, shares = self.kinds == SPECIMEN, self.shares(SPECIMEN, boxes)
        per_pixel, moved = np.divide(self.kinds.shape, self.spanned)[::-1], boxes.copy()
        for row in np.flatnonzero((shares > 0) & (shares < _WHOLE)):
            corner, size = boxes[row, :2], boxes[row, 2:]
            (left, top), (right, bottom) = np.rint([corner, corner + size] * per_pixel).astype(int)
            if (own := is_specimen[top:bottom, left:right]).any():
                centre = (np.array(ndimage.center_of_mass(own)) + 0.5) / own.shape
                shift = np.rint((2 * centre[::-1] - 1) * size)
                moved[row, :2] = np.clip(corner + shift, 0, np.subtract(shape[1::-1], size))
        return np.where((self.shares(SPECIMEN, moved) > shares)[:, None], moved, boxes)


def is_ignored(label: object) -> bool:
    """As in QuPath, a class whose name ends in * is in no measurement."""
    return str(label).endswith("*")


def specimen_in(
    scan: ImageLike,
    source: ImageSource,
    boxes: Indices,
    reading: Preprocessor,
    scorer: TileScorer | None,
    whole: bool,
) -> tuple[Segmentation, Indices, Remarks]:
    """The scan's parts, those of the tiles that are to be mapped, and remarks on its mask file."""
    remarks: Remarks = ()
    if whole:
        parts = Segmentation(np.full((1, 1), SPECIMEN, np.uint8), source.shape[:2])
    elif reading.mask in (None, AUTOMATIC):
        parts = find_specimen(source, boxes, reading, scorer)
    else:
        mask, spanned, remarks = reading.foreground_of(scan, source)
        parts = Segmentation(np.where(mask, np.uint8(SPECIMEN), np.uint8(BACKGROUND)), spanned)
    return parts, _tiles_to_map(parts, boxes, reading, name_of(scan, 0)), remarks


def _tiles_to_map(parts: Segmentation, boxes: Indices, reading: Preprocessor, name: str) -> Indices:
    shares = parts.shares(SPECIMEN, boxes)
    if not len(boxes := boxes[(shares > 0) & (shares >= reading.min_foreground)]):
        raise ValueError(
            f"{name} has no foreground to map. Check it, or `mask`. To map all of it, set `whole`."
        )
    return boxes


def find_specimen(
    source: ImageSource, boxes: Indices, reading: Preprocessor, scorer: TileScorer | None
) -> Segmentation:
    """`boxes` are all the tiles. Without a scorer, or with a mask, no blank area is of a class."""
    view, channels = source.overview, reading.channels
    asked = scorer if reading.mask is None else None
    found = survey(view, channels)
    zoom = np.divide(source.shape[:2], view.shape[:2])
    spanned = np.rint(CELL * zoom * found.foreground.shape).astype(int).tolist()
    kinds = np.where(found.foreground, SPECIMEN, np.where(found.unscanned, UNSCANNED, BACKGROUND))
    parts = Segmentation(kinds.astype(np.uint8), spanned)
    tile_in_cells = boxes[0, 2:].min() / (CELL * zoom.max())
    is_cautious = asked is not None and not asked.has_classes  # A blank patch may be its defect.
    parts.kinds[~_left_blank(parts, boxes, tile_in_cells, is_cautious)] = SPECIMEN
    if asked and asked.has_classes:
        gaps = _gaps(parts.kinds == BACKGROUND, round(tile_in_cells))
        parts.kinds[_of_a_class(gaps, parts, boxes, asked)] = SPECIMEN
    for kind in (BACKGROUND, UNSCANNED):
        if asked and _is_a_class(kind, parts, boxes, asked):
            parts.kinds[parts.kinds == kind] = SPECIMEN
    is_specimen = parts.kinds == SPECIMEN
    has_colours = source.rgb and found.level.shape[2] == 3
    if has_colours and scorer and scorer.has_classes and not is_specimen.all():
        parts.kinds[pen_marks(found, partial(_strange, parts, boxes, source.shape, scorer))] = PEN
    if is_specimen.all() or view.shape[0] * view.shape[1] > _MOST_SHARPENED:
        return parts
    fine = parts.kinds.repeat(CELL, 0).repeat(CELL, 1)[: view.shape[0], : view.shape[1]]
    fine[~sharpened(is_specimen, view, channels) & (fine == SPECIMEN)] = BACKGROUND
    return Segmentation(fine, source.shape[:2])


def _left_blank(
    parts: Segmentation, boxes: Indices, tile_in_cells: float, is_cautious: bool
) -> Array:
    """The blank cells, less the smooth patches and the small gaps that any specimen has."""
    blank: Array = parts.kinds != SPECIMEN
    has_a_tile = not is_cautious and (parts.shares(SPECIMEN, boxes) <= 1 - _WHOLE).any()
    if not (has_a_tile or _lies_around(blank)):
        return np.zeros_like(blank)
    areas, _ = ndimage.label(blank)
    wide = ndimage.minimum_filter(blank, max(2, round(tile_in_cells / 2)), mode="constant")
    chosen = [*_border_of(areas), *([] if is_cautious else np.unique(areas[wide]))]
    return np.asarray(blank & np.isin(areas, chosen))


def _gaps(blank: Array, tile: int) -> Array:
    """The blank cells that no blank tile covers, and enclosed areas under two tiles wide."""

    def under_a_square(side: int) -> Array:
        opened = ndimage.grey_opening(np.pad(blank, side, constant_values=True), side)
        return np.asarray(opened[side:-side, side:-side])

    areas, _ = ndimage.label(blank)
    open_areas = [*_border_of(areas), *np.unique(areas[under_a_square(2 * max(1, tile))])]
    return np.asarray(blank & ~(np.isin(areas, open_areas) & under_a_square(max(1, tile))))


def _of_a_class(gaps: Array, parts: Segmentation, boxes: Indices, scorer: TileScorer) -> Array:
    """Fat and scattered cells are mostly gaps, and the model has learned them so."""
    is_known = _in_known_tiles(parts, _tiles_on(gaps, parts, boxes), scorer)
    areas, _ = ndimage.label(ndimage.maximum_filter(gaps, 3))  # A thin wall parts no two gaps.
    votes = np.bincount(areas.ravel(), (gaps * (is_known - _KNOWN)).ravel())
    return np.asarray(gaps & (votes[areas] >= 0))


def _lies_around(cells: Array) -> bool:
    border = _border_of(ndimage.label(cells)[0])
    return bool(np.bincount(border)[1:].max(initial=0) >= _AROUND * len(border))


def _border_of(grid: Array) -> Array:
    return np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])


def _is_a_class(kind: int, parts: Segmentation, boxes: Indices, scorer: TileScorer) -> bool:
    """Whether the model knows the blank areas of this kind as a part of the specimen."""
    if not len(blank := boxes[parts.shares(kind, boxes) >= _WHOLE]):
        return False
    if not len(rows := scorer.score(blank[:: -(-len(blank) // _TILES_TRIED)]).rows):
        return True  # The tiles are damaged, and the map must say so.
    said = scorer.label(rows)
    is_known = ~said.unusual & ~np.array([*map(is_ignored, said.labels)])
    if is_known.mean() < 0.5:
        return False
    if not scorer.has_classes or not _lies_around(parts.kinds == kind):
        return True
    # Glass that strayed into the training is known too. Its class is then a guess, or has texture.
    if said.guessed.mean() > 0.5:
        return False
    textured = boxes[parts.shares(SPECIMEN, boxes) >= _WHOLE]
    if not len((scored := scorer.score(textured)).rows):
        return True
    labels, counts = np.unique(said.labels[is_known], return_counts=True)
    said, corners = scorer.label(scored.rows), textured[scored.is_readable, :2]
    is_alike = said.labels == labels[counts.argmax()]
    # A tile at a border may have its texture from the other class.
    apart, _ = KDTree(corners[~is_alike]).query(corners, p=np.inf)
    return bool(np.mean((apart > boxes[0, 2:].max()) & ~said.unusual) < 0.1)


def _strange(
    parts: Segmentation, boxes: Indices, shape: Sequence[int], scorer: TileScorer, cells: Array
) -> tuple[Array, Array]:
    """Those of the `cells` that are like no class, and those like none that is special to them."""
    own = parts.views(_tiles_on(cells, parts, boxes), shape)
    rest = (
        Segmentation((parts.kinds == SPECIMEN) & ~cells, parts.spanned).shares(True, boxes)
        >= _WHOLE
    )
    common = []
    if len(own) and len(rows := scorer.score(parts.views(boxes[rest], shape)).rows):
        labels, counts = np.unique(scorer.label(rows).labels, return_counts=True)
        common = labels[counts >= 0.1 * len(rows)].tolist()
    return ~_in_known_tiles(parts, own, scorer), ~_in_known_tiles(parts, own, scorer, common)


def _tiles_on(cells: Array, parts: Segmentation, boxes: Indices) -> Indices:
    return boxes[Segmentation(cells, parts.spanned).shares(True, boxes) > 0]


def _in_known_tiles(
    parts: Segmentation, boxes: Indices, scorer: TileScorer, but: Sequence[object] = ()
) -> Array:
    """The cells that lie in one of these tiles which is of a known class, `but` for some."""
    if not len((scored := scorer.score(boxes)).rows):
        return np.zeros(parts.kinds.shape, bool)
    said = scorer.label(scored.rows)
    known = boxes[scored.is_readable][~said.unusual & [label not in but for label in said.labels]]
    cells = CellGrid.of(known, parts.spanned)
    grid = zip(parts.kinds.shape, parts.spanned, strict=True)
    ys, xs = ((np.arange(n) + 0.5) * side / n for n, side in grid)
    return np.asarray(~np.isnan(cells.at(cells.highest(known, np.ones(len(known))), xs, ys)))
