"""Which parts of a scan are the specimen, and why each of the others is left out.

The pixels show where the scan is blank. But a smooth phase of a metal is blank too, so the model
is asked whether it knows such tiles.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Doubles, Indices
from mahavec.embedding.estimator import state_of
from mahavec.io.raster import Box, ImageSource
from mahavec.mapping.cells import Cells
from mahavec.mapping.pen import pen_marks
from mahavec.mapping.tile_answers import TileAnswers
from mahavec.preprocessing.foreground import CELL, sharpened, survey
from mahavec.preprocessing.masks import covered_shares

SPECIMEN, BACKGROUND, UNSCANNED, PEN, DAMAGED = range(5)
REASONS = {BACKGROUND: "background", UNSCANNED: "unscanned", PEN: "pen", DAMAGED: "damaged"}
_WHOLE = 0.9  # A tile with this share of one kind counts as all of that kind.
_TILES_TRIED = 16
_AROUND = 0.3  # A ground lies along this share of the scan's border.
_MOST_SHARPENED = 2**25  # In a larger view, a cell is as fine as the map's outlines.


class Parts(NamedTuple):
    kinds: Array  # `SPECIMEN` or one of the `REASONS`, in a grid of any size.
    spanned: Sequence[int]  # The height and width of that grid, in the scan's pixels.

    def shares(self, kind: int, boxes: Indices) -> Doubles:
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


def find_specimen(
    source: ImageSource, boxes: Indices, answers: TileAnswers, asks_the_model: bool
) -> Parts:
    """`boxes` are all the tiles. Unless it `asks_the_model`, no blank area is taken for a class."""
    view, channels = source.overview, state_of(answers.model).preprocessor.channels
    found = survey(view, channels)
    zoom = np.divide(source.shape[:2], view.shape[:2])
    spanned = np.rint(CELL * zoom * found.foreground.shape).astype(int).tolist()
    kinds = np.where(found.foreground, SPECIMEN, np.where(found.unscanned, UNSCANNED, BACKGROUND))
    parts = Parts(kinds.astype(np.uint8), spanned)
    tile_in_cells = boxes[0, 2:].min() / (CELL * zoom.max())
    is_cautious = asks_the_model and answers.is_detector  # A blank patch may be its defect.
    parts.kinds[~_left_blank(parts, boxes, tile_in_cells, is_cautious)] = SPECIMEN
    for kind in (BACKGROUND, UNSCANNED) if asks_the_model else ():
        if _is_a_class(kind, parts, boxes, answers):
            parts.kinds[parts.kinds == kind] = SPECIMEN
    is_specimen = parts.kinds == SPECIMEN
    has_colours = source.rgb and found.level.shape[2] == 3
    if has_colours and not answers.is_detector and not is_specimen.all():
        unusual_among = partial(_unusual_cells, parts, boxes, source.shape, answers)
        parts.kinds[pen_marks(found, unusual_among)] = PEN
    if is_specimen.all() or view.shape[0] * view.shape[1] > _MOST_SHARPENED:
        return parts
    fine = parts.kinds.repeat(CELL, 0).repeat(CELL, 1)[: view.shape[0], : view.shape[1]]
    fine[~sharpened(is_specimen, view, channels) & (fine == SPECIMEN)] = BACKGROUND
    return Parts(fine, source.shape[:2])


def _left_blank(parts: Parts, boxes: Indices, tile_in_cells: float, is_cautious: bool) -> Array:
    """The blank cells, less the smooth patches and the small gaps that any specimen has."""
    blank: Array = parts.kinds != SPECIMEN
    has_a_tile = not is_cautious and (parts.shares(SPECIMEN, boxes) <= 1 - _WHOLE).any()
    if not (has_a_tile or _lies_around(blank)):
        return np.zeros_like(blank)
    areas, _ = ndimage.label(blank)
    wide = ndimage.minimum_filter(blank, max(2, round(tile_in_cells / 2)), mode="constant")
    chosen = [*_border_of(areas), *([] if is_cautious else np.unique(areas[wide]))]
    return np.asarray(blank & np.isin(areas, chosen))


def _lies_around(cells: Array) -> bool:
    border = _border_of(ndimage.label(cells)[0])
    return bool(np.bincount(border)[1:].max(initial=0) >= _AROUND * len(border))


def _border_of(grid: Array) -> Array:
    return np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])


def _is_a_class(kind: int, parts: Parts, boxes: Indices, answers: TileAnswers) -> bool:
    """Whether the model knows the blank areas of this kind as a part of the specimen."""
    if not len(blank := boxes[parts.shares(kind, boxes) >= _WHOLE]):
        return False
    if not len(rows := answers.judge(blank[:: -(-len(blank) // _TILES_TRIED)]).rows):
        return True  # The tiles are damaged, and the map must say so.
    said = answers.opinions(rows)
    is_known = ~said.unusual & ~np.array([*map(is_ignored, said.labels)])
    if is_known.mean() < 0.5:
        return False
    if answers.is_detector or not _lies_around(parts.kinds == kind):
        return True
    # Glass that strayed into the training is known too. Its class is then a guess, or has texture.
    if said.guessed.mean() > 0.5:
        return False
    if not len(rows := answers.judge(boxes[parts.shares(SPECIMEN, boxes) >= _WHOLE]).rows):
        return True
    labels, counts = np.unique(said.labels[is_known], return_counts=True)
    textured = answers.opinions(rows)
    return bool(np.mean((textured.labels == labels[counts.argmax()]) & ~textured.unusual) < 0.1)


def _unusual_cells(
    parts: Parts, boxes: Indices, shape: Sequence[int], answers: TileAnswers, among: Array
) -> Array:
    """Those of the cells `among` that lie in no tile of a known class."""
    boxes = boxes[Parts(among, parts.spanned).shares(True, boxes) > 0]
    if not len((judged := answers.judge(parts.views(boxes, shape))).rows):
        return among
    known = boxes[judged.is_sound][~answers.opinions(judged.rows).unusual]
    cells = Cells.of(known, parts.spanned)
    ys, xs = (
        (np.arange(n) + 0.5) * side / n for n, side in zip(among.shape, parts.spanned, strict=True)
    )
    return np.asarray(among & np.isnan(cells.at(cells.highest(known, np.ones(len(known))), xs, ys)))
