"""An annotated region of a scan, as an image in its own right."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Float64Array
from mahavec.io.raster import THUMBNAIL_PIXELS, Box, ImageSource, Raster
from mahavec.runtime.diagnostics import Code, Diagnostic

_SHAPE_TOLERANCE = 0.03
OFF_THE_SCAN = 0.1  # An outline that was drawn around the scan's edge may lose this share.
IN_FULL = "must count the pixels of the scan at full resolution, from its top left corner."


@dataclass(frozen=True, eq=False)
class Region:
    """What a `Dataset` lists for one outline."""

    scan: Path
    number: int  # From 1, in the order of the annotations.
    annotations: Path  # The file that it comes from.
    outline: Any = field(repr=False)  # A polygon of Shapely's.
    # The height and width of the label image that it was traced in. None is the scan's own.
    frame: tuple[int, int] | None = None
    depth: int = 0  # The plane of a stack on which it was drawn. Files leave out a 0.

    def __str__(self) -> str:
        return f"{self.scan}, region {self.number}"

    def cut_from(self, scan: ImageSource) -> "Cutout":
        import shapely

        outline, (height, width) = self.outline, scan.shape[:2]
        if self.frame is not None:
            outline = in_scan(outline, self.annotations, self.frame, self.scan, scan)
        share = outline.intersection(shapely.box(0, 0, width, height + scan.bar_height)).area
        share /= outline.area
        if not (outline := outline.intersection(shapely.box(0, 0, width, height))).area:
            raise ValueError(
                f"{self} lies outside the scan, which is {width}×{height}. {self.annotations} "
                + IN_FULL
            )
        left, top, right, bottom = outline.bounds
        left, top = math.floor(left), math.floor(top)
        window = Box(left, top, math.ceil(right) - left, math.ceil(bottom) - top)
        cutout = Cutout(scan, window, outline)
        if share < 1 - OFF_THE_SCAN:
            amount = "most" if share < 0.5 else "over a tenth"
            cutout.remarks += (Diagnostic(Code.OFF_THE_SCAN, (amount, IN_FULL)),)
        return cutout


def spanned_by(
    noun: str, path: Path, found: Sequence[int], image: object, source: ImageSource
) -> tuple[int, int]:
    """The height and width of the scan that a mask or a label image of the shape `found` shows.

    It may be smaller than the scan, but must show all of it, with or without its data bar.
    """
    height, width = source.shape[:2]
    errors = {
        rows: abs(found[0] - found[1] * rows / width)
        for rows in (height, height + source.bar_height)
    }
    if min(errors.values()) > 1 + _SHAPE_TOLERANCE * found[1] * height / width:
        raise ValueError(
            f"The {noun} {path} is {found[1]}×{found[0]}, which has other proportions "
            f"than {image}, {width}×{height}. Give a {noun} of the whole scan."
        )
    return min(errors, key=errors.__getitem__), width


def in_scan(
    traced: Any, file: Path, frame: tuple[int, int], image: object, source: ImageSource
) -> Any:
    """From the pixels of a label image of the shape `frame`, for one polygon or several."""
    import shapely

    factors = np.divide(spanned_by("label image", file, frame, image, source), frame)[::-1]
    return shapely.transform(traced, lambda points: points * factors)


class PartOfScan(ImageSource):
    """Its levels are its scan's, as they will be when that is mapped or counted."""

    scan: ImageSource

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.scan.extremes

    @cached_property
    def peak(self) -> float:
        return self.scan.peak


@dataclass(eq=False)
class Cutout(PartOfScan):
    """The box around a region."""

    scan: ImageSource
    window: Box
    outline: Any  # In the scan's pixels.

    def __post_init__(self) -> None:
        self._describe_as(self.scan)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.window.height, self.window.width, *self.scan.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.scan.dtype

    def in_scan(self, box: Box) -> Box:
        return box._replace(left=self.window.left + box.left, top=self.window.top + box.top)

    def areas_inside(self, boxes: Sequence[Box]) -> Float64Array:
        """How many of each box's pixels lie within the outline."""
        import shapely

        left, top, width, height = np.reshape([*map(self.in_scan, boxes)], (-1, 4)).T
        squares = shapely.box(left, top, left + width, top + height)
        shapely.prepare(self.outline)
        areas = np.where(shapely.covers(self.outline, squares), width * height, 0.0)
        on_edge = shapely.intersects(self.outline, squares) & (areas == 0)
        areas[on_edge] = shapely.area(shapely.intersection(squares[on_edge], self.outline))
        return areas

    def read_region(self, box: Box) -> Raster:
        return self.scan.read_region(self.in_scan(box))

    def crop(self, box: Box) -> ImageSource:
        return self.scan.crop(self.in_scan(box))

    def at_least(self, height: int, width: int) -> ImageSource:
        return self.crop(self.box).at_least(height, width)

    @cached_property
    def overview(self) -> ImageSource:
        """The square in its widest place. The boxes of two regions may show nearly the same."""
        import shapely

        radius = shapely.maximum_inscribed_circle(self.outline)
        (x, y), half = radius.coords[0], radius.length / math.sqrt(2)
        side = max(1, int(2 * half))
        return self.scan.crop(Box(int(x - half), int(y - half), side, side)).overview

    def thumbnail(self, most_pixels: int = THUMBNAIL_PIXELS) -> Raster:
        return self.scan.thumbnail(most_pixels)

    def checksum(self) -> int:
        return zlib.crc32(self.outline.wkb, self.crop(self.box).checksum())
