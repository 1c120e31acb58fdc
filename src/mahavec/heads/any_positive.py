"""The rule that one clearly positive tile or image decides, as a small lesion does in a scan.

A whole is judged by its part in which the class leads most. Platt's sigmoid, fitted on held-out
wholes, turns that lead into a probability, and so sets the threshold.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It imports each of its parts on first use.

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.heads.aggregation import WORST, TileScores
from mahavec.heads.calibration import fit_sigmoid
from mahavec.runtime.graph_values import Value
from mahavec.runtime.text import counted

Sigmoid = tuple[float, float]  # Its slope and its offset.


class AnyPositive(NamedTuple):
    code: int
    of_images: Sigmoid
    of_groups: Sigmoid
    n_groups: int  # So many were held out.

    @classmethod
    def fitted(
        cls, scores: TileScores, codes: Indices, groups: Indices, code: int
    ) -> "AnyPositive":
        """From held-out images. A group is positive if any of its images is."""
        leads, is_positive = highest_leads(scores, code), codes == code
        _, of_groups = WORST.novelty_by(leads, groups)
        has_positive = WORST.novelty_by(is_positive.astype(float), groups)[1] > 0
        if has_positive.all() or not has_positive.any():
            raise ValueError(
                "`any_positive` is set on held-out groups, and needs some with its class and some "
                "without. Add specimens, until there are three or more of each kind."
            )
        sigmoids = (_pair(leads, is_positive), _pair(of_groups, has_positive))
        return cls(code, *sigmoids, len(of_groups))

    def probabilities(
        self, usual: Float64Array, leads: Float64Array, of_groups: bool
    ) -> Float64Array:
        """The other classes share the rest as they do in the `usual` probabilities."""
        slope, offset = self.of_groups if of_groups else self.of_images
        chance = scipy.special.expit(slope * leads + offset)[:, None]
        is_own = np.arange(usual.shape[1]) == self.code
        others = np.where(is_own, 0, np.maximum(usual, np.finfo(float).tiny))
        rest = (1 - chance) * others / others.sum(axis=1, keepdims=True)
        return np.asarray(np.where(is_own, chance, rest))

    def in_graph(self, scores: Value, temperature: float, n_classes: int) -> Value:
        is_own, (slope, offset) = np.arange(n_classes) == self.code, self.of_images
        others = scores - scores.like(1e30 * is_own)
        chance = ((scores.take(self.code) - others.reduce("Max")) * slope + offset).op("Sigmoid")
        return chance * scores.like(is_own) + (others / temperature).op("Softmax") * (1 - chance)

    def promise(self, label: object) -> str:
        return (
            f"One clearly positive tile or image makes a specimen {label}. The threshold was set "
            f"on {counted(self.n_groups, 'held-out specimen')}, and suits specimens of their size."
        )


def highest_leads(scores: TileScores, code: int) -> Float64Array:
    """For each image, by how much the class leads the best other in any one tile."""
    leads = scores.values[:, code] - np.delete(scores.values, code, axis=1).max(axis=1)
    return WORST.novelty(leads, scores.owners, len(scores.problems))


def _pair(leads: Float64Array, flags: Array) -> Sigmoid:
    slope, offset = fit_sigmoid(leads, flags).tolist()
    return slope, offset
