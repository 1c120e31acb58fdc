"""Scores to probabilities, by a temperature or a sigmoid that is learned on held-out images."""

from typing import NamedTuple

import numpy as np
import scipy  # It imports each of its parts on first use.

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.preprocessing.groups import class_preserving_folds

UNCALIBRATED = (
    "this model is not calibrated, so its confidences are only a ranking, and the rate at which it "
    "marks ordinary images as unusual is only rough."
)
_N_FOLDS = 3
_LEAST_STEEPNESS = 0.01  # A higher score never gives a lower probability.
# This many independent groups determine one number well, and a further fold may cost a training.
_ENOUGH_GROUPS = 200


class Calibration(NamedTuple):
    """The default is the middle of what the folds find on the public sets, which is 0.1 to 1."""

    temperature: float = 0.3
    tile_temperature: float = 0.3
    held_out: int = 0  # How many images the temperatures rest on.


def held_out_folds(
    codes: Indices, groups: Indices, seed: int, every: bool = False
) -> list[Indices]:
    """Images to hold out in turn: enough for a temperature, or else `every` one that can be."""
    folds: list[Indices] = []
    for held in class_preserving_folds(codes, groups, _N_FOLDS, seed):
        if every or sum(len(set(groups[fold])) for fold in folds) < _ENOUGH_GROUPS:
            folds.append(held)
    return folds


def fit_temperature(scores: Float64Array, codes: Indices) -> float:
    """The temperature under which softmax(scores / temperature) best predicts `codes`.

    As in Platt's method, n images support a certainty of only (n + 1)/(n + 2), which keeps the
    temperature above zero when every image is right.
    """
    n_images, n_classes = scores.shape
    targets = np.full(scores.shape, 1 / (n_images + 2) / (n_classes - 1))
    targets[np.arange(n_images), codes] = (n_images + 1) / (n_images + 2)

    def loss(log_temperature: float) -> float:
        return -float(
            (targets * scipy.special.log_softmax(scores / np.exp(log_temperature), 1)).sum()
        )

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-8, 5), method="bounded").x))


def probabilities(scores: Float64Array, temperature: float) -> Float64Array:
    return np.asarray(scipy.special.softmax(scores / temperature, axis=1))


def fit_sigmoid(scores: Float64Array, flags: Array) -> Float64Array:
    """Platt's method, in which n images support a certainty of only (n + 1)/(n + 2)."""
    targets = np.where(flags, 1 - 1 / (flags.sum() + 2), 1 / ((~flags).sum() + 2))
    inputs = np.column_stack([scores, np.ones(len(scores))])

    def loss(sigmoid: Float64Array) -> tuple[float, Float64Array]:
        logits = inputs @ sigmoid
        gradient = (scipy.special.expit(logits) - targets) @ inputs
        return float((np.logaddexp(0, logits) - targets * logits).sum()), gradient

    bounds = [(_LEAST_STEEPNESS, None), (None, None)]
    return np.asarray(scipy.optimize.minimize(loss, [1, 0], jac=True, bounds=bounds).x)
