"""A tiled TIFF, such as SVS, NDPI or a pyramid of OME's, as a scene that is read tile by tile."""

import math
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from mahavec.core.arrays import Array
from mahavec.io.interpretation import Interpreter
from mahavec.io.raster import Box, Raster, UnusableImageError
from mahavec.io.scenes import Grid, Scene
from mahavec.io.stacks import check_sparsity
from mahavec.io.tiff import NeedsPillow, interpret, pictures_of
from mahavec.io.tiff_metadata import recorded_in
from mahavec.io.tiff_planes import TiffSeries

_PAGES_BEFORE_THE_SCAN = 3  # A scanner may put its photographs of the slide first.
_ROUNDING = 4  # In pixels, by which a level may depart from the scan's proportions.


def tiled_scene(file: Path, number: int | None, read_as: str, closing: ExitStack) -> Scene | None:
    """None unless the file holds one upright picture in tiles, or `number` chooses one."""
    tiff = closing.enter_context(tifffile.TiffFile(file))
    if not _starts_with_tiles(tiff):
        return None
    interpreter = Interpreter(read_as, by_regions=True)
    picture, *others = pictures_of(tiff, interpreter, number)[1]
    page, lock = picture.page, threading.Lock()
    if others or page.tags.valueof("Orientation", 1) != 1 or not (full := _grid(picture, lock)):
        return None
    n_stored = int(np.count_nonzero(page.databytecounts)) * math.prod(full.chunk)
    check_sparsity(math.prod(full.shape[:2]), n_stored)
    recorded = recorded_in(tiff, picture.series)

    def as_raster(values: Array) -> Raster:
        try:
            raster = interpret(values, page, picture.n_planes > 1, interpreter)
        except NeedsPillow:
            raise UnusableImageError(
                f"its colour model is {page.photometric.name}. Save it as grey or RGB."
            ) from None
        return interpreter.finished(replace(raster, **recorded))

    def is_level(other: TiffSeries) -> bool:
        (height, width), (rows, columns) = picture.shape[:2], other.shape[:2]
        alike = (other.n_planes, other.shape[2:]) == (picture.n_planes, picture.shape[2:])
        return alike and columns < width and abs(rows - columns * height / width) <= _ROUNDING

    # tifffile leaves a level by itself if it is over four times smaller than the one before.
    loose = [s for series in tiff.series for s in series.levels if s.keyframe.is_reduced]
    own = [*picture.series.levels[1:], *(loose if number is None else ())]
    levels = [TiffSeries(series, interpreter) for series in {id(s): s for s in own}.values()]
    smaller = filter(None, (_grid(level, lock) for level in levels if is_level(level)))
    return Scene([full, *smaller], picture.n_planes, as_raster)


def _starts_with_tiles(tiff: Any) -> bool:
    for index in range(_PAGES_BEFORE_THE_SCAN + 1):
        try:
            if tiff.pages[index].keyframe.is_tiled:
                return True
        except IndexError:
            break
    return False


def _grid(picture: TiffSeries, lock: threading.Lock) -> Grid | None:
    if (planes := picture.tiled_pages()) is None:
        return None
    (height, width), first = picture.shape[:2], picture.page
    rows, columns = -(-height // first.tilelength), -(-width // first.tilewidth)

    def read(plane: int, box: Box) -> Array:
        """The box is that of one tile. A page may hold a layer of tiles for each sample."""
        index = box.top // first.tilelength * columns + box.left // first.tilewidth
        layers = [
            _tile(page, index + layer * rows * columns, lock)[: box.height, : box.width]
            for page in planes[plane]
            for layer in range(first.shaped[0])
        ]
        return layers[0] if len(layers) == 1 else np.concatenate(layers, axis=2)

    return Grid((height, width, (*picture.shape, 1)[2]), (first.tilelength, first.tilewidth), read)


def _tile(page: Any, index: int, lock: threading.Lock) -> Array:
    key, handle, content = page.keyframe, page.parent.filehandle, None
    if page.dataoffsets[index] and page.databytecounts[index]:
        with lock:  # The threads share the file's position, and decode side by side.
            handle.seek(page.dataoffsets[index])
            content = handle.read(page.databytecounts[index])
    values, _, shape = key.decode(
        content, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader
    )
    if values is not None:
        return np.asarray(values[0])
    # Scanners leave out tiles of bare glass, which in a bright field is white.
    is_bright = key.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and key.dtype.kind == "u"
    return np.full(shape[1:], 2**key.bitspersample - 1 if is_bright else 0, key.dtype)
