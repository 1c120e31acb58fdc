"""Which ways of mirroring and turning the images keep their labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array, Indices

_FOLDS, _MOST_TRIED = 3, 96
_MOST_LOST = 0.25  # Any change costs a little of what the features explain, such as by its light.
_STANDARD_ERRORS = 2


class Motion(NamedTuple):
    pose: int = 0
    angle: float = 0.0  # In radians.


class Symmetry(NamedTuple):
    in_words: str
    added: Motion  # What it allows beyond the one before.
    poses: tuple[int, ...]  # Tuning draws from these.
    views: tuple[int, ...]  # A prediction averages over these.
    most_angle: float = 0.0


_TURNS = (0, 3, 5, 6)
# Each includes those before it.
SYMMETRIES = {
    "none": Symmetry("neither mirrored nor turned", Motion(), (0,), (0,)),
    "mirror": Symmetry("mirrored left and right", Motion(1), (0, 1), (0, 1)),
    "flips": Symmetry("mirrored both ways", Motion(2), (0, 1, 2, 3), (0, 1, 2, 3)),
    "quarters": Symmetry("mirrored and turned by quarters", Motion(4), (*range(8),), _TURNS),
    "any": Symmetry(
        "mirrored and turned by any angle", Motion(0, np.pi / 4), (*range(8),), _TURNS, np.pi / 4
    ),
}


def find_symmetry(
    features: Float32Array,
    targets: Float64Array,
    groups: Indices,
    features_after: Callable[[Indices, Motion], Float32Array],
) -> str:
    """The widest under which a ridge regression on the images as they are still holds.

    Each changed image is scored by a regression that had not seen its group.
    """
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold

    if (n_groups := len(set(groups))) < 2:
        return "none"
    tried = np.unique(np.linspace(0, len(features) - 1, _MOST_TRIED).round().astype(int))
    ridge = float(features.var(axis=0).sum()) or 1.0
    folds = [
        (np.isin(tried, held), Ridge(ridge).fit(features[training], targets[training]))
        for training, held in GroupKFold(min(_FOLDS, n_groups)).split(groups, groups=groups)
    ]

    def errors(of_tried: Float32Array) -> Float64Array:
        predicted = np.zeros_like(targets[tried])
        for is_held, model in folds:
            predicted[is_held] = model.predict(of_tried).reshape(predicted.shape)[is_held]
        return np.asarray(((predicted - targets[tried]) ** 2).sum(axis=1))

    plain, (kept, *wider) = errors(features[tried]), SYMMETRIES
    explained = max(targets.var(axis=0).sum() - plain.mean(), 0)
    for name in wider:
        lost = errors(features_after(tried, SYMMETRIES[name].added)) - plain
        noise = _STANDARD_ERRORS * lost.std() / len(lost) ** 0.5
        if lost.mean() > max(_MOST_LOST * explained, noise):
            break
        kept = name
    return kept
