"""The learning curve: the same test images, under models that had fewer training images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.evaluation import statistics
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.splits import Split
from mahavec.runtime.text import percent

_SHARES = (1 / 8, 1 / 4, 1 / 2)
_LEAST_GROWTH = 1.2  # Where groups are few, two shares may come to nearly the same images.
_WORTH_HAVING = 0.03  # A gain that is surely under this counts as none.


class LearningPoint(NamedTuple):
    """One point of a learning curve.

    Attributes
    ----------
    n_images : int
        The training images of a split, on average.
    accuracy : float
        Over the test images of all splits.
    interval : (low, high)
        Its 95% interval, respecting groups.
    """

    n_images: int
    accuracy: float
    interval: tuple[float, float]


def smaller_splits(
    splits: list[Split], labels: Array, groups: Indices, seed: int
) -> list[list[Split]]:
    """For each of some rising sizes, every split with only some of its training groups."""
    codes = np.unique(labels, return_inverse=True)[1]
    nested = [
        _nested(split, codes, groups, np.random.default_rng([seed, number]))
        for number, split in enumerate(splits)
    ]
    sizes = [splits]
    for smaller in reversed(list(zip(*nested, strict=True))):
        if _LEAST_GROWTH * _mean_size(smaller) <= _mean_size(sizes[0]):
            sizes.insert(0, list(smaller))
    return sizes[:-1]


def _nested(split: Split, codes: Indices, groups: Indices, rng: np.random.Generator) -> list[Split]:
    """Each holds the one before. Whole groups are added until every class has its share."""
    own = np.unique(groups[split.train], return_inverse=True)[1]
    members = np.zeros((own.max() + 1, codes.max() + 1), np.int64)
    np.add.at(members, (own, codes[split.train]), 1)
    order, taken = rng.permutation(len(members)), np.zeros(len(members), bool)
    found, counts = [], np.zeros_like(members[0])
    for share in _SHARES:
        wanted = share * members.sum(axis=0)
        for group in order[~taken[order]]:
            if members[group][counts < wanted].any():
                taken[group], counts = True, counts + members[group]
        found.append(Split(split.train[taken[own]], split.test))
    return found


def _mean_size(splits: Sequence[Split]) -> int:
    return round(np.mean([len(split.train) for split in splits]))


def learning_curve_of(predictions: MethodPredictions) -> list[LearningPoint]:
    if predictions.smaller is None:
        return []
    return [
        LearningPoint(
            _mean_size([outcome.split for outcome in each.outcomes]),
            float(each.right.mean()),
            each.interval(),
        )
        for each in (*predictions.smaller, predictions)
    ]


def trend(predictions: MethodPredictions) -> str:
    """Whether the curve is still rising, judged by its last step."""
    if not predictions.smaller:
        return "The training images are too few, or in too few groups, to try fewer."
    before, after = learning_curve_of(predictions)[-2:]
    gains = predictions.right.astype(float) - predictions.smaller[-1].right
    low, high = statistics.gain_interval(gains, predictions.audit.groups[predictions.images])
    if low > 0:
        verdict = "It is still rising, so more labelled images should help."
    elif after.interval[0] <= np.bincount(predictions.truth).max() / len(predictions.truth):
        verdict = "It is not yet clearly better than guessing, so the curve tells nothing."
    elif high < _WORTH_HAVING or before.accuracy > 1 - _WORTH_HAVING:
        verdict = "It has levelled off, so more images of the same kind would add little."
    else:
        verdict = "It is not clearly rising, but a gain cannot be ruled out with so few images."
    return (
        f"From {before.n_images:,} to {after.n_images:,} training images, the accuracy went from "
        f"{percent(before.accuracy)} to {percent(after.accuracy)}: {100 * gains.mean():+.1f} "
        f"points (95% interval {100 * low:+.1f} to {100 * high:+.1f}). {verdict}"
    )
