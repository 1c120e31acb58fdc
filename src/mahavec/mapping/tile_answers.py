"""What a model says of a scan's tiles. Each is judged when it is first asked for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mahavec.anomalies.anomaly_detector import AnomalyDetector
from mahavec.core.arrays import Array, Doubles, Indices
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.io.pixels import ImageLike
from mahavec.io.raster import Box, ImageSource
from mahavec.models.predictions import TileScores
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import ImageChangedError
from mahavec.runtime.cache import NoCache

_OVER_CHANCE = 0.2  # A class that is no likelier than that above chance is a guess.


class Judged(NamedTuple):
    is_sound: Array  # Whether each tile could be read.
    rows: Doubles  # For each that could, the classes' scores and then the novelty.
    errors: list[Exception]  # For each of the others.


class Opinions(NamedTuple):
    """Each has an entry for each tile, or for each cell of a map."""

    labels: Array  # A detector's are empty.
    confidences: Doubles
    unusual: Array
    guessed: Array


class TileAnswers:
    """The boxes are rows of left, top, width and height."""

    def __init__(self, model: Any, scan: ImageLike, source: ImageSource) -> None:
        self.model, self._scan = model, scan
        self.is_detector = isinstance(model, AnomalyDetector)
        self.remarks: dict[str, None] = {}
        self._known: dict[Box, Any] = {}  # Each has its row, or its error.
        # A slide has more tiles than the cache has room for, and they seldom come again.
        self._executor = replace(executor_of(model), cache=NoCache())
        self._image = source if self._executor.cluster is None else scan

    def judge(self, boxes: Indices) -> Judged:
        wanted = [Box(*box) for box in boxes.tolist()]
        if new := [box for box in dict.fromkeys(wanted) if box not in self._known]:
            self._ask(new)
        values = [self._known[box] for box in wanted]
        is_sound = np.array([not isinstance(each, Exception) for each in values], bool)
        rows, errors = (list(compress(values, which)) for which in (is_sound, ~is_sound))
        return Judged(is_sound, np.array(rows), errors)

    def _ask(self, boxes: Sequence[Box]) -> None:
        state, executor = state_of(self.model), self._executor
        embedding = state if self.is_detector else state.for_head
        requests = [Request(0, self._image, list(enumerate(boxes)))]
        with embedding.tiles(requests, state.judging(executor), executor, "Mapping") as results:
            for tile, value in results:
                self.remarks |= dict.fromkeys(tile.remarks)
                if not isinstance(value, Exception):
                    value = np.hstack([value] if self.is_detector else value)
                elif isinstance(value, ImageChangedError) or not tile.box.width:
                    raise refusal(value, self._scan, 0)
                self._known[tile.box] = value

    def opinions(self, rows: Doubles) -> Opinions:
        if self.is_detector:
            unusual = rows[:, -1] > self.model.threshold_
            return Opinions(
                np.full(len(rows), ""), np.ones(len(rows)), unusual, np.zeros_like(unusual)
            )
        state = state_of(self.model)
        owners, no_boxes = np.zeros(len(rows), np.int64), np.zeros((len(rows), 4), np.int64)
        scores = TileScores(rows[:, :-1], rows[:, -1], owners, no_boxes, [""])
        found = state.predictions(scores, self.model.false_alarms).tiles
        least = 1 / len(state.classes) + _OVER_CHANCE if state.calibration.held_out else 0
        return Opinions(found.labels, found.confidences, found.unusual, found.confidences < least)
