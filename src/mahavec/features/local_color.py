"""Local colour descriptors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahavec.core import color
from mahavec.core.arrays import Float32Array
from mahavec.features.grid import GridExtractor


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

    def _planes(self, pixels: Float32Array) -> Float32Array:
        if pixels.ndim == 2:
            pixels = np.broadcast_to(pixels[..., None], (*pixels.shape, 3))
        return np.moveaxis(color.opponent_planes(pixels), 0, -1) if pixels.shape[2] == 3 else pixels

    def _length(self, planes: Float32Array) -> int:
        return color.NUMBERS_PER_CHANNEL * int(planes.shape[2])

    def _fill(self, planes: Float32Array, size: int, out: Float32Array) -> None:
        columns, _ = self._grid(planes.shape[1], size)
        channels_first = np.ascontiguousarray(np.moveaxis(planes, -1, 0))
        color.local_color(channels_first, size, int(self.step), int(columns), out)
