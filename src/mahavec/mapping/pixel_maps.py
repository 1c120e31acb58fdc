"""The maps that are drawn pixel by pixel: of a pixel classifier, and of a detector."""

from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.io.pixels import ImageLike
from mahavec.io.raster import Box, ImageSource
from mahavec.mapping.fine_map import CodedBand, ReadTiles, fine_layer, step_of
from mahavec.mapping.map_layer import UNSURE, UNUSUAL, USUAL, Layer, free_label
from mahavec.mapping.map_picture import GREY, colours_for
from mahavec.mapping.specimen import specimen_in
from mahavec.mapping.tile_scorer import TileScorer
from mahavec.models.pixel_classifier import PixelClassifier
from mahavec.models.pixel_model import overlapping
from mahavec.preprocessing.blending import Band, blended
from mahavec.preprocessing.requests import Request
from mahavec.runtime.cache import NoCache
from mahavec.runtime.executor import Executor


def of_pixel_classes(
    model: PixelClassifier,
    source: ImageSource,
    tiles: ReadTiles,
    unsure_below: float | None,
    trim: bool,
    whole: bool,
) -> Layer:
    """A model that was shown the bare ground maps that too."""
    fitted, executor = state_of(model), executor_of(model)
    reading = overlapping(fitted.preprocessor)
    boxes = np.array(reading.all_tiles(source), np.int64)
    whole = whole or (fitted.knows_ground and reading.mask is None)
    parts, boxes, remarks = specimen_in(tiles.scan, source, boxes, reading, None, whole)
    tiles.remarks |= dict.fromkeys(remarks)
    labels = list(map(str, fitted.head.classes))
    colours, n_classes, step = (
        colours_for(labels),
        len(labels),
        step_of(source, reading.shrinking(source)),
    )
    if unsure_below is not None:
        labels, colours = [*labels, free_label(UNSURE, labels)], np.vstack([colours, GREY])

    def coded(band: Band) -> CodedBand:
        codes = 1 + band.values.argmax(axis=0).astype(np.uint8)
        if unsure_below is not None:
            codes[band.values.max(axis=0) < unsure_below] = len(labels)
        return CodedBand(band.top, codes * band.is_covered)

    with fitted.scored(
        _requests(tiles.scan, source, boxes, executor), executor, "Mapping"
    ) as found:
        bands = map(coded, blended(tiles.among(found), source.shape, n_classes, step))
        return fine_layer(bands, labels, colours, parts, source.shape, step, tiles, trim)


def of_defects(model: Any, source: ImageSource, tiles: ReadTiles, trim: bool, whole: bool) -> Layer:
    """A place has the highest novelty of its tiles, so that no defect is averaged away."""
    fitted, executor = state_of(model), executor_of(model)
    reading, labels = fitted.preprocessor, [USUAL, UNUSUAL]
    if reading.tile is None:  # Bare ground may be where a component belongs.
        boxes, whole = np.array(reading.boxes(tiles.scan, source), np.int64), True
    else:
        boxes, executor = np.array(reading.all_tiles(source)), replace(executor, cache=NoCache())
    scorer = TileScorer(model, tiles.scan, source)
    parts, boxes, remarks = specimen_in(tiles.scan, source, boxes, reading, scorer, whole)
    tiles.remarks |= dict.fromkeys(remarks)
    views, step = parts.views(boxes, source.shape), step_of(source, reading.shrinking(source))
    requests = _requests(tiles.scan, source, views[np.lexsort(views[:, :2].T)], executor)
    steps = fitted.head.outlining_steps(fitted, model.false_alarms)

    def coded(band: Band) -> CodedBand:
        novelty, defects = band.values
        return CodedBand(band.top, np.uint8(1 + (defects > 0.5)) * band.is_covered, novelty)

    with fitted.tiles(requests, steps, executor, "Mapping") as found:
        bands = map(coded, blended(tiles.among(found), source.shape, 2, step, takes_highest=True))
        return fine_layer(
            bands, labels, colours_for(labels), parts, source.shape, step, tiles, trim
        )


def _requests(
    scan: ImageLike, source: ImageSource, boxes: Indices, executor: Executor
) -> list[Request]:
    numbered = list(enumerate(Box(*box) for box in boxes.tolist()))
    return [Request(0, source if executor.cluster is None else scan, numbered)]
