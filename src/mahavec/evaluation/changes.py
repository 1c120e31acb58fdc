"""What a new model does better and worse than an old one, on the same test images."""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float64Array
from mahavec.datasets.targets import CLASS, NUMBER, flag_matrix
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.statistics import gain_interval, sign_flip_test


class Change(NamedTuple):
    """A model's test beside that of the model that it is scored `against`.

    Attributes
    ----------
    measure : {"accuracy", "mean_error"}
        The second is for a number. With several labels, an image is right if all of them are.
    old, new : float
        That measure of each model, on the images that trained neither.
    low, high : float
        The 95% interval of `new - old`, which counts each group as one case.
    p : float
        The chance of so large a difference, were the models alike.
    mended, broken : list of str
        The images, or the groups, that the new model gets right and the old one wrong; and the
        reverse. For a number, those whose error fell and rose, the most first.
    """

    measure: str
    old: float
    new: float
    low: float
    high: float
    p: float
    mended: list[str]
    broken: list[str]


def change_between(old: MethodPredictions, new: MethodPredictions) -> Change:
    before, after = _figures(old), _figures(new)
    is_number, groups = new.audit.data.target == NUMBER, new.audit.groups[new.images]
    unit = float(np.abs(after - before).max()) or 1.0
    low, high = gain_interval((after - before) / unit, groups)
    gains = before - after if is_number else after - before

    def names(sizes: Float64Array) -> list[str]:
        rows = np.argsort(-sizes, kind="stable")[: np.sum(sizes > 0)]
        return [new.name_of(image) for image in new.images[rows]]

    return Change(
        "mean_error" if is_number else "accuracy",
        float(before.mean()),
        float(after.mean()),
        low * unit,
        high * unit,
        sign_flip_test(gains, groups),
        names(gains),
        names(-gains),
    )


def _figures(found: MethodPredictions) -> Float64Array:
    """For each prediction, its error if it is a number; and otherwise 1 if it is right."""
    target, truths = found.audit.data.target, found.audit.data.labels[found.images]
    if target == NUMBER:
        return np.asarray(np.abs(found.probabilities[:, 0] - truths))
    if target == CLASS:
        return found.right.astype(np.float64)
    return np.asarray(((found.probabilities > 0.5) == flag_matrix(truths)).all(axis=1), np.float64)
