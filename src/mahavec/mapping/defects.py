"""The defects in a detector's map, and their sizes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from mahavec.core.arrays import Array
from mahavec.datasets.drawings import Outline
from mahavec.datasets.geojson import feature, geojson_bytes
from mahavec.io.outlines import outlines
from mahavec.io.units import Spacing
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.map_picture import DARK_RED

DEFECTS, DEFECT_OUTLINES = "defects.csv", "defects.geojson"
DEFECT_COLUMNS = (
    *("defect", "left", "top", "width", "height"),
    *("area_px", "length_px", "area_um2", "length_um", "novelty"),
)


class Defect(NamedTuple):
    """One connected place that departs from the good images.

    Attributes
    ----------
    outline : shapely.Polygon
        In the image's pixels, from its top left corner.
    box : (left, top, width, height)
    area_px : int
    length_px : float
        The longest distance between two of its points.
    area_um2, length_um : float or None
        The same in micrometres, if the image records its pixel size.
    novelty : float
        That of its highest pixel.
    """

    outline: Any
    box: tuple[int, int, int, int]
    area_px: int
    length_px: float
    area_um2: float | None
    length_um: float | None
    novelty: float


def defects_in(cells: CellGrid, marked: Array, novelty: Array, spacing: Spacing) -> list[Defect]:
    """The largest first."""
    found, (size, aspect) = [], spacing
    for outline in outlines(marked, *cells):
        left, top, right, bottom = map(round, outline.bounds)
        columns, rows = (
            np.searchsorted(cells.xs, [left, right]),
            np.searchsorted(cells.ys, [top, bottom]),
        )
        window = slice(*rows), slice(*columns)
        inside = shapely.contains_xy(
            outline, *np.meshgrid(cells.xs[window[1]] + 0.5, cells.ys[window[0]] + 0.5)
        )
        corners = shapely.get_coordinates(outline.convex_hull)
        chords = (corners[:, None] - corners).reshape(-1, 2)
        found.append(
            Defect(
                outline,
                (left, top, right - left, bottom - top),
                round(outline.area),
                float(np.hypot(*chords.T).max()),
                size and outline.area * size**2 * aspect,
                size and size * float(np.hypot(*(chords * [1, aspect]).T).max()),
                float(novelty[window][inside].max()),
            )
        )
    return sorted(found, key=lambda each: -each.area_px)


def defect_rows(defects: Sequence[Defect]) -> Iterator[Sequence[object]]:
    for number, each in enumerate(defects, 1):
        scaled = (
            "" if value is None else f"{value:.6g}" for value in (each.area_um2, each.length_um)
        )
        yield (
            number,
            *each.box,
            each.area_px,
            f"{each.length_px:.1f}",
            *scaled,
            f"{each.novelty:.4f}",
        )


def defects_geojson(defects: Sequence[Defect]) -> bytes:
    features = [feature(Outline("defect", each.outline), DARK_RED) for each in defects]
    for number, each in enumerate(features, 1):
        each["properties"]["name"] = str(number)
    return geojson_bytes(features)
