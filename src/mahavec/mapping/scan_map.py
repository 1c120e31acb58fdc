"""A map of one scan, and its files."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.datasets.geojson import Outline, feature
from mahavec.io.outlines import outlines
from mahavec.io.spreadsheet import write_csv
from mahavec.mapping.cells import Cells
from mahavec.mapping.map_images import write_classes, write_novelty
from mahavec.mapping.map_picture import write_picture
from mahavec.runtime.files import PathLike, atomic_write, explained

CLASSES, REGIONS, PICTURE, AREAS = "classes.ome.tif", "regions.geojson", "map.png", "areas.csv"
NOVELTY = "novelty.ome.tif"
AREA_COLUMNS = ("label", "area_px", "area_um2", "share")
_MOST_PIXELS = 2**26  # A larger label image would be slow to open, and would show no more.


@dataclass(frozen=True, eq=False)
class ScanMap:
    """Where each class lies in a scan. `map_scan` makes one.

    Attributes
    ----------
    labels : list of str
        The classes. In the label image the first has the value 1, and 0 is not mapped.
    areas : array of shape (n_labels,)
        Each one's area, in the scan's pixels. Every pixel of a kept tile counts once.
    areas_um2 : array of shape (n_labels,) or None
        The same in square micrometres, if the scan records its pixel size.
    shares : array of shape (n_labels,)
        Each one's share of all that was mapped.
    pixel_size : float or None
        The scan's own, in micrometres.
    label_image : array of shape (height, width)
        The map, with a pixel for each `step` × `step` pixels of the scan.
    step : int
        1, unless the scan has over 67 million pixels.
    problems : list of str
        Why any tiles are missing from the map, such as that they are damaged.
    """

    labels: list[str]
    pixel_size: float | None
    problems: list[str]
    _name: str = field(repr=False)
    _cells: Cells = field(repr=False)
    _codes: Array = field(repr=False)  # For each cell, its value in the label image.
    _colours: Array = field(repr=False)  # A row of red, green and blue for each label.
    _overview: Singles = field(repr=False)
    _novelty: Doubles | None = field(repr=False)  # For each cell, from a model of good images.

    @cached_property
    def areas(self) -> Indices:
        np.add.at(sums := np.zeros(len(self.labels) + 1, np.int64), self._codes, self._cells.areas)
        return sums[1:]

    @property
    def areas_um2(self) -> Doubles | None:
        return None if self.pixel_size is None else np.asarray(self.areas * self.pixel_size**2)

    @property
    def shares(self) -> Doubles:
        return np.asarray(self.areas / self.areas.sum())

    @property
    def step(self) -> int:
        return math.ceil(math.sqrt(self._cells.areas.sum() / _MOST_PIXELS))

    @cached_property
    def label_image(self) -> Array:
        return self._cells.picture(self._codes, self.step)

    def save(self, folder: PathLike) -> None:
        """Write `classes.ome.tif`, `regions.geojson`, `map.png` and `areas.csv`.

        A model of good images adds `novelty.ome.tif`.

        Parameters
        ----------
        folder : path
            It is made if need be. The files of an earlier map in it are replaced.
        """
        make_folder(folder := Path(folder))
        size = self.pixel_size and self.pixel_size * self.step
        write_classes(folder / CLASSES, self.label_image, self.labels, self._colours, size)
        if self._novelty is None:
            (folder / NOVELTY).unlink(missing_ok=True)
        else:
            novelty = self._cells.picture(self._novelty.astype(np.float32), self.step)
            write_novelty(folder / NOVELTY, novelty, size)
        self._write_regions(folder / REGIONS)
        um2 = self.areas_um2
        rows = [
            (label, self.areas[n], "" if um2 is None else f"{um2[n]:.10g}", f"{self.shares[n]:.6f}")
            for n, label in enumerate(self.labels)
        ]
        write_csv([AREA_COLUMNS, *rows], folder / AREAS)
        keys = [
            f"{label}: {share:.1%}" for label, share in zip(self.labels, self.shares, strict=True)
        ]
        write_picture(
            folder / PICTURE,
            self._name,
            self._overview,
            self._cells,
            self._codes,
            dict(zip(keys, self._colours, strict=True)),
            self.pixel_size,
            self._novelty,
        )

    def _write_regions(self, path: Path) -> None:
        features = [
            feature(Outline(label, polygon), self._colours[code].tolist())
            for code, label in enumerate(self.labels)
            for polygon in outlines(self._codes == code + 1, *self._cells)
        ]
        with atomic_write(path) as stream:
            stream.write(json.dumps({"type": "FeatureCollection", "features": features}).encode())


def make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and a map needs a folder. Choose another name.")
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
