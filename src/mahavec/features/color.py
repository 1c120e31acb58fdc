"""Local colour descriptors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahavec.core import color
from mahavec.core.arrays import Singles
from mahavec.features.base import GridExtractor
from mahavec.features.descriptors import Descriptors


@dataclass(repr=False, eq=False)
class LocalColor(GridExtractor):
    """The mean and the deviation of every channel in 2×2 cells: 8 numbers a channel.

    Three channels are taken as RGB and turned into opponent colours. A grey image counts as RGB
    with equal channels, so that grey and colour images mix. Any other number of channels is
    described as it is.

    Parameters
    ----------
    step : int, default=4
        Pixels from one descriptor to the next.
    sizes : sequence of int, default=(6,)
        Cell sizes in pixels. The grids follow one another, each in row-major order.
    position : bool, default=False
        Append x and y, each running from −0.5 to 0.5 across the image.
    """

    step: int = 4
    sizes: Sequence[int] = (6,)
    _: KW_ONLY
    position: bool = False

    _cells = color.CELLS
    _bytes_a_descriptor = 4 * 3 * color.NUMBERS_PER_CHANNEL

    def _describe(self, pixels: Singles) -> Descriptors:
        if pixels.ndim == 2:
            pixels = np.broadcast_to(pixels[..., None], (*pixels.shape, 3))
        if pixels.shape[2] == 3:
            planes = color.opponent_planes(pixels)
        else:
            planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))
        descriptors, blocks = self._allocate(pixels.shape, color.NUMBERS_PER_CHANNEL * len(planes))
        for size, out in blocks:
            columns, _ = self._grid(pixels.shape[1], size)
            color.local_color(planes, size, int(self.step), int(columns), out)
        return descriptors
