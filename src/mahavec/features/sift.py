"""Dense SIFT descriptors."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from scipy import ndimage

from mahavec.core import sift
from mahavec.core.arrays import Singles
from mahavec.core.checks import check_flag
from mahavec.features.base import GridExtractor
from mahavec.features.descriptors import Descriptors
from mahavec.images.levels import at_own_depth
from mahavec.images.pixels import to_grey

_CELLS_PER_SIGMA = 6  # As VLFeat's PHOW.


@dataclass(repr=False, eq=False)
class DenseSIFT(GridExtractor):
    """SIFT descriptors of 128 numbers on a regular grid, as VLFeat's `vl_dsift` computes them.

    Colour images are turned grey. A patch without contrast gives the zero descriptor.

    Parameters
    ----------
    step : int, default=3
        Pixels from one descriptor to the next.
    sizes : sequence of int, default=(4,)
        Cell sizes in pixels; a descriptor has 4×4 cells. The grids follow one another, each in
        row-major order.
    smooth : bool, default=False
        Blur by a Gaussian of size/6 pixels before each cell size, as PHOW does.
    root : bool, default=False
        RootSIFT: scale each descriptor to sum 1 and take the square root.
    position : bool, default=False
        Append x and y, each running from −0.5 to 0.5 across the image.
    """

    step: int = 3
    sizes: Sequence[int] = (4,)
    _: KW_ONLY
    smooth: bool = False
    root: bool = False
    position: bool = False

    _cells = sift.CELLS

    def _check_settings(self) -> None:
        super()._check_settings()
        check_flag("smooth", self.smooth)
        check_flag("root", self.root)

    def _grid(self, side: int, size: int) -> tuple[int, float]:
        return sift.frame_count(side, size, self.step), (sift.CELLS - 1) * size / 2

    def _describe(self, pixels: Singles) -> Descriptors:
        # Brightness only decides which patches count as blank.
        grey = to_grey(at_own_depth(pixels))
        descriptors, blocks = self._allocate(grey.shape, sift.LENGTH)
        for size, out in blocks:
            image = _blur(grey, size / _CELLS_PER_SIGMA) if self.smooth else grey
            sift.dense_sift(image, size, int(self.step), bool(self.root), out)
        return descriptors


def _blur(grey: Singles, sigma: float) -> Singles:
    blurred: Singles = ndimage.gaussian_filter(
        grey, sigma, mode="nearest", radius=math.ceil(3 * sigma)
    )
    return blurred
