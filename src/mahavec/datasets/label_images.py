"""Label images: pictures whose values are the numbers of classes."""

from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array
from mahavec.datasets.geojson import Outline
from mahavec.exceptions import warn
from mahavec.io.interpretation import LABELS
from mahavec.io.outlines import outlines
from mahavec.io.raster import Raster
from mahavec.io.slides import open_file
from mahavec.runtime.text import counted

_MOST_CLASSES = 100
_SPECK = 1e-5  # A part with less than this share of the picture is a slip of the brush.


def traced(path: Path) -> tuple[list[Outline], tuple[int, int]]:
    """An outline for each connected part of each label, and the picture's height and width."""
    source = open_file(path, read_as=LABELS).overview
    raster = source.read_region(source.box)
    warn(*(f"{path}: {remark}" for remark in raster.remarks))
    numbers, is_coloured = _numbers(raster, path)
    present, is_lossy = np.setdiff1d(numbers, [0]), path.suffix.lower() in (".jpg", ".jpeg")
    if is_lossy or len(present) > _MOST_CLASSES:
        raise ValueError(
            f"{path} has {counted(len(present), 'value')} beside 0, and a label image has one for "
            "each class. Save it as PNG or TIFF, with no smoothing, and do not number the objects."
        )
    height, width = numbers.shape
    found = [
        Outline(f"#{number:06x}" if is_coloured else f"{number:g}", polygon)
        for number in present
        for polygon in outlines(numbers == number, np.arange(width + 1), np.arange(height + 1))
    ]
    kept = [each for each in found if each.polygon.area >= _SPECK * height * width]
    if specks := len(found) - len(kept):
        warn(f"{path}: {counted(specks, 'speck')} left out, as too small to learn from.")
    return kept, (height, width)


def _numbers(raster: Raster, path: Path) -> tuple[Array, bool]:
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
