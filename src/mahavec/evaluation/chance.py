"""Results that are far worse than guessing, which points to the labels or to a shortcut."""

import numpy as np
from scipy.special import bdtr, ndtr

from mahavec.evaluation.operating_points import area_under_curve
from mahavec.evaluation.records import MethodPredictions
from mahavec.runtime.text import percent

_UNLIKELY = 0.025  # As at one end of a 95% interval.
_FAR_BELOW = 0.6  # A share of what guessing gives.


def below_chance(name: str, predictions: MethodPredictions) -> list[str]:
    """A warning, if the method's answers are turned the wrong way."""
    if predictions.novelty is not None:
        return _of_a_detector(predictions)
    chance = 1 / len(np.union1d(predictions.truth, predictions.predicted))
    accuracy, n_images = float(predictions.right.mean()), len(set(predictions.images))
    if (
        accuracy > _FAR_BELOW * chance
        or bdtr(round(accuracy * n_images), n_images, chance) > _UNLIKELY
    ):
        return []
    return [
        f"The method {name} is far below chance: {percent(accuracy)}, where guessing gives "
        f"{percent(chance)}. Labels may be swapped, or the model has learned something that goes "
        "with the class in training and against it in the test, such as the specimen or the "
        "microscope. With few groups, labels that mean nothing give this too."
    ]


def _of_a_detector(predictions: MethodPredictions) -> list[str]:
    if (auc := area_under_curve(predictions)) is None or auc > _FAR_BELOW / 2:
        return []
    n, m = np.bincount(predictions.truth)
    if ndtr((auc - 0.5) / np.sqrt((n + m + 1) / (12 * n * m))) > _UNLIKELY:  # Mann and Whitney's.
        return []
    return [
        f"The AUROC of {auc:.3f} is far below chance, which is a half: the good images depart more "
        "than the others. Check `good_label`, and that the model learned from good images."
    ]
