"""From the cells of a grid to the polygons that they form."""

from typing import Any

import numpy as np
import shapely

from mahavec.core.arrays import Array, Indices


def outlines(marked: Array, xs: Array, ys: Array) -> list[Any]:
    """A polygon for each connected part of the `marked` cells, whose edges lie at `xs` and `ys`."""
    return [polygon for _, polygon in coded_outlines(marked, xs, ys)]


def coded_outlines(codes: Array, xs: Array, ys: Array) -> list[tuple[int, Any]]:
    """The value and the polygon of each connected part that is not 0, by value and then by row."""
    across, down, is_corner = _borders(codes)
    if not is_corner.any():
        return []
    (rows, lefts, rights), (columns, tops, bottoms) = (
        _sides(across, is_corner),
        _sides(down.T, is_corner.T),
    )
    points = np.vstack(
        [
            np.column_stack([xs[lefts], ys[rows], xs[rights], ys[rows]]),
            np.column_stack([xs[columns], ys[tops], xs[columns], ys[bottoms]]),
        ]
    )
    parts = shapely.get_parts(shapely.polygonize(shapely.linestrings(points.reshape(-1, 2, 2))))
    x, y = shapely.get_coordinates(shapely.point_on_surface(parts)).T
    values = codes[np.searchsorted(ys, y, "right") - 1, np.searchsorted(xs, x, "right") - 1]
    parts, values = shapely.orient_polygons(parts[values != 0]), values[values != 0]
    order = np.lexsort((*shapely.bounds(parts).T[:2], values))
    return list(zip(map(int, values[order]), parts[order], strict=True))


def count_corners(codes: Array) -> int:
    """About how many vertices the outlines have."""
    return int(np.count_nonzero(_borders(codes)[2]))


def _borders(codes: Array) -> tuple[Array, Array, Array]:
    """For each crossing of the grid: whether a border leads right, leads down, and turns."""
    padded = np.pad(codes, 1)
    across, down = padded[:-1] != padded[1:], padded[:, :-1] != padded[:, 1:]
    is_corner = (across[:, :-1] | across[:, 1:]) & (down[:-1] | down[1:])
    return across[:, 1:], down[1:], is_corner


def _sides(leads_right: Array, is_corner: Array) -> tuple[Indices, Indices, Indices]:
    """The row and the two columns of each straight border from a corner to the next."""
    rows, columns = np.nonzero(is_corner)
    starts = np.flatnonzero(leads_right[rows, columns])
    return rows[starts], columns[starts], columns[starts + 1]
