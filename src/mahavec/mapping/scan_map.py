"""A map of one scan, and its files."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.datasets.drawings import Outline
from mahavec.datasets.geojson import feature
from mahavec.io.outlines import outlines
from mahavec.io.units import Spacing
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.map_images import classes_tiff, novelty_tiff
from mahavec.mapping.map_picture import GREY, Key, write_picture
from mahavec.mapping.specimen import BACKGROUND, DAMAGED, PEN, REASONS, UNSCANNED, is_ignored
from mahavec.runtime.files import PathLike, atomic_write
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import write_csv

CLASSES, REGIONS, PICTURE, AREAS = "classes.ome.tif", "regions.geojson", "map.png", "areas.csv"
NOVELTY, LEFT_OUT = "novelty.ome.tif", "left-out.csv"
FILES = (CLASSES, REGIONS, PICTURE, AREAS, LEFT_OUT, NOVELTY)
AREA_COLUMNS = ("label", "area_px", "area_um2", "share")
LEFT_OUT_COLUMNS = ("reason", "area_px", "area_um2", "share_of_scan")
_STRIPES = {BACKGROUND: GREY, UNSCANNED: (86, 180, 233), PEN: (230, 0, 160), DAMAGED: (220, 0, 0)}
_MOST_PIXELS = 2**26  # A larger label image would be slow to open, and would show no more.


@dataclass(frozen=True, eq=False)
class ScanMap:
    """Where each class lies in a scan. `map_scan` makes one.

    Attributes
    ----------
    labels : list of str
        The classes. In the label image the first has the value 1, and 0 is not mapped.
    areas : array of shape (n_labels,)
        Each one's area, in the scan's pixels. Every pixel of the specimen counts once.
    areas_um2 : array of shape (n_labels,) or None
        The same in square micrometres, if the scan records its pixel size.
    shares : array of shape (n_labels,)
        Each one's share of the specimen. It is 0 for a class whose name ends in "*".
    left_out : dict
        The pixels that are in no share, by reason: "background", "unscanned", "pen", "damaged", or
        a class whose name ends in "*".
    pixel_size : float or None
        The width of the scan's pixels, in micrometres.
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
    _cells: CellGrid = field(repr=False)
    _codes: Array = field(repr=False)  # For each cell, its value in the label image.
    _reasons: Array = field(repr=False)  # For each cell without one, its key in `REASONS`.
    _aspect: float = field(repr=False)
    _colours: Array = field(repr=False)  # A row of red, green and blue for each label.
    _overview: Float32Array = field(repr=False)
    _novelty: Float64Array | None = field(repr=False)  # For each cell, from a model of good images.

    @cached_property
    def areas(self) -> Indices:
        return self._sums(self._codes, len(self.labels))

    def _sums(self, codes: Array, n_codes: int) -> Indices:
        np.add.at(sums := np.zeros(n_codes + 1, np.int64), codes, self._cells.areas)
        return sums[1:]

    @property
    def areas_um2(self) -> Float64Array | None:
        if self.pixel_size is None:
            return None
        return np.asarray(self.areas * self.pixel_size**2 * self._aspect)

    @property
    def shares(self) -> Float64Array:
        counted = np.where(list(map(is_ignored, self.labels)), 0, self.areas)
        return np.asarray(counted / (counted.sum() or 1))

    @cached_property
    def left_out(self) -> dict[str, int]:
        unmapped = zip(REASONS.values(), self._sums(self._reasons, len(REASONS)), strict=True)
        ignored = (
            pair for pair in zip(self.labels, self.areas, strict=True) if is_ignored(pair[0])
        )
        return {reason: int(area) for reason, area in (*unmapped, *ignored) if area}

    @property
    def step(self) -> int:
        return math.ceil(math.sqrt(self._cells.areas.sum() / _MOST_PIXELS))

    @cached_property
    def label_image(self) -> Array:
        return self._cells.picture(self._codes, self.step)

    def save(self, folder: PathLike) -> None:
        """Write `classes.ome.tif`, `regions.geojson`, `map.png`, `areas.csv` and `left-out.csv`.

        A model of good images adds `novelty.ome.tif`.

        Parameters
        ----------
        folder : path
            It is made if need be. The files of an earlier map in it are replaced, all at once. Any
            that you have changed are kept under another name, with a warning.
        """
        with results_folder(Path(folder), FILES) as draft:
            spacing = Spacing(self.pixel_size and self.pixel_size * self.step, self._aspect)
            classes = classes_tiff(CLASSES, self.label_image, self.labels, self._colours, spacing)
            _write(draft / CLASSES, classes)
            if self._novelty is not None:
                novelty = self._cells.picture(self._novelty.astype(np.float32), self.step)
                _write(draft / NOVELTY, novelty_tiff(NOVELTY, novelty, spacing))
            self._write_regions(draft / REGIONS)
            for name, rows in tables_of(self).items():
                write_csv(rows, draft / name)
            self._write_picture(draft / PICTURE)

    def _write_picture(self, path: Path) -> None:
        whole, codes = self._cells.areas.sum(), self._codes.astype(np.int64)

        def left_out(name: str, colour: Sequence[int]) -> Key:
            return Key(name, f"{self.left_out.get(name, 0) / whole:.1%} of the scan", colour, True)

        keys = [
            left_out(label, colour)
            if is_ignored(label)
            else Key(label, f"{share:.1%}", colour, False)
            for label, share, colour in zip(self.labels, self.shares, self._colours, strict=True)
        ]
        for kind, reason in REASONS.items():
            if reason in self.left_out:
                keys.append(left_out(reason, _STRIPES[kind])._replace(name=f"left out, {reason}"))
                codes[self._reasons == kind] = len(keys)
        spacing = Spacing(self.pixel_size, self._aspect)
        write_picture(
            path, self._name, self._overview, self._cells, codes, keys, spacing, self._novelty
        )

    def _write_regions(self, path: Path) -> None:
        features = [
            feature(Outline(label, polygon), self._colours[code].tolist())
            for code, label in enumerate(self.labels)
            for polygon in outlines(self._codes == code + 1, *self._cells)
        ]
        with atomic_write(path) as stream:
            stream.write(json.dumps({"type": "FeatureCollection", "features": features}).encode())


def scan_area(found: ScanMap) -> int:
    return int(found._cells.areas.sum())  # noqa: SLF001


def tables_of(found: ScanMap) -> dict[str, list[Sequence[object]]]:
    """The rows of each CSV file, from its header on."""
    pixel = found.pixel_size and found.pixel_size**2 * found._aspect  # noqa: SLF001

    def row(name: str, area: int, share: float) -> Sequence[object]:
        return name, area, f"{area * pixel:.10g}" if pixel else "", f"{share:.6f}"

    left_out = (row(name, area, area / scan_area(found)) for name, area in found.left_out.items())
    return {
        AREAS: [
            AREA_COLUMNS,
            *map(row, found.labels, found.areas.tolist(), found.shares),
        ],
        LEFT_OUT: [LEFT_OUT_COLUMNS, *left_out],
    }


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
