"""The square in which a model sees an object: of one size for all, and without the neighbours.

Each pixel belongs to the nearest object. The window shows the object's own, fading with distance,
and has their usual colour everywhere else.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float64Array
from mahavec.io.objects import POINTS, FieldObject, ObjectSet
from mahavec.io.raster import Box, ImageSource, Raster
from mahavec.io.regions import PartOfScan

MARGIN = 1.5  # A window is so many times as wide as the usual object.
_LARGEST, _ROOM = 0.98, 1.15  # It also holds this share of the objects whole, with some room.
_LEAST_SIDE = 32
_MOST_BEYOND = 2.5  # A field whose usual object is so many windows wide shows something else.
_CLEAR, _GONE = 0.05, 0.17  # The distances from the object, as shares of the side, of the fading.
_LEAST_PIXELS = 16  # Fewer do not give a colour.
_FIELDS_MEASURED, _POINTS_A_FIELD, _MOST_RADIUS = 8, 24, 160


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectWindow(PartOfScan, Raster):
    scan: ImageSource


def square_around(found: FieldObject, side: int) -> Box:
    left, top, width, height = found.box
    return Box(left + (width - side) // 2, top + (height - side) // 2, side, side)


def window_of(found: FieldObject, scan: ImageSource, side: int, is_alone: bool) -> ObjectWindow:
    """Unless `is_alone`, it is a plain crop, which is filled up beyond the field's edge."""
    check_inside(found, scan)
    if found.among.usual_side > _MOST_BEYOND * side:
        raise ValueError(
            f"The objects of {found.scan} are about {found.among.usual_side:.0f} pixels wide, and "
            f"the model sees {side} of each. If {found.among.file.name} has regions in place of "
            "cells, segment it again. If the scale is another, record the pixel size."
        )
    square = square_around(found, side)
    part, is_inside = _padded(scan, square)
    values = np.atleast_3d(part.values)
    weights, backgrounds = is_inside.astype(np.float32), [is_inside]
    if is_alone:
        own, others = _painted(found, square)
        to_own = ndimage.distance_transform_edt(~own)
        to_others = ndimage.distance_transform_edt(~others) if others.any() else np.inf
        shown = np.minimum((to_others - to_own + 1) / 2, (_GONE - to_own / side) / (_GONE - _CLEAR))
        weights *= np.where(own, 1, shown.clip(0, 1))
        backgrounds = [is_inside & ~own & (to_own < to_others), is_inside & ~own & ~others]
    usable = (values[each] for each in backgrounds if each.sum() >= _LEAST_PIXELS)
    colour = np.median(next(usable, np.zeros_like(values[0])), axis=0)
    blend = colour + weights[..., None] * (values - colour)
    blend = blend if values.dtype.kind == "f" else np.rint(blend)
    described = {each.name: getattr(part, each.name) for each in fields(Raster)}
    described["values"] = blend.astype(values.dtype).reshape(part.shape)
    return ObjectWindow(**described, scan=scan)


def check_inside(found: FieldObject, scan: ImageSource) -> None:
    found.among.check_fits(found.scan, scan)
    (height, width), (x, y) = scan.shape[:2], found.centre
    if not (-1 < x <= width and -1 < y <= height):
        raise ValueError(
            f"{found} lies outside its image, which is {width}×{height}. In {found.among.file}, x "
            "must count pixels from the left, and y from the top."
        )


def _padded(scan: ImageSource, square: Box) -> tuple[Raster, Array]:
    """The square, which may reach beyond the field; and which of its pixels do not."""
    left, top = max(square.left, 0), max(square.top, 0)
    right = min(square.left + square.width, scan.shape[1])
    bottom = min(square.top + square.height, scan.shape[0])
    part = scan.read_region(Box(left, top, right - left, bottom - top))
    rows = (np.arange(square.height) + square.top)[:, None]
    columns = np.arange(square.width) + square.left
    nearest = (rows.clip(top, bottom - 1) - top, columns.clip(left, right - 1) - left)
    is_inside = (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
    return part[nearest], is_inside


def _painted(found: FieldObject, square: Box) -> tuple[Array, Array]:
    """The object's pixels, and the others'. A point stands for a disc, and a box for an ellipse."""
    among, side = found.among, square.width
    own, others = np.zeros((2, side, side), bool)
    rows, columns = np.ogrid[square.top : square.top + side, square.left : square.left + side]
    for number in among.near(found.centre, side):
        canvas, (left, top, width, height) = (
            own if number == found.number else others,
            among.boxes[number],
        )
        if among.masks:
            y, x = np.nonzero(among.mask(number))
            y, x = y + top - square.top, x + left - square.left
            is_within = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < side)
            canvas[y[is_within], x[is_within]] = True
        else:
            x, y = among.centres[number]
            across, down = (side / MARGIN,) * 2 if among.kind == POINTS else (width, height)
            canvas |= ((columns - x) / across) ** 2 + ((rows - y) / down) ** 2 <= 0.25
    own[side // 2, side // 2] |= not own.any()  # A huge ring may lie wholly outside.
    return own, others


def side_for(
    objects: Sequence[FieldObject],
    opened: Callable[[Path], ImageSource],
    zooms: Sequence[float],
) -> int:
    """In the model's pixels, by all the objects of these objects' fields.

    `zooms` says for each object how many pixels of its file go along one of the model's.
    """
    sets = {each.among: (each.scan, zoom) for each, zoom in zip(objects, zooms, strict=True)}
    sizes = [own.boxes[:, 2:].max(axis=1) / sets[own][1] for own in sets if own.kind != POINTS]
    if sizes:
        usual, large = np.quantile(np.concatenate(sizes), [0.5, _LARGEST])
        return max(round(max(MARGIN * usual, _ROOM * large)), _LEAST_SIDE)
    radii = [
        radius / zoom
        for own, (scan, zoom) in list(sets.items())[:: -(-len(sets) // _FIELDS_MEASURED)]
        for radius in _radii_of_points(own, scan, opened)
    ]
    return max(round(2 * MARGIN * np.quantile(radii or [0], 0.75)), _LEAST_SIDE)


def _radii_of_points(
    points: ObjectSet, path: Path, opened: Callable[[Path], ImageSource]
) -> Iterator[float]:
    """An object ends where the mean of a ring around its point changes most."""
    try:
        scan = opened(path)
    except (OSError, ValueError):
        return  # The audit names it.
    spacing = float(np.median(points.tree.query(points.centres, 2)[0][:, 1]))
    reach = max(round(min(0.8 * spacing, _MOST_RADIUS, min(scan.shape[:2]) / 2)), 4)
    rings = np.rint(np.hypot(*np.indices((2 * reach + 1,) * 2) - reach)).astype(int)
    for number in range(0, len(points), -(-len(points) // _POINTS_A_FIELD)):
        x, y = points.centres[number]
        if 0 <= x < scan.shape[1] and 0 <= y < scan.shape[0]:
            part, _ = _padded(scan, square_around(FieldObject(path, points, number), len(rings)))
            yield float(_steps_between(rings, np.atleast_3d(part.pixels()))[: reach - 1].argmax())


def _steps_between(rings: Array, pixels: Array) -> Float64Array:
    """Each is weighted so that noise is alike in all rings."""
    sizes = np.bincount(rings.ravel())
    means = [np.bincount(rings.ravel(), each.ravel()) / sizes for each in np.moveaxis(pixels, 2, 0)]
    slopes = ndimage.gaussian_filter1d(means, 1.5, order=1, mode="nearest")
    return np.asarray(np.linalg.norm(slopes, axis=0) * np.sqrt(sizes))
