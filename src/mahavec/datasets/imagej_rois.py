"""Outlines in ImageJ's ROI files, and in the sets that its ROI Manager saves."""

import re
import struct
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import shapely
from roifile import ROI_TYPE, ImagejRoi

from mahavec.datasets.drawings import Drawing, ellipse_in, line_of, polygon_of
from mahavec.runtime.limits import REGIONS, TABLE_BYTES, LimitError

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_STROKES = (ROI_TYPE.POINT, ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)
_BY_PLACE = re.compile(r"\d{4,}(-\d{4,}){1,2}(-\d+)?")  # The name of a ROI that nobody has named.
_REPEATED = re.compile(r"(.*)-(\d{1,9})")


def read_drawings(path: Path) -> list[Drawing]:
    try:
        rois = [(name, ImagejRoi.frombytes(content)) for name, content in _contents(path)]
        names = [roi.name or Path(name).stem for name, roi in rois]
        known = set(names)
        drawings = [_drawing(roi, name, known) for name, (_, roi) in zip(names, rois, strict=True)]
    except LimitError:
        raise
    except NotImplementedError:
        raise ValueError(
            f"{path} has a ROI with curves, which cannot be read. In ImageJ, turn it into a "
            "polygon with Edit, Selection, Interpolate."
        ) from None
    except (RuntimeError, TypeError, ValueError, struct.error, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is no whole set of ImageJ's ROIs ({error}). Save it from the ROI Manager."
        ) from None
    if not drawings:
        raise ValueError(
            f"{path} is an archive without ImageJ's ROIs. If it holds outlines, unpack it."
        )
    return drawings


def _contents(path: Path) -> list[tuple[str, bytes]]:
    if path.suffix.lower() == ".roi":
        return [("", path.read_bytes())]  # The file is called after its scan.
    with zipfile.ZipFile(path) as archive:
        visible = [each for each in archive.infolist() if Path(each.filename).name[:1] != "."]
        entries = [each for each in visible if each.filename.lower().endswith(".roi")]
        REGIONS.check(len(entries), path)
        TABLE_BYTES.check(sum(each.file_size for each in entries), path)
        return [(each.filename, archive.read(each)) for each in entries]


def _drawing(roi: Any, name: str, names: Collection[str]) -> Drawing:
    """The class is the ROI's name, or else its group. A set calls its second `fat` `fat-1`."""
    if (again := _REPEATED.fullmatch(name)) and again[1] in names:
        name = again[1] if f"{again[1]}-1" in names else name
    if not name or _BY_PLACE.fullmatch(name):
        name = f"group {roi.group}" if roi.group else ""
    depth, time = (max(0, n - 1) for n in (roi.z_position or roi.position, roi.t_position))
    if roi.roitype == ROI_TYPE.OVAL:
        return Drawing(
            name, ellipse_in([(roi.left, roi.top), (roi.right, roi.bottom)]), depth, time
        )
    if roi.roitype in _STROKES:
        return Drawing(name, line_of(roi.coordinates(), roi.roitype != ROI_TYPE.POINT), depth, time)
    rings = roi.coordinates(multi=True) if roi.roitype in _AREAS else []
    polygons = [each for each in map(polygon_of, rings) if each is not None]
    if len(polygons) < 2:
        return Drawing(name, next(iter(polygons), None), depth, time)
    # In a composite, a ring within another is a hole. Mending a polygon follows the same rule.
    first, *others = (shapely.get_coordinates(each) for each in polygons)
    return Drawing(name, shapely.Polygon(first, others), depth, time)
