"""Whether an image is unlike anything in training.

An image's *profile* is the square root of its words' shares, from which the Hellinger distance
between two histograms follows. Its *strangeness* is that distance to the nearest training image,
plus a penalty if no class claims it strongly. The distance catches foreign images, and the penalty
some of those from a class that resembles the known ones. A high score earns no credit, because
noise or a blank image often lands far on one class's side.
"""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Doubles, Indices, Singles

# The share of ordinary images that the flag is allowed to mark.
FALSE_ALARMS = 0.05
# The distance that float32 rounding may put between an image and its twin.
_ROUNDING = 2e-3


class Familiar(NamedTuple):
    """The training images' profiles, and how strange a new image may be."""

    profiles: Singles
    threshold: float
    typical_score: float = 0.0
    score_weight: float = 0.0

    def is_unusual(self, profiles: Singles, top_scores: Array) -> Array:
        distances = _distances(profiles @ self.profiles.T)
        return np.asarray(distances + self.penalty(top_scores) > self.threshold)

    def penalty(self, top_scores: Array) -> Doubles:
        return np.asarray(self.score_weight * np.maximum(self.typical_score - top_scores, 0))


def learn_familiar(
    profiles: Singles, groups: Indices, held_out: tuple[Indices, Doubles] | None = None
) -> Familiar:
    """Measure how near each training image comes to one of another group.

    `held_out` names some images and their top scores from models that had not seen them. Without
    it there is no penalty: the scores of training images say nothing about new ones.
    """
    if len(np.unique(groups)) == 1:
        groups = np.arange(len(groups))
    strangeness = _distances(np.where(groups[:, None] != groups, profiles @ profiles.T, 0))
    familiar = Familiar(profiles, np.inf)
    if held_out is not None and held_out[1].std() > 1e-6:
        rows, top_scores = held_out
        weight = float(strangeness.std() / top_scores.std())  # So that both count alike.
        familiar = Familiar(profiles, np.inf, float(np.median(top_scores)), weight)
        strangeness = strangeness[rows] + familiar.penalty(top_scores)
    limit = np.quantile(strangeness, 1 - FALSE_ALARMS, method="weibull")
    return familiar._replace(threshold=float(limit) + _ROUNDING)


def _distances(similarities: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(1 - similarities.max(axis=-1), 0)))
