"""A field's objects, from the mask or the outlines that a segmenter has written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import shapely
from scipy import ndimage
from skimage.measure import label as connected_parts

from mahavec.core.arrays import Array
from mahavec.datasets import geojson, imagej_rois
from mahavec.datasets.drawings import check_vertices, mended
from mahavec.datasets.label_images import numbers_of
from mahavec.datasets.outline_files import GEOJSON, IMAGEJ, form_of
from mahavec.io.interpretation import LABELS
from mahavec.io.objects import LABEL_IMAGE, OUTLINES, ObjectSet
from mahavec.io.slides import open_file
from mahavec.runtime.limits import OBJECT_SIDE, OBJECTS, TABLE_BYTES
from mahavec.runtime.text import counted

_READERS = {GEOJSON: geojson.read_cells, IMAGEJ: imagej_rois.read_drawings}
_MOST_PARTS = 3  # Of the average object. With more, the values stand for classes.
_Piece = tuple[int, int, Array]  # A mask, after the left and the top of its box.


def read_objects(file: Path) -> ObjectSet:
    if (form := form_of(file)) is None:
        return _of_label_image(file)
    if form not in _READERS:
        raise ValueError(f"{file} is {form}. Give a label image, GeoJSON or ImageJ's ROIs.")
    TABLE_BYTES.check(file.stat().st_size, file)
    OBJECTS.check(len(drawings := _READERS[form](file)), file)
    check_vertices(drawings, file)
    pieces = {n: _filled(mended(each.geometry, file), file) for n, each in enumerate(drawings)}
    areas = {number: piece for number, piece in pieces.items() if piece}
    if drawings and not areas:
        raise ValueError(
            f"{file} has only points and lines. Give outlines; or list the points in a table, with "
            "the columns image, x and y, and set `objects` to table."
        )
    labels = [normalize("NFC", drawings[number].label.strip()) for number in areas]
    ids = [str(number + 1) for number in areas]
    return _set_of(file, OUTLINES, ids, list(areas.values()), labels=labels)


def _filled(geometry: Any, file: Path) -> _Piece | None:
    """The pixels whose centres lie within it. One that is too small for any gets the nearest."""
    if geometry is None or not geometry.area:
        return None
    left, top = np.floor(geometry.bounds[:2]).astype(int).tolist()
    right, bottom = np.ceil(geometry.bounds[2:]).astype(int).tolist()
    OBJECT_SIDE.check(max(right - left, bottom - top), file)
    rows, columns = np.ogrid[top:bottom, left:right]
    shapely.prepare(geometry)
    mask = shapely.contains_xy(geometry, columns + 0.5, rows + 0.5)
    mask[len(mask) // 2, mask.shape[1] // 2] |= not mask.any()
    return left, top, mask


def _of_label_image(file: Path) -> ObjectSet:
    if file.suffix.lower() in (".jpg", ".jpeg"):
        raise ValueError(f"{file} is JPEG, which blurs a mask. Save it as PNG or TIFF.")
    source = open_file(file, read_as=LABELS)
    if source.overview.shape != source.shape:
        raise ValueError(f"{file} is too large a mask to read whole. Give the cells as GeoJSON.")
    numbers, is_coloured = numbers_of(source.read_region(source.box), file)
    values = np.unique(numbers[numbers != 0])
    if (values % 1).any():
        raise ValueError(
            f"{file} has fractions, as a map of probabilities has. Give a mask, with 0 for the "
            "background and a whole number for each object."
        )
    codes = np.zeros(numbers.shape, np.int32)
    codes[numbers != 0] = np.searchsorted(values, numbers[numbers != 0]) + 1
    parts, n_parts = connected_parts(codes, connectivity=2, return_num=True)
    OBJECTS.check(n_parts, file)
    if is_coloured or (len(values) == 1 and (n_parts > 1 or values[0] in (255, 65535))):
        codes, values = parts, np.arange(1, n_parts + 1)
    elif n_parts > _MOST_PARTS * len(values):
        raise ValueError(
            f"{file} has {counted(n_parts, 'part')} with only {len(values)} values, which seem to "
            "be classes or shades. Give each object a number of its own, or all of them one."
        )
    pieces = [
        (columns.start, rows.start, codes[rows, columns] == code)
        for code, (rows, columns) in enumerate(ndimage.find_objects(codes), 1)
    ]
    if any(mask.shape == codes.shape and mask.mean() > 0.25 for *_, mask in pieces):
        raise ValueError(
            f"In {file}, one object fills the image, as the background would. Invert the mask, so "
            "that the background is 0."
        )
    ids = [str(int(value)) for value in values]
    return _set_of(file, LABEL_IMAGE, ids, pieces, shape=codes.shape)


def _set_of(
    file: Path, kind: str, ids: list[str], pieces: Sequence[_Piece], **more: Any
) -> ObjectSet:
    centres = [np.mean(np.nonzero(mask), axis=1)[::-1] + corner for *corner, mask in pieces]
    boxes = [(left, top, *mask.shape[::-1]) for left, top, mask in pieces]
    return ObjectSet(
        file,
        kind,
        ids,
        np.reshape(centres, (-1, 2)).round(1),
        np.array(boxes, np.int64).reshape(-1, 4),
        [np.packbits(mask).tobytes() for *_, mask in pieces],
        **more,
    )
