"""The marks of a pen on a slide."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array
from mahavec.preprocessing.foreground import CellStatistics

_BRIGHT = 0.5  # Ink shows on a ground that has this share of white.
_EVEN = 0.15  # Ink varies by less than this share of what it absorbs, and tissue by more.
_FEATURELESS = 0.06  # Thick ink on bare glass varies by less still.
_UNUSUAL = 0.7  # So much of a mark is like no class. The rest may lie over tissue.
_THIN, _LONG = 2, 12  # In cells. A line so thin has no cell that lies wholly within it.
_NEIGHBOURS = np.ones((3, 3), bool)


def pen_marks(
    found: CellStatistics, strange_among: Callable[[Array], tuple[Array, Array]]
) -> Array:
    """The cells of each patch that has an ink's colour, is even or a line, and is like no class.

    The colour alone would also take leaves and blue stains. `strange_among` tells which of some
    cells are like no class, and which are at most like one that has other colours elsewhere.
    """
    bare = ~found.foreground & ~found.unscanned
    if not bare.any() or (glass := np.median(found.level[bare], axis=0)).min() < _BRIGHT:
        return np.zeros_like(bare)
    passed = found.level / glass
    absorbed, variation = 1 - passed.min(axis=2), (found.contrast / glass).max(axis=2)
    unevenness = variation / np.maximum(absorbed, 0.01)
    # Haematoxylin is violet too, but it has nuclei.
    is_violet = (passed[..., 2] > passed[..., 1] + 0.3) & (unevenness < _FEATURELESS)
    is_inky = found.foreground & (_has_an_inks_colour(passed) | is_violet)
    patches, _ = ndimage.label(is_inky, _NEIGHBOURS)
    marks, (is_unusual, is_foreign) = np.zeros_like(bare), strange_among(is_inky)
    for number, box in enumerate(ndimage.find_objects(patches), 1):
        own = patches[box] == number
        darkest = own & (absorbed[box] >= np.quantile(absorbed[box][own], 0.75))
        is_even = np.median(unevenness[box][darkest]) < _EVEN
        is_featureless = np.quantile(unevenness[box][own], 0.2) < _FEATURELESS
        is_wide = ndimage.binary_erosion(own, np.ones((_THIN + 1,) * 2)).sum() > own.sum() / 10
        is_a_line = max(own.shape) >= _LONG and not is_wide
        if (is_featureless and is_foreign[box][own].mean() >= _UNUSUAL) or (
            (is_even or is_a_line) and is_unusual[box][own].mean() >= _UNUSUAL
        ):
            marks[box] |= own
    return np.asarray(ndimage.binary_dilation(marks, _NEIGHBOURS) & found.foreground)


def _has_an_inks_colour(passed: Float32Array) -> Array:
    """`passed` is the share of each colour that gets through. Most stains absorb green the most."""
    red, green, blue = np.moveaxis(passed, 2, 0)
    is_green = green > red + 0.08
    is_blue = (blue > red + 0.12) & (green >= red - 0.02)
    is_red = (red > np.maximum(green, blue) + 0.3) & (np.abs(green - blue) < 0.12)
    is_black = (passed.max(axis=2) < 0.45) & (np.ptp(passed, axis=2) < 0.1)
    return np.asarray(is_green | is_blue | is_red | is_black)
