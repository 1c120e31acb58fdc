"""The objects of a field, such as its cells. Each is an id, a box and perhaps a mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.io.raster import Box, ImageSource

# What gave the objects.
LABEL_IMAGE, OUTLINES, BOXES, POINTS = "label image", "outlines", "boxes", "points"
_SAME_CENTRE = 2.0  # In pixels. The centre of a ring lies outside it.


@dataclass(frozen=True, eq=False)
class ObjectSet:
    """All the objects of one field. Coordinates are the numbers of pixels, from 0."""

    file: Path
    kind: str
    ids: Sequence[str]
    centres: Float64Array  # x and y.
    boxes: Indices  # Left, top, width and height. A point's box is one pixel.
    masks: Sequence[bytes] = ()  # Of the boxes, as bits. Points and boxes have none.
    labels: Sequence[str] = ()  # Where the file gives classes.
    shape: tuple[int, int] | None = None  # Of a label image.

    def __len__(self) -> int:
        return len(self.ids)

    def mask(self, number: int) -> Array:
        _, _, width, height = self.boxes[number]
        bits = np.unpackbits(np.frombuffer(self.masks[number], np.uint8), count=width * height)
        return bits.reshape(height, width).view(bool)

    def near(self, point: Sequence[float], reach: float) -> list[int]:
        """It includes every object with a pixel within `reach` of the point, along both axes."""
        return sorted(self.tree.query_ball_point(point, reach + self._longest_side, p=np.inf))

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree  # Slow to import.

        return KDTree(self.centres)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {id: number for number, id in enumerate(self.ids)}

    @cached_property
    def usual_side(self) -> float:
        return float(np.median(self.boxes[:, 2:].max(axis=1)))

    @cached_property
    def _longest_side(self) -> int:
        return int(self.boxes[:, 2:].max(initial=0))

    def check_fits(self, scan: Path, source: ImageSource) -> None:
        height, width = source.shape[:2]
        if self.shape and self.shape not in ((height, width), (height + source.bar_height, width)):
            raise ValueError(
                f"The mask {self.file} is {self.shape[1]}×{self.shape[0]}, and {scan} is "
                f"{width}×{height}. Segment the image at its own size, or resize the mask without "
                "smoothing."
            )


@dataclass(frozen=True, slots=True)
class FieldObject:
    """What a `Dataset` lists for one object."""

    scan: Path
    among: ObjectSet = field(repr=False)
    number: int  # Its place there.

    def __str__(self) -> str:
        return f"{self.scan}, {self.name}"

    @property
    def id(self) -> str:
        return self.among.ids[self.number]

    @property
    def name(self) -> str:
        """In a table, a row's number would change with the sorting."""
        return f"object {self.id}" if self.among.masks else name_at(*self.centre)

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self.among.centres[self.number].tolist()
        return x, y

    @property
    def box(self) -> Box:
        return Box(*self.among.boxes[self.number].tolist())

    @property
    def area(self) -> int | None:
        """In pixels. Only a mask or an outline has one."""
        return int(self.among.mask(self.number).sum()) if self.among.masks else None

    @property
    def place(self) -> dict[str, str]:
        """The cells by which a table names it."""
        if self.among.kind == BOXES:
            return {name: str(value) for name, value in self.box._asdict().items()}
        x, y = (f"{value:.10g}" for value in self.centre)
        return {"object": self.id, "x": x, "y": y} if self.among.masks else {"x": x, "y": y}

    def is_at(self, x: float, y: float) -> bool:
        left, top, width, height = self.box
        row, column = round(y) - top, round(x) - left
        if np.hypot(*np.subtract((x, y), self.centre)) <= _SAME_CENTRE:
            return True
        is_in_box = 0 <= row < height and 0 <= column < width
        return is_in_box and (not self.among.masks or self.among.mask(self.number)[row, column])

    def outline(self) -> Any:
        """A geometry of Shapely's, in which a pixel's centre lies at a half."""
        import shapely

        from mahavec.io.outlines import outlines

        left, top, width, height = self.box
        if self.among.kind == POINTS:
            return shapely.Point(np.add(self.centre, 0.5))
        if self.among.kind == BOXES:
            return shapely.box(left, top, left + width, top + height)
        edges = (left + np.arange(width + 1), top + np.arange(height + 1))
        parts = outlines(self.among.mask(self.number), *edges)
        return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def name_at(x: float, y: float) -> str:
    return f"at {x:.10g}, {y:.10g}"


def objects_of(scan: Path, among: ObjectSet) -> list[FieldObject]:
    return [FieldObject(scan, among, number) for number in range(len(among))]


def are_objects(images: Sequence[Any]) -> bool:
    return any(isinstance(image, FieldObject) for image in images)
