"""Leaning towards one class, so that a chosen share of it is found."""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.heads.thresholds import FALSE_ALARMS, ConformalScores, groups_for, groups_to_prove

_TOLERANCE = 1e-4  # An image on the threshold must not be lost to rounding.


class Decision(NamedTuple):
    """The class wins wherever its score, with `offset` added, is the highest."""

    code: int
    recall: float  # This is what was asked for.
    offset: float
    held_out: ConformalScores  # By how much each of its images trailed the best other class.
    false_alarms: float  # The share of other images that it can be expected to take for the class.

    def offsets(self, n_classes: int) -> Float64Array:
        return np.where(np.arange(n_classes) == self.code, self.offset, 0.0)

    @property
    def is_promised(self) -> bool:
        return self.held_out.suffices_for(1 - self.recall)

    def promise(self, label: object) -> str:
        missed, asked = 1 - self.recall, f"{100 * self.recall:g}%"
        expected, at_most = self.held_out.promise(missed)
        basis = f"The decision for {label} rests on {self.held_out.described('image')} of it"
        outlook = (
            f"Expect to find at least {1 - expected:.1%}, and with 95% confidence "
            f"{1 - at_most:.1%}. The price is about {self.false_alarms:.1%} false alarms: other "
            f"images that are taken for {label}."
        )
        if self.is_promised:
            return f"{basis}. {outlook}"
        return (
            f"{basis}, too few to promise a recall of {asked}. {outlook} It takes "
            f"{groups_for(missed):,} independent images of {label} to expect {asked}, and "
            f"{groups_to_prove(missed):,} to prove it."
        )


def decide(
    scores: Float64Array, codes: Indices, groups: Indices, code: int, recall: float
) -> Decision:
    """From held-out images' scores. A class that is found often enough anyway keeps its scores."""
    trailing, own = np.delete(scores, code, axis=1).max(axis=1) - scores[:, code], codes == code
    held_out, others = ConformalScores.of(trailing[own], groups[own]), trailing[~own]
    offset = held_out.threshold(1 - recall) + _TOLERANCE
    beyond = others[others > offset + _TOLERANCE]
    if not held_out.suffices_for(1 - recall) and len(beyond):
        # Too few images have not shown the worst case, so use the gap before the next image of
        # another class. Only half of it, if the others are too few to show where they begin.
        end, known = (
            float(beyond.min()) - _TOLERANCE,
            len(set(groups[~own])) >= groups_for(FALSE_ALARMS),
        )
        offset = end if known else (offset + end) / 2
    offset = max(offset, 0.0)
    # Conformal estimate: of the n + 1 gaps around n held-out scores, those up to the offset.
    false_alarms = ((others < offset).sum() + 1) / (len(others) + 1)
    return Decision(code, recall, offset, held_out, float(false_alarms))
