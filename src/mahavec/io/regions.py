"""An annotated region of a scan, as an image in its own right."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Doubles
from mahavec.io.raster import THUMBNAIL_PIXELS, Box, ImageSource, Raster

_SHAPE_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class Region:
    """What a `Dataset` lists for one outline."""

    scan: Path
    number: int  # From 1, in the order of the annotations.
    annotations: Path  # The file that it comes from.
    outline: Any = field(repr=False)  # A polygon of Shapely's.
    # The height and width of the label image that it was traced in. None is the scan's own.
    frame: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.scan}, region {self.number}"

    def cut_from(self, scan: ImageSource) -> "Cutout":
        import shapely

        outline, (height, width) = self.outline, scan.shape[:2]
        if self.frame is not None:
            check_proportions("label image", self.annotations, self.frame, self.scan, scan.shape)
            factors = (width / self.frame[1], height / self.frame[0])
            outline = shapely.transform(outline, lambda points: points * factors)
        if not (outline := outline.intersection(shapely.box(0, 0, width, height))).area:
            raise ValueError(
                f"{self} lies outside the scan, which is {width}×{height}. {self.annotations} must "
                "count the pixels of this scan at full resolution, from its top left corner."
            )
        left, top, right, bottom = outline.bounds
        left, top = math.floor(left), math.floor(top)
        window = Box(left, top, math.ceil(right) - left, math.ceil(bottom) - top)
        return Cutout(scan, window, outline)


def check_proportions(
    noun: str, path: Path, found: Sequence[int], image: object, shape: Sequence[int]
) -> None:
    """A mask or a label image may be smaller than its scan, but must show all of it."""
    expected = found[1] * shape[0] / shape[1]
    if abs(found[0] - expected) > 1 + _SHAPE_TOLERANCE * expected:
        raise ValueError(
            f"the {noun} {path} is {found[1]}×{found[0]}, which has other proportions "
            f"than {image}, {shape[1]}×{shape[0]}. Give a {noun} of the whole scan."
        )


@dataclass(eq=False)
class Cutout(ImageSource):
    """The box around a region. Its levels are its scan's, as they will be when that is mapped."""

    scan: ImageSource
    window: Box
    outline: Any  # In the scan's pixels.

    def __post_init__(self) -> None:
        scan = self.scan
        self.white, self.rgb, self.inverted = scan.white, scan.rgb, scan.inverted
        self.pixel_size, self.remarks = scan.pixel_size, scan.remarks
        self.channel_names = scan.channel_names

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.window.height, self.window.width, *self.scan.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.scan.dtype

    def in_scan(self, box: Box) -> Box:
        return box._replace(left=self.window.left + box.left, top=self.window.top + box.top)

    def areas_inside(self, boxes: Sequence[Box]) -> Doubles:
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

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.scan.extremes

    @cached_property
    def peak(self) -> float:
        return self.scan.peak

    def checksum(self) -> int:
        return zlib.crc32(self.outline.wkb, self.crop(self.box).checksum())
