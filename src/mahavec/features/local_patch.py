"""Local patch descriptors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahavec.core import patches
from mahavec.core.arrays import Float32Array
from mahavec.features.grid import GridExtractor


@dataclass(repr=False, eq=False)
class LocalPatch(GridExtractor):
    """The mean of every channel in 5×5 cells, with the contrast evened out: 26 numbers a channel.

    It sees colour, and texture too fine for SIFT. Each channel's mean is taken out and appended.
    A grey image counts as RGB with equal channels, so that grey and colour images mix. Neighbouring
    cells are much alike, so give the encoder `n_components`.

    Parameters
    ----------
    step : int, default=4
        Pixels from one descriptor to the next.
    sizes : sequence of int, default=(1,)
        Cell sizes in pixels. The grids follow one another, each in row-major order.
    position : bool, default=False
        Append x and y, each running from −0.5 to 0.5 across the image.
    """

    step: int = 4
    sizes: Sequence[int] = (1,)
    _: KW_ONLY
    position: bool = False

    _cells = patches.CELLS

    def _planes(self, pixels: Float32Array) -> Float32Array:
        return np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels)

    def _length(self, planes: Float32Array) -> int:
        return patches.NUMBERS_PER_CHANNEL * int(planes.shape[2])

    def _fill(self, planes: Float32Array, size: int, out: Float32Array) -> None:
        columns, _ = self._grid(planes.shape[1], size)
        patches.local_patches(planes, size, int(self.step), int(columns), out)
