"""A map of one scan, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.datasets.drawings import Outline
from mahavec.datasets.geojson import feature, geojson_bytes
from mahavec.exceptions import warn
from mahavec.io.outlines import coded_outlines, count_corners
from mahavec.io.units import Spacing
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.checked_points import AreaTally, in_words
from mahavec.mapping.defects import (
    DEFECT_COLUMNS,
    DEFECT_OUTLINES,
    DEFECTS,
    Defect,
    defect_rows,
    defects_geojson,
    defects_in,
)
from mahavec.mapping.map_images import classes_tiff, novelty_tiff
from mahavec.mapping.map_layer import UNUSUAL, Layer, step_for
from mahavec.mapping.map_picture import GREY, LegendEntry, write_picture
from mahavec.mapping.specimen import BACKGROUND, DAMAGED, PEN, REASONS, UNSCANNED, is_ignored
from mahavec.runtime.files import PathLike, atomic_write
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import write_csv
from mahavec.runtime.text import counted

CLASSES, REGIONS, PICTURE, AREAS = "classes.ome.tif", "regions.geojson", "map.png", "areas.csv"
NOVELTY, LEFT_OUT, OVERALL = "novelty.ome.tif", "left-out.csv", "overall.csv"
FILES = (CLASSES, REGIONS, PICTURE, AREAS, LEFT_OUT, NOVELTY, DEFECTS, DEFECT_OUTLINES, OVERALL)
AREA_COLUMNS = ("label", "area_px", "area_um2", "share", "low", "high", "check")
LEFT_OUT_COLUMNS = ("reason", "area_px", "area_um2", "share_of_scan")
_STRIPES = {BACKGROUND: GREY, UNSCANNED: (86, 180, 233), PEN: (230, 0, 160), DAMAGED: (220, 0, 0)}
_MOST_VERTICES = 500_000  # Each takes a kilobyte while the outlines are traced.


@dataclass(frozen=True, eq=False, repr=False)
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
        Each one's share of the specimen. It is 0 for a class whose name ends in "*". Checked points
        correct it.
    low, high : arrays of shape (n_labels,)
        Its 95% interval, from those points; or NaN.
    n_checked : int
        The points that were used. Under 20 are not, and then the shares are unchecked.
    defects : list of Defect
        From a model of good images, the largest first.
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

    pixel_size: float | None
    problems: list[str]
    _name: str
    _layer: Layer
    _aspect: float
    _overview: Float32Array
    _tally: AreaTally

    def __repr__(self) -> str:
        shares = map("{} {}".format, self.labels, shares_in_words(self._tally))
        return f"<ScanMap: {', '.join(shares)}>"

    @property
    def labels(self) -> list[str]:
        return self._layer.labels

    @property
    def areas(self) -> Indices:
        return self._layer.totals[: len(self.labels)]

    @property
    def areas_um2(self) -> Float64Array | None:
        if self.pixel_size is None:
            return None
        return np.asarray(self.areas * self.pixel_size**2 * self._aspect)

    @property
    def shares(self) -> Float64Array:
        return self._tally.shares().share

    @property
    def low(self) -> Float64Array:
        return self._tally.shares().low

    @property
    def high(self) -> Float64Array:
        return self._tally.shares().high

    @property
    def n_checked(self) -> int:
        return self._tally.n_points

    @cached_property
    def left_out(self) -> dict[str, int]:
        unmapped = zip(REASONS.values(), self._layer.totals[len(self.labels) :], strict=True)
        ignored = (
            pair for pair in zip(self.labels, self.areas, strict=True) if is_ignored(pair[0])
        )
        return {reason: int(area) for reason, area in (*unmapped, *ignored) if area}

    @cached_property
    def defects(self) -> list[Defect]:
        if (layer := self._layer).novelty is None:
            return []
        marked = layer.codes == 1 + self.labels.index(UNUSUAL)
        return defects_in(
            layer.cells, marked, layer.novelty, Spacing(self.pixel_size, self._aspect)
        )

    @property
    def step(self) -> int:
        return step_for([int(edges[-1]) for edges in self._layer.cells])

    @cached_property
    def label_image(self) -> Array:
        return self._layer.cells.picture(self._layer.codes, self.step)

    def save(self, folder: PathLike) -> None:
        """Write `classes.ome.tif`, `regions.geojson`, `map.png`, `areas.csv` and `left-out.csv`.

        A model of good images adds `novelty.ome.tif`, `defects.csv` and `defects.geojson`.

        Parameters
        ----------
        folder : path
            It is made if need be. The files of an earlier map in it are replaced, all at once. Any
            that you have changed are kept under another name, with a warning.
        """
        layer = self._layer

        def spacing(step: int) -> Spacing:
            return Spacing(self.pixel_size and self.pixel_size * step, self._aspect)

        with results_folder(Path(folder), FILES) as draft:
            finest, values = layer.finest, (self.label_image, self.labels, layer.colours)
            own = spacing(finest.step if finest else self.step)
            _write(draft / CLASSES, classes_tiff(CLASSES, *values, own, finest))
            if layer.novelty is not None:
                novelty = layer.cells.picture(layer.novelty, self.step)
                _write(draft / NOVELTY, novelty_tiff(NOVELTY, novelty, spacing(self.step)))
                _write(draft / DEFECT_OUTLINES, defects_geojson(self.defects))
            _write(draft / REGIONS, self._regions())
            for name, rows in tables_of(self).items():
                write_csv(rows, draft / name)
            write_map_picture(self, draft / PICTURE)

    def _regions(self) -> bytes:
        cells, codes, thinned = self._layer.cells, self._layer.codes, 1
        while count_corners(codes) > _MOST_VERTICES:
            cells = CellGrid(*(np.append(edges[:-1:2], edges[-1]) for edges in cells))
            codes, thinned = codes[::2, ::2], 2 * thinned
        if thinned > 1:
            warn(f"{self._name} has so many borders that {REGIONS} is {thinned} times coarser.")
        return geojson_bytes(
            feature(Outline(self.labels[code - 1], polygon), self._layer.colours[code - 1].tolist())
            for code, polygon in coded_outlines(codes, *cells)
        )


# These reach a map's private parts, which are kept out of the names that are promised for good.
def tally_of(found: ScanMap) -> AreaTally:
    return found._tally  # noqa: SLF001


def _parts_of(found: ScanMap) -> tuple[str, Layer, Spacing, Float32Array]:
    return found._name, found._layer, Spacing(found.pixel_size, found._aspect), found._overview  # noqa: SLF001


def scan_area(found: ScanMap) -> int:
    return int(_parts_of(found)[1].totals.sum())


def share_left_out(found: ScanMap) -> float:
    return sum(found.left_out.values()) / scan_area(found)


def is_drawn_finer(found: ScanMap) -> bool:
    """Whether its file has more pixels than its label image."""
    return _parts_of(found)[1].finest is not None


def write_map_picture(found: ScanMap, path: Path) -> None:
    name, layer, spacing, overview = _parts_of(found)
    codes = layer.codes.astype(np.min_scalar_type(len(layer.totals)))

    def left_out(name: str, colour: Sequence[int]) -> LegendEntry:
        share = found.left_out.get(name, 0) / scan_area(found)
        return LegendEntry(name, f"{share:.1%} of the scan", colour, True)

    entries = zip(found.labels, shares_in_words(tally_of(found)), layer.colours, strict=True)
    keys = [
        left_out(label, colour) if is_ignored(label) else LegendEntry(label, share, colour, False)
        for label, share, colour in entries
    ]
    for kind, reason in REASONS.items():
        if reason in found.left_out:
            keys.append(left_out(reason, _STRIPES[kind])._replace(name=f"left out, {reason}"))
            codes[layer.reasons == kind] = len(keys)
    write_picture(path, name, overview, layer.cells, codes, keys, spacing, layer.novelty)


def shares_in_words(tally: AreaTally) -> list[str]:
    return [
        "–" if is_ignored(label) else in_words(*each)
        for label, *each in zip(tally.labels, *tally.shares(), strict=False)
    ]


def area_rows(tally: AreaTally, areas_um2: Float64Array | None) -> list[Sequence[object]]:
    """From the header on."""
    check = counted(tally.n_points, "point") if tally.n_points else "unchecked"
    rows: list[Sequence[object]] = [AREA_COLUMNS]
    for code, figures in enumerate(np.transpose(tally.shares())):
        scaled = "" if areas_um2 is None else f"{areas_um2[code]:.10g}"
        shares = ("" if np.isnan(each) else f"{each:.6f}" for each in figures)
        rows.append((tally.labels[code], tally.areas[code], scaled, *shares, check))
    return rows


def tables_of(found: ScanMap) -> dict[str, list[Sequence[object]]]:
    """The rows of each CSV file, from its header on."""
    _, layer, (size, aspect), _ = _parts_of(found)
    left_out = [
        (
            name,
            area,
            f"{area * size**2 * aspect:.10g}" if size else "",
            f"{area / scan_area(found):.6f}",
        )
        for name, area in found.left_out.items()
    ]
    tables: dict[str, list[Sequence[object]]] = {
        AREAS: area_rows(tally_of(found), found.areas_um2),
        LEFT_OUT: [LEFT_OUT_COLUMNS, *left_out],
    }
    if layer.novelty is not None:
        tables[DEFECTS] = [DEFECT_COLUMNS, *defect_rows(found.defects)]
    return tables


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)
