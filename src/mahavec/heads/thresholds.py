"""Thresholds that are set on held-out images, and what they can promise of new ones.

These are conformal quantiles. New scores exceed the k-th highest of n held-out ones at the rate
k/(n + 1) on average, and that rate has the distribution Beta(k, n + 1 − k).
"""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import special

from mahavec.core.arrays import Array, Float64Array
from mahavec.runtime.text import counted

FALSE_ALARMS = 0.05  # The default share of ordinary images that a flag may mark.
_CONFIDENCE = 0.95
_ROUNDING = 1e-9


def check_rate(name: str, value: object, example: float) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{name} must be a share between 0 and 1, such as {example:g} for {example:.0%}; "
            f"got {value!r}."
        )


class Promise(NamedTuple):
    """How often new images will pass a threshold."""

    expected: float
    at_most: float  # This holds with 95% confidence.


class ConformalScores(NamedTuple):
    """The scores of images that the model which scored them had not seen."""

    scores: Float64Array  # They descend.
    weights: Float64Array  # Those of each group add up to 1, so that a large group decides no more.

    @classmethod
    def of(cls, scores: Float64Array, groups: Array) -> "ConformalScores":
        _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], 1 / sizes[members[order]])

    @property
    def n_groups(self) -> int:
        return round(float(self.weights.sum()))

    def suffices_for(self, rate: float) -> bool:
        """The images of one group may all agree, so only the groups count."""
        return self.n_groups >= groups_for(rate)

    def threshold(self, rate: float) -> float:
        """New scores exceed it at no more than `rate`. Of too few scores, it is the highest."""
        return float(self.scores[self._rank(rate) - 1])

    def promise(self, rate: float) -> Promise:
        gaps = self.n_groups + 1
        expected = max(float(self.weights[: self._rank(rate)].sum()), 1) / gaps
        at_most = special.betaincinv(expected * gaps, (1 - expected) * gaps, _CONFIDENCE)
        return Promise(expected, float(at_most))

    def described(self, noun: str) -> str:
        """Such as "24 held-out good images in 3 groups"."""
        grouped = self.n_groups < len(self.scores)
        groups = f" in {counted(self.n_groups, 'group')}" if grouped else ""
        return counted(len(self.scores), f"held-out {noun}") + groups

    def _rank(self, rate: float) -> int:
        allowed = rate * (self.n_groups + 1) + _ROUNDING
        rank = int(np.searchsorted(np.cumsum(self.weights), allowed, side="right"))
        return max(rank, 1) if self.suffices_for(rate) else 1


class GroupConformalScores(NamedTuple):
    """The highest score in each held-out group, and how many images a group had on average."""

    highest: ConformalScores
    size: float  # It is infinite if that is not known, and `highest` then holds single images.

    def rate_for(self, rate: float, n_images: int) -> float:
        """A larger group has more chances to be flagged. This is Bonferroni's correction."""
        return rate * min(1, self.size / n_images)


def groups_for(rate: float) -> int:
    """The fewest that keep a rate on average."""
    return max(1, math.ceil(1 / rate - 1 - _ROUNDING))


def groups_to_prove(rate: float) -> int:
    """The fewest that show, with 95% confidence and if none of them fails, that a rate is kept."""
    return math.ceil(math.log(1 - _CONFIDENCE) / math.log1p(-rate))


def false_alarm_promise(held_out: ConformalScores, rate: float, noun: str) -> str:
    expected, at_most = held_out.promise(rate)
    basis = f"The threshold rests on {held_out.described(noun)}"
    outlook = f"{expected:.1%} false alarms, and with 95% confidence under {at_most:.1%}."
    if held_out.suffices_for(rate):
        return f"{basis}. Expect up to {outlook}"
    return (
        f"{basis}, too few to promise {100 * rate:g}% false alarms. It lies at the highest of "
        f"them: expect up to {outlook} That rate takes {groups_for(rate):,} independent images."
    )
