"""What a map holds, whichever kind of model has made it."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.mapping.cells import CellGrid

UNSURE, UNUSUAL, USUAL = "unsure", "unusual", "usual"
_MOST_PIXELS = 2**26  # Of a label image in memory.


def step_for(shape: Sequence[int]) -> int:
    """By how much a scan's label image is reduced."""
    return math.ceil(math.sqrt(shape[0] * shape[1] / _MOST_PIXELS))


@dataclass
class PackedImage:
    """A label image that only fits the memory since it is compressed."""

    shape: tuple[int, int]
    step: int  # So many of the scan's pixels go along one of its own.
    _bands: list[bytes] = field(default_factory=list)

    def add(self, rows: Array) -> None:
        self._bands.append(zlib.compress(rows.tobytes(), 1))

    def tiles(self, side: int) -> Iterator[Array]:
        """Row by row."""
        rows = np.empty((0, self.shape[1]), np.uint8)
        for number, band in enumerate(self._bands, 1):
            more = np.frombuffer(zlib.decompress(band), np.uint8).reshape(-1, self.shape[1])
            rows = np.vstack([rows, more])
            while len(rows) >= (1 if number == len(self._bands) else side):
                yield from (
                    rows[:side, left : left + side] for left in range(0, self.shape[1], side)
                )
                rows = rows[side:]


class Layer(NamedTuple):
    labels: list[str]
    colours: Array  # A row of red, green and blue for each label.
    cells: CellGrid
    codes: Array  # For each cell, the number of its label, from 1; or 0.
    reasons: Array  # For each cell without one, its key in `REASONS`.
    totals: Indices  # The scan's pixels that have each label, and then each reason.
    novelty: Array | None = None  # For each cell, from a model of good images.
    finest: PackedImage | None = None  # The codes, where the cells are coarser than the map.


def free_label(wanted: str, labels: Sequence[str]) -> str:
    while wanted in labels:
        wanted += "+"
    return wanted
