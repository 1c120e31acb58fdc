"""What a model says of a scan's tiles. Each is judged when it is first asked for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.embedding.estimator import executor_of
from mahavec.heads.aggregation import TileScores
from mahavec.io.pixels import ImageLike
from mahavec.io.raster import Box, ImageSource
from mahavec.models.fitted import fitted_of
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import ImageChangedError
from mahavec.runtime.cache import NoCache
from mahavec.runtime.diagnostics import Diagnostic

_OVER_CHANCE = 0.2  # A class that is no likelier than that above chance is a guess.


class ScoredTiles(NamedTuple):
    is_readable: Array  # Whether each tile could be read.
    rows: Float64Array  # For each that could, the classes' scores and then the novelty.
    errors: list[Exception]  # For each of the others.


class TileLabels(NamedTuple):
    """Each has an entry for each tile, or for each cell of a map."""

    labels: Array  # A detector's are empty.
    confidences: Float64Array
    unusual: Array
    guessed: Array


class TileScorer:
    """The boxes are rows of left, top, width and height."""

    def __init__(self, model: Any, scan: ImageLike, source: ImageSource) -> None:
        self.model, self._scan = model, scan
        self.fitted = fitted_of(model)
        self.has_classes = self.fitted.head.has_classes
        self.remarks: dict[Diagnostic, None] = {}
        self._known: dict[Box, Any] = {}  # Each has its row, or its error.
        # A slide has more tiles than the cache has room for, and they seldom come again.
        self._executor = replace(executor_of(model), cache=NoCache())
        self._image = source if self._executor.cluster is None else scan

    def score(self, boxes: Indices) -> ScoredTiles:
        wanted = [Box(*box) for box in boxes.tolist()]
        if new := [box for box in dict.fromkeys(wanted) if box not in self._known]:
            self._ask(new)
        values = [self._known[box] for box in wanted]
        is_readable = np.array([not isinstance(each, Exception) for each in values], bool)
        rows, errors = (list(compress(values, which)) for which in (is_readable, ~is_readable))
        return ScoredTiles(is_readable, np.array(rows), errors)

    def _ask(self, boxes: Sequence[Box]) -> None:
        embedding, executor = self.fitted.for_head, self._executor
        steps = self.fitted.scoring_steps(executor)
        requests = [Request(0, self._image, list(enumerate(boxes)))]
        with embedding.tiles(requests, steps, executor, "Mapping") as results:
            for tile, value in results:
                self.remarks |= dict.fromkeys(tile.remarks)
                if not isinstance(value, Exception):
                    value = np.hstack(value)
                elif isinstance(value, ImageChangedError) or not tile.box.width:
                    raise refusal(value, self._scan, 0)
                self._known[tile.box] = value

    def label(self, rows: Float64Array) -> TileLabels:
        head, n_rows = self.fitted.head, len(rows)
        owners, no_boxes = np.zeros(n_rows, np.int64), np.zeros((n_rows, 4), np.int64)
        scores = TileScores(rows[:, :-1], rows[:, -1], owners, no_boxes, [None])
        found = head.assess(scores, self.model.false_alarms).tiles
        if not self.has_classes:
            return TileLabels(np.full(n_rows, ""), np.ones(n_rows), found.unusual, owners > 0)
        least = 1 / len(head.classes) + _OVER_CHANCE if head.is_calibrated else 0
        return TileLabels(found.labels, found.confidences, found.unusual, found.confidences < least)
