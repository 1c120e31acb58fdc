"""From what was drawn on a scan, in any program, to valid outlines that do not overlap."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import shapely

from mahavec.exceptions import warn
from mahavec.runtime.limits import CROSSINGS, NESTING, REGIONS, VERTICES
from mahavec.runtime.text import counted, some_of

_ONLY_A_FRAME = "Region*"  # QuPath's class for the part of a scan that is being worked on.
_STROKE_RADIUS = 1.5  # A point or a line marks the pixels so near it.
_FARTHEST = 1e9  # No scan is so many pixels wide.


class Drawing(NamedTuple):
    label: str  # It is empty if the drawing has no class.
    geometry: Any  # Shapely's, and perhaps not valid. None stands for a ruler or the like.
    depth: int = 0  # Its plane in a stack, from 0.
    time: int = 0
    holes: Sequence[Any] = ()


class Outline(NamedTuple):
    label: str
    polygon: Any


def polygon_of(points: Any) -> Any:
    """None if the points are too few to enclose anything."""
    points = np.reshape(np.asarray(points, np.float64), (-1, 2))
    if not np.isfinite(points).all():  # Such a ring could not be closed.
        return shapely.multipoints(points)
    return shapely.Polygon(points) if len(points) > 2 else None


def line_of(points: Any, is_joined: bool = True) -> Any:
    points = np.reshape(np.asarray(points, np.float64), (-1, 2))
    return (shapely.linestrings if is_joined and len(points) > 1 else shapely.multipoints)(points)


def ellipse_in(corners: Any) -> Any:
    """The one that fills the box around these points."""
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return polygon_of(
        (low + high + np.column_stack([np.cos(angles), np.sin(angles)]) * (high - low)) / 2
    )


def outlines_of(
    drawings: Sequence[Drawing], file: Path, with_strokes: bool = False
) -> tuple[list[Outline], int]:
    """An outline for each connected area that has a class, and the plane on which they lie."""
    REGIONS.check(len(drawings), file)
    check_vertices(drawings, file)
    if not drawings:
        warn(f"{file} holds no annotations. If you drew some, export them again.")
    if unnamed := sum(not each.label.strip() for each in drawings):
        warn(
            f"{file}: {counted(unnamed, 'annotation')} without a class left out. The class is the "
            "classification in QuPath, the group in ASAP, and the ROI's name in ImageJ."
        )
    named = [each for each in drawings if each.label.strip() not in ("", _ONLY_A_FRAME)]
    parts = [_areas_of(_widened(each) if with_strokes else each, file) for each in named]
    if flat := parts.count([]):
        warn(
            f"{file}: {counted(flat, 'annotation')} left out, since points and lines have no area. "
            "To learn from those, use `pixels`."
        )
    REGIONS.check(sum(map(len, parts)), file)
    found = [
        Outline(normalize("NFC", each.label.strip()), polygon)
        for each, own in zip(named, parts, strict=True)
        for polygon in own
    ]
    depth = _one_plane((each for each, own in zip(named, parts, strict=True) if own), file)
    return _without_overlaps(found, file), depth


def check_vertices(drawings: Sequence[Drawing], file: Path) -> None:
    shapes = [shape for each in drawings for shape in (each.geometry, *each.holes)]
    VERTICES.check(int(shapely.get_num_coordinates(shapes).sum()), file)
    if not (np.abs(shapely.get_coordinates(shapes)) < _FARTHEST).all():
        raise ValueError(
            f"{file} has a vertex that is NaN, infinite or beyond any scan. Remove that outline."
        )


def _one_plane(drawings: Iterable[Drawing], file: Path) -> int:
    planes = sorted({(each.depth, each.time) for each in drawings}) or [(0, 0)]
    if len(planes) > 1 or planes[0][1]:
        raise ValueError(
            f"{file} has outlines on the planes {some_of(f'z={z} t={t}' for z, t in planes)}, and "
            "they must all lie at one depth of the first time point.\nSave each plane as an image "
            "of its own, with its own outlines."
        )
    return planes[0][0]


def _widened(drawing: Drawing) -> Drawing:
    if shapely.get_dimensions(drawing.geometry) not in (0, 1):
        return drawing
    return drawing._replace(geometry=drawing.geometry.buffer(_STROKE_RADIUS, quad_segs=2))


def _areas_of(drawing: Drawing, file: Path) -> list[Any]:
    area = mended(drawing.geometry, file)
    if area is not None and drawing.holes:
        area = area.difference(shapely.union_all([mended(hole, file) for hole in drawing.holes]))
    return [part for part in shapely.get_parts(shapely.get_parts(area)) if part.area]


def mended(geometry: Any, file: Path) -> Any:
    """A line that was drawn by hand may cross itself. Each crossing makes a further piece."""
    if geometry is None or geometry.is_valid:
        return geometry
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(geometry)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    sides = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1)[ring[:-1] == ring[1:]])
    tree, n_crossings = shapely.STRtree(sides), 0
    # Each side of a scribble crosses most others, so the first batches are small.
    for some in np.split(sides, np.cumsum(np.arange(1, 1 + math.isqrt(2 * len(sides))))):
        n_crossings += tree.query(some, "crosses").shape[1]
        CROSSINGS.check(n_crossings // 2, file)
    return shapely.make_valid(geometry)


def _without_overlaps(found: list[Outline], file: Path) -> list[Outline]:
    """Where two overlap, the smaller wins: a gland is drawn on top of the stroma around it."""
    polygons = np.array([each.polygon for each in found], object)
    tree, ranks = shapely.STRtree(polygons), shapely.area(polygons).argsort(kind="stable").argsort()
    smaller = []
    for index, (label, polygon) in enumerate(found):
        meeting = tree.query(polygon, "intersects")
        NESTING.check(int(np.sum(ranks[meeting] > ranks[index])), file)
        smaller.append(meeting[ranks[meeting] < ranks[index]])
        for other in (found[n] for n in smaller[-1]):
            is_as_large = other.label != label and np.isclose(other.polygon.area, polygon.area)
            if is_as_large and other.polygon.equals(polygon):
                raise ValueError(
                    f"{file} gives one outline two classes, {other.label} and {label}. Remove one."
                )
    rests = (
        Outline(
            label, polygon.difference(shapely.union_all(polygons[own])) if len(own) else polygon
        )
        for (label, polygon), own in zip(found, smaller, strict=True)
    )
    return [each for each in rests if each.polygon.area]
