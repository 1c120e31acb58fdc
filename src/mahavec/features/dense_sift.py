"""Dense SIFT descriptors."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from mahavec.core import sift
from mahavec.core.arrays import Array, Float32Array
from mahavec.core.checks import check_flag
from mahavec.features.descriptors import Descriptors
from mahavec.features.grid import GridExtractor
from mahavec.io.levels import at_own_depth
from mahavec.io.pixels import to_grey
from mahavec.runtime.devices import torch_device, uses_torch

_CELLS_PER_SIGMA = 6  # VLFeat's PHOW blurs by the same amount.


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
    device : str, default="cpu"
        Where to compute, such as "cuda". Any other than "cpu" needs the extra `deep`.

    References
    ----------
    - Vedaldi and Fulkerson, the library VLFeat: `vl_dsift` and `vl_phow`.

    Examples
    --------
    >>> import mahavec as mv
    >>> mv.DenseSIFT(step=8).transform(["new.jpg"])[0].values.shape
    (35, 128)
    """

    step: int = 3
    sizes: Sequence[int] = (4,)
    _: KW_ONLY
    smooth: bool = False
    root: bool = False
    position: bool = False
    device: str = "cpu"

    _cells = sift.CELLS

    def check_settings(self) -> None:
        super().check_settings()
        check_flag("smooth", self.smooth)
        check_flag("root", self.root)

    def _grid(self, side: int, size: int) -> tuple[int, float]:
        return sift.frame_count(side, size, self.step), (sift.CELLS - 1) * size / 2

    def _planes(self, pixels: Float32Array) -> Float32Array:
        return to_grey(at_own_depth(pixels))  # Brightness only decides which patches are blank.

    def _length(self, planes: Float32Array) -> int:
        return sift.LENGTH

    def _fill(self, planes: Float32Array, size: int, out: Float32Array) -> None:
        sift.dense_sift(self._blurred(planes, size), size, int(self.step), bool(self.root), out)

    def describe_batch(self, images: Sequence[Float32Array]) -> Sequence[Descriptors | Array]:
        # The device's code would pass over the `describe` of a subclass.
        if uses_torch(self.device) and type(self).describe is DenseSIFT.describe:
            return self._describe_on(torch_device(self.device), images)
        return super().describe_batch(images)

    def _describe_on(self, device: Any, images: Sequence[Float32Array]) -> list[Descriptors]:
        """Images of one shape go together."""
        import torch

        from mahavec import gpu

        found: dict[int, Descriptors] = {}
        for shape in {pixels.shape[:2] for pixels in images}:
            greys = {n: self._planes(x) for n, x in enumerate(images) if x.shape[:2] == shape}
            places, blocks = self._allocate(shape, 0)  # Its values are the positions, if any.
            grids = [torch.empty((len(greys), 0, sift.LENGTH), device=device)]
            for size, _ in blocks:
                batch = np.stack([self._blurred(grey, size) for grey in greys.values()])
                grids.append(gpu.dense_sift(batch, size, int(self.step), bool(self.root), device))
            positions = torch.as_tensor(places.values, device=device).expand(len(greys), -1, -1)
            values = torch.dstack([torch.hstack(grids), positions])
            found |= {n: replace(places, values=own) for n, own in zip(greys, values, strict=True)}
        return [found[n] for n in range(len(images))]

    def _blurred(self, grey: Float32Array, size: int) -> Float32Array:
        if not self.smooth:
            return grey
        sigma = size / _CELLS_PER_SIGMA
        return np.asarray(
            ndimage.gaussian_filter(grey, sigma, mode="nearest", radius=math.ceil(3 * sigma))
        )
