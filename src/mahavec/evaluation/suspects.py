"""The labels that held-out predictions doubt most."""

import math
from typing import NamedTuple

import numpy as np

from mahavec.evaluation.records import MethodPredictions

_SHARE = 0.1
_MISTAKES = 20  # A tenth of a small set is very few, so up to this many mistakes are listed too.
_LEAST_PROBABILITY = 1e-12


class Suspect(NamedTuple):
    """An image whose label may be wrong.

    Attributes
    ----------
    image : int
        Its index in the data.
    label : str
        The label that it was given.
    suggested : str
        The likeliest of the other classes.
    probability : float
        That class's probability, from models that had not seen the image. Without calibration it
        only ranks the classes.
    """

    image: int
    label: str
    suggested: str
    probability: float


def suspects_of(predictions: MethodPredictions, classes: list[str]) -> list[Suspect]:
    """Those whose own class lags furthest behind another come first. They index the audit."""
    if predictions.novelty is not None or len(classes) < 2:  # A detector knows no classes.
        return []
    images, owners = np.unique(predictions.images, return_inverse=True)
    chances = np.zeros((len(images), len(classes)))
    np.add.at(chances, owners, predictions.probabilities / np.bincount(owners)[owners, None])
    rows, truth = np.arange(len(images)), np.empty(len(images), np.int64)
    truth[owners] = predictions.truth
    own, others = chances[rows, truth], np.nan_to_num(chances, nan=-1)
    others[rows, truth] = -2
    suggested = others.argmax(axis=1)
    odds = (others[rows, suggested] + _LEAST_PROBABILITY) / (own + _LEAST_PROBABILITY)
    # A saved model may not know an image's class, and one that took a shortcut doubts the truth.
    judged = np.flatnonzero(~np.isnan(odds) & ~predictions.is_disputed[images])
    count = max(math.ceil(_SHARE * len(images)), min(int((odds[judged] > 1).sum()), _MISTAKES))
    return [
        Suspect(int(images[n]), classes[truth[n]], classes[suggested[n]], float(others[n].max()))
        for n in judged[np.argsort(-odds[judged], kind="stable")][:count]
    ]
