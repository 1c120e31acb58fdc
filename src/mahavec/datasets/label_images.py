"""Label images: pictures whose values are the numbers of classes."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from skimage.measure import label as connected_parts

from mahavec.core.arrays import Array
from mahavec.datasets.drawings import Outline
from mahavec.exceptions import warn
from mahavec.io.interpretation import LABELS, PICTURE
from mahavec.io.outlines import coded_outlines, count_corners
from mahavec.io.raster import Raster
from mahavec.io.slides import open_file
from mahavec.runtime.limits import REGIONS, VERTICES
from mahavec.runtime.text import counted

_MOST_CLASSES = 100
_LEAST_OBJECTS = 12  # So many values, each in one piece, count objects and not classes.
_OF_A_SEGMENTER = re.compile(r"cp_masks|cellpose|stardist", re.IGNORECASE)
_SPECK = 1e-5  # A part with less than this share of the picture is a slip of the brush.
_MAY_HAVE_A_PALETTE = (".png", ".gif", ".bmp")
_WHITE, _OPAQUE_BLACK = 0xFFFFFF, -128  # The second is a stroke on a transparent layer.
_OF_A_CLASS, _OF_STROKES = 0.02, 0.7  # Strokes leave more of a picture unmarked than the second.


class Traced(NamedTuple):
    outlines: list[Outline]  # One for each connected part of each label.
    frame: tuple[int, int]  # The picture's height and width.
    palette: dict[int, int]  # The value that stands for each colour, if the file has a palette.


def traced(path: Path, with_strokes: bool) -> Traced:
    raster = _read(path, LABELS)
    warn(*(f"{path}: {remark}" for remark in raster.remarks))
    numbers, is_coloured = numbers_of(raster, path)
    palette = {} if is_coloured else _palette_of(path, numbers)
    if with_strokes:
        if raster.alpha is not None and np.mean(raster.alpha == 0) > 0.5:
            numbers = np.where((raster.alpha > 0) & (numbers == 0), np.int8(_OPAQUE_BLACK), numbers)
        _warn_of_the_ground(path, numbers)
    outlines = traced_array(numbers, path, with_strokes, is_coloured)
    return Traced(outlines, (len(numbers), numbers.shape[1]), palette)


def _read(path: Path, read_as: str) -> Raster:
    source = open_file(path, read_as=read_as).overview
    return source.read_region(source.box)


def _palette_of(path: Path, numbers: Array) -> dict[int, int]:
    if path.suffix.lower() not in _MAY_HAVE_A_PALETTE or not (shown := _read(path, PICTURE)).rgb:
        return {}
    values, firsts = np.unique(numbers, return_index=True)
    colours = numbers_of(shown, path)[0].ravel()[firsts]
    return dict(zip(colours.tolist(), values.tolist(), strict=True))


def _warn_of_the_ground(path: Path, numbers: Array) -> None:
    """A whole mask may have a class 0, and strokes may have been painted on white."""
    if _OF_A_CLASS < (bare := np.mean(numbers == 0)) < _OF_STROKES:
        warn(
            f"{bare:.0%} of {path} is 0 or black, which stands for no mark. If that is a class, "
            "give it another value."
        )
    elif np.mean(numbers == _WHITE) > _OF_STROKES:
        warn(f"Most of {path} is white, which counts as a class. Make unmarked places black.")


def traced_array(
    numbers: Array, path: Path, with_specks: bool = True, is_coloured: bool = False
) -> list[Outline]:
    """`path` serves the messages."""
    present = np.unique(marked := numbers[numbers != 0])
    codes = np.zeros(numbers.shape, np.min_scalar_type(len(present)))
    codes[numbers != 0] = np.searchsorted(present, marked) + 1
    parts, n_parts = connected_parts(codes, connectivity=1, return_num=True)
    _check_classes(path, len(present), n_parts, is_coloured)
    if not with_specks:
        is_kept = np.bincount(parts.ravel()) >= _SPECK * numbers.size
        if specks := int(np.sum(~is_kept[1:])):
            warn(f"{path}: {counted(specks, 'speck')} left out, as too small to learn from.")
            codes[~is_kept[parts]], n_parts = 0, n_parts - specks
    REGIONS.check(n_parts, path)
    VERTICES.check(count_corners(codes), path)
    labels = [
        f"#{max(n, 0):06x}" if is_coloured or (with_specks and n == _OPAQUE_BLACK) else f"{n:.10g}"
        for n in present.tolist()
    ]
    ys, xs = (np.arange(side + 1) for side in numbers.shape)
    return [Outline(labels[code - 1], polygon) for code, polygon in coded_outlines(codes, xs, ys)]


def _check_classes(path: Path, n_values: int, n_parts: int, is_coloured: bool) -> None:
    are_single = n_parts <= 1.2 * n_values and not is_coloured
    if are_single and (n_values >= _LEAST_OBJECTS or _OF_A_SEGMENTER.search(path.name)):
        raise ValueError(
            f"{path} numbers {counted(n_values, 'object')}, as Cellpose and StarDist do, and a "
            "label image has one value for each class.\nGive all the objects of a class one value. "
            "To classify the objects, give it as `objects`. To use it as the foreground, give it "
            "as `mask`."
        )
    if n_values > _MOST_CLASSES or path.suffix.lower() in (".jpg", ".jpeg"):
        raise ValueError(
            f"{path} has {counted(n_values, 'value')} beside 0, and a label image has one for "
            "each class. Save it as PNG or TIFF, with no smoothing."
        )


def numbers_of(raster: Raster, path: Path) -> tuple[Array, bool]:
    """Each pixel's label, which is 0 where it is transparent; and whether they are colours."""
    values = np.atleast_3d(raster.values)
    is_coloured = not (values == values[..., :1]).all()
    if is_coloured and (values.shape[2] != 3 or values.dtype != np.uint8):
        raise ValueError(
            f"{path} has {values.shape[2]} channels of {values.dtype}. A label image has one "
            "channel, or colours of 8 bits."
        )
    numbers = values @ np.array([2**16, 2**8, 1], np.int32) if is_coloured else values[..., 0]
    numbers = numbers.astype(np.uint8) if numbers.dtype == bool else numbers
    return numbers if raster.alpha is None else np.where(raster.alpha, numbers, 0), is_coloured
