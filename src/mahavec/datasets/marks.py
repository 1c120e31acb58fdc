"""What a user has marked on an image, from any of its forms, as outlines with classes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from mahavec.datasets import geojson, imagej_rois, xml_outlines
from mahavec.datasets.drawings import Drawing, Outline, outlines_of
from mahavec.datasets.label_images import traced, traced_array
from mahavec.datasets.outline_files import GEOJSON, IMAGEJ, XML, form_of
from mahavec.datasets.painted_sizes import check_painted_size
from mahavec.exceptions import warn
from mahavec.io.pixels import is_path
from mahavec.io.raster import ImageSource
from mahavec.io.regions import IN_FULL, OFF_THE_SCAN, in_scan
from mahavec.runtime.limits import TABLE_BYTES

_READERS: dict[str, Callable[[Path], Sequence[Drawing]]] = {
    GEOJSON: geojson.read_drawings,
    XML: xml_outlines.read_drawings,
    IMAGEJ: imagej_rois.read_drawings,
}


class Marks(NamedTuple):
    outlines: Sequence[Outline]
    file: Path | None = None
    # The height and width of the label image that they were traced in. None is the scan's own.
    frame: tuple[int, int] | None = None
    depth: int = 0  # The plane of a stack on which they were drawn.
    palette: Mapping[int, int] = {}  # The label image's value for each of its colours.

    def on(self, source: ImageSource, image: str) -> list[Outline]:
        """In the pixels of their image."""
        (height, width), polygons = source.shape[:2], [each.polygon for each in self.outlines]
        if self.file is not None and self.frame is None:
            check_painted_size(self.file, Path(image), source.shape)
        if self.file is None and self.frame not in (None, (height, width)):
            raise ValueError(
                f"{image} has {height} rows and {width} columns, and its marks have the shape "
                f"{self.frame}. Give marks of the image's own shape, in the images' order."
            )
        if self.file is not None and self.frame is not None:
            polygons = list(in_scan(polygons, self.file, self.frame, image, source))
        within = shapely.intersects(polygons, shapely.box(0, 0, width, height + source.bar_height))
        if polygons and within.mean() < 1 - OFF_THE_SCAN:
            text = f"{np.sum(~within):,} of the {len(within):,} marks in {self.file} lie outside "
            text += f"{image}, which is {width}×{height}. They {IN_FULL}"
            if within.mean() < 0.5:
                raise ValueError(text)
            warn(text)
        return [Outline(o.label, p) for o, p in zip(self.outlines, polygons, strict=True)]


def read_marks(file: Path, with_strokes: bool) -> Marks:
    """Points, lines and specks are kept only `with_strokes`."""
    if not (form := form_of(file)):
        found, frame, palette = traced(file, with_strokes)
        return Marks(found, file, frame, palette=palette)
    TABLE_BYTES.check(file.stat().st_size, file)
    found, depth = outlines_of(_READERS[form](file), file, with_strokes)
    return Marks(found, file, depth=depth)


def check_palettes(marks: Sequence[Marks]) -> None:
    """A painting program may number the same colours differently in each file."""
    first = dict[int, Marks]()
    for each in marks:
        for colour, value in each.palette.items():
            if (other := first.setdefault(colour, each)).palette[colour] != value:
                raise ValueError(
                    f"The colour #{colour:06x} has the value {other.palette[colour]} in "
                    f"{other.file}, and {value} in {each.file}. Save the label images as RGB, so "
                    "that their colours count, or give them one palette."
                )


def as_marks(given: Any, name: str) -> Marks:
    """From a file, an array of class numbers, or None for an image without any."""
    if given is None or isinstance(given, Marks):
        return given or Marks([])
    if is_path(given):
        if not Path(given).is_file():
            raise FileNotFoundError(f"There is no file {given}, for {name}. Check the path.")
        return read_marks(Path(given), with_strokes=True)
    numbers = np.asarray(given)
    if numbers.ndim != 2 or numbers.dtype.kind not in "biuf" or (numbers % 1).any():
        raise ValueError(
            f"The marks of {name} must be a file, or an H×W array of whole numbers with 0 where "
            f"nothing is marked; got shape {numbers.shape} and type {numbers.dtype}."
        )
    if (numbers < 0).any():
        raise ValueError(f"The marks of {name} have negative values. Give unmarked pixels 0.")
    return Marks(traced_array(numbers, Path(f"the marks of {name}")), frame=numbers.shape)
