"""The super vector."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.checks import check_number
from mahavec.core.codebook import Codebook
from mahavec.core.pooling import Totals
from mahavec.encoders.words import WordEncoder, typical_distances


@dataclass(repr=False, eq=False)
class SuperVector(WordEncoder):
    """For each word s·√p and Σz/(T√p), with p its share of the descriptors: K·(1 + r) numbers.

    That is √p times [s, the mean z]. Maximum pooling puts the largest z in place of the mean, and
    the sum is T times the average.

    Parameters
    ----------
    scale : float or None, default=None
        s. None takes the mean ‖z‖ to the nearest word, kept as `scale_`.
    {shared}
    """

    _: KW_ONLY
    pooling: str = "average"
    scale: float | None = None

    _order = 1
    _fitted_numbers = ("n_iter_", "scale_")

    def check_settings(self) -> None:
        super().check_settings()
        if self.scale is not None:
            check_number("scale", self.scale)

    def _adopt(self, codebook: Codebook, n_iter: int = 0, sample: Array | None = None) -> Self:
        self.scale_ = float(typical_distances(codebook, sample).mean())
        return super()._adopt(codebook, n_iter)

    def _has_weights(self) -> bool:
        return True

    def _blocks(self, rows: Array) -> tuple[Array, Array]:
        by_word = rows.reshape(len(rows), 1, len(self.codebook_.part), -1)
        return by_word[..., 0], by_word[..., 1:]

    def _pooled_weights(self, totals: Totals) -> Float64Array:
        return totals.mass  # The share p is a count under every pooling.

    def _write(self, totals: Totals, out: Float32Array) -> None:
        sizes = np.maximum(totals.sizes, 1)[:, None]
        weights = np.sqrt(totals.mass / sizes) * (sizes if self.pooling == "sum" else 1)
        constants, residuals = self._blocks(out)
        constants[:, 0] = weights * (self.scale_ if self.scale is None else self.scale)
        if self.pooling != "max":
            weights /= np.maximum(totals.mass, 1)
        np.multiply(totals.moments[:, 0], weights[..., None], out=residuals[:, 0])
