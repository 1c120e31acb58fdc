"""Label images: pictures whose values are the numbers of classes."""

import re
from pathlib import Path

import numpy as np
from skimage.measure import label as connected_parts

from mahavec.core.arrays import Array
from mahavec.datasets.drawings import Outline
from mahavec.exceptions import warn
from mahavec.io.interpretation import LABELS
from mahavec.io.outlines import outlines
from mahavec.io.raster import Raster
from mahavec.io.slides import open_file
from mahavec.runtime.limits import REGIONS, VERTICES
from mahavec.runtime.text import counted

_MOST_CLASSES = 100
_LEAST_OBJECTS = 12  # So many values, each in one piece, count objects and not classes.
_OF_A_SEGMENTER = re.compile(r"cp_masks|cellpose|stardist", re.IGNORECASE)
_SPECK = 1e-5  # A part with less than this share of the picture is a slip of the brush.


def traced(path: Path) -> tuple[list[Outline], tuple[int, int]]:
    """An outline for each connected part of each label, and the picture's height and width."""
    source = open_file(path, read_as=LABELS).overview
    raster = source.read_region(source.box)
    warn(*(f"{path}: {remark}" for remark in raster.remarks))
    numbers, is_coloured = numbers_of(raster, path)
    present = np.unique(numbers[numbers != 0])
    codes = np.where(numbers != 0, np.searchsorted(present, numbers) + 1, 0)
    parts = connected_parts(codes, connectivity=1)
    sizes = np.bincount(parts.ravel())
    _check_classes(path, len(present), len(sizes) - 1, is_coloured)
    is_kept = sizes >= _SPECK * numbers.size
    if specks := int(np.sum(~is_kept[1:])):
        warn(f"{path}: {counted(specks, 'speck')} left out, as too small to learn from.")
        codes[~is_kept[parts]] = 0
    REGIONS.check(len(sizes) - 1 - specks, path)
    steps = codes[:, 1:] != codes[:, :-1]
    VERTICES.check(int(np.sum(steps[1:] != steps[:-1])), path)
    height, width = numbers.shape
    found = [
        Outline(f"#{number:06x}" if is_coloured else f"{number:g}", polygon)
        for code, number in enumerate(present, 1)
        for polygon in outlines(codes == code, np.arange(width + 1), np.arange(height + 1))
    ]
    return found, (height, width)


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
