"""The vector of locally aggregated descriptors."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.core.checks import check_flag
from mahavec.core.pooling import Totals
from mahavec.encoders.traits import Traits
from mahavec.encoders.words import WordEncoder
from mahavec.runtime.graph_values import Value


@dataclass(repr=False, eq=False)
class VLAD(WordEncoder):
    """Σz over the descriptors nearest to each word: K·r numbers.

    Parameters
    ----------
    normalize_words : bool, default=False
        Scale each word's block to unit length, after the power, as VLFeat does. One texture that
        fills the image then cannot drown the others.
    {shared}
    """

    _: KW_ONLY
    normalize_words: bool = False

    _order = 1

    def check_settings(self) -> None:
        super().check_settings()
        check_flag("normalize_words", self.normalize_words)

    def _is_fragile(self) -> bool:
        return bool(self.normalize_words) or super()._is_fragile()

    def _traits(self) -> Traits:
        traits = super()._traits()
        is_plain = traits.n_words == self.power == 1 and self.pooling != "max" and not self.pyramid
        return traits._replace(in_graph=self._in_graph if is_plain and self.normalize else None)

    def _in_graph(self, values: Value) -> tuple[Value, Value]:
        """With one word, this is the mean descriptor's direction from that."""
        book = self.codebook_
        vector = (values.reduce("Mean", 0) - book.center) @ book.whitening[0].T - book.means[0]
        return vector.unit(), vector.like([1])

    def _write(self, totals: Totals, out: Float32Array) -> None:
        residuals, divisors = totals.moments[:, 0], self._divisors(totals)
        if self.normalize_words:  # The length that each block will have once the power is taken.
            divisors = (np.abs(residuals) ** (2 * self.power)).sum(axis=2) ** (0.5 / self.power)
        scales = 1 / np.where(divisors > 0, divisors, 1)
        np.multiply(residuals, scales[..., None], out=out.reshape(residuals.shape))
