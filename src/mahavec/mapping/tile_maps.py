"""The map of a model that gives each tile one class."""

from typing import Any

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.targets import in_order
from mahavec.exceptions import warn
from mahavec.io.raster import ImageSource
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.fine_map import ReadTiles
from mahavec.mapping.map_layer import UNSURE, UNUSUAL, Layer, free_label
from mahavec.mapping.map_picture import DARK_RED, GREY, colours_for
from mahavec.mapping.specimen import (
    BACKGROUND,
    DAMAGED,
    REASONS,
    SPECIMEN,
    Segmentation,
    specimen_in,
)
from mahavec.mapping.tile_scorer import TileScorer
from mahavec.preprocessing.inspection import refusal

_UNUSUAL_BY_CHANCE = 0.1  # Ordinary scans may exceed the rate of false alarms by this share.


def of_tile_classes(
    model: Any,
    source: ImageSource,
    tiles: ReadTiles,
    unsure_below: float | None,
    mark_unusual: bool,
    trim: bool,
    whole: bool,
) -> Layer:
    scorer = TileScorer(model, tiles.scan, source)
    reading = scorer.fitted.preprocessor
    boxes = np.array(reading.all_tiles(source), np.int64)
    parts, boxes, remarks = specimen_in(tiles.scan, source, boxes, reading, scorer, whole)
    is_readable, rows, tiles.errors = scorer.score(parts.views(boxes, source.shape))
    if not is_readable.any():
        raise refusal(tiles.errors[0], tiles.scan, 0)
    tiles.remarks |= dict.fromkeys(remarks) | scorer.remarks
    cells = CellGrid.of(boxes, source.shape)
    labels, colours, codes = _classes(
        scorer, cells, boxes[is_readable], rows, unsure_below, mark_unusual
    )
    is_damaged = cells.highest(boxes[~is_readable], np.ones(len(tiles.errors))) == 1
    cells, codes, reasons = _cut_to(parts, cells, codes, is_damaged, trim)
    totals = np.zeros(1 + len(labels) + len(REASONS), np.int64)
    np.add.at(totals, np.where(codes > 0, codes, len(labels) + reasons.astype(int)), cells.areas)
    return Layer(
        labels, colours, cells, codes.astype(np.min_scalar_type(len(labels))), reasons, totals[1:]
    )


def _cut_to(
    parts: Segmentation, cells: CellGrid, codes: Array, is_damaged: Array, trim: bool
) -> tuple[CellGrid, Array, Array]:
    """The map in cells that follow the specimen's outline too, and why each empty one is so."""
    of_parts, kinds = CellGrid.of_mask(*parts)
    finer = cells.divided_by(of_parts)
    codes, kinds = cells.carried_to(finer, codes), of_parts.carried_to(finer, kinds)
    if trim and codes[kinds == SPECIMEN].any():
        codes = codes * (kinds == SPECIMEN)
    # A speck that is too small for a tile is background.
    in_specimen = np.where(cells.carried_to(finer, is_damaged), DAMAGED, BACKGROUND)
    reasons = np.where(codes > 0, SPECIMEN, np.where(kinds == SPECIMEN, in_specimen, kinds))
    return finer, codes, reasons.astype(np.uint8)


def _classes(
    scorer: TileScorer,
    cells: CellGrid,
    boxes: Indices,
    rows: Float64Array,
    unsure_below: float | None,
    mark_unusual: bool,
) -> tuple[list[str], Array, Array]:
    """The labels, their colours, and the number of each cell's."""
    model = scorer.model
    head, means = scorer.fitted.head, cells.means(boxes, rows)
    found = scorer.label(means[covered := ~np.isnan(means[..., 0])])
    labels = list(map(str, head.classes))
    labels = in_order(labels, head.order) if head.order else labels
    colours = [*colours_for(labels)]
    numbers = 1 + (found.labels.astype(str)[:, None] == labels).argmax(axis=1)

    def set_apart(places: Array, label: str, colour: tuple[int, int, int]) -> None:
        labels.append(free_label(label, labels))
        colours.append(colour)
        numbers[places] = len(labels)

    if unsure_below is not None:
        set_apart(found.confidences < unsure_below, UNSURE, GREY)
    if mark_unusual:
        set_apart(found.unusual, UNUSUAL, DARK_RED)
    codes, unusual = np.zeros(cells.shape, np.int64), np.zeros(cells.shape, bool)
    codes[covered], unusual[covered] = numbers, found.unusual
    if not mark_unusual:
        _warn_of_unusual(cells, codes, unusual, int(boxes[:, 2:].min()), model.false_alarms)
    return labels, np.array(colours, np.uint8), codes


def _warn_of_unusual(cells: CellGrid, codes: Array, unusual: Array, tile: int, rate: float) -> None:
    """A tile across a border is rightly unlike any one class, so those do not count."""
    codes, unusual = (cells.picture(each, tile) for each in (codes, unusual))
    within_a_class = ndimage.maximum_filter(codes, 3) == ndimage.minimum_filter(codes, 3)
    share = int(np.sum(unusual & within_a_class)) / max(1, int(np.sum(codes > 0)))
    if share > rate + _UNUSUAL_BY_CHANCE:
        warn(
            f"At least {share:.0%} of the mapped area is unlike every class, and is counted with "
            "the nearest. To set it apart, use `mark_unusual`."
        )
