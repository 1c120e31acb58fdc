"""Which boxes of a scan are its tiles."""

from collections.abc import Sequence
from itertools import compress

from mahavec.io.raster import Box
from mahavec.io.regions import Cutout
from mahavec.runtime.limits import TILES

USUAL_TILE = 224  # The side of the pictures that most networks learned from.
_INSIDE = 0.75  # So much of a tile must lie within an annotated region.


def grid(shape: Sequence[int], side: int, overlap: int) -> list[Box]:
    """Row by row. An image under the size of a tile is one tile."""
    height, width = shape[:2]
    size = (min(side, width), min(side, height))
    tops, lefts = (_starts(length, side, overlap) for length in (height, width))
    TILES.check(len(tops) * len(lefts), "the scan")
    return [Box(left, top, *size) for top in tops for left in lefts]


def _starts(length: int, side: int, overlap: int) -> list[int]:
    """The last tile moves back to end at the edge: all are whole, and nothing is left out."""
    last = max(length - side, 0)
    return [*range(0, last, max(1, side - overlap)), last]


def within(region: Cutout, boxes: Sequence[Box], side: int) -> list[Box]:
    return list(compress(boxes, region.areas_inside(boxes) >= _INSIDE * side**2))
