"""What other thresholds would give: the ROC curve, the area under it, and some of its points."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from mahavec.core.arrays import Float64Array, Indices
from mahavec.datasets.good_images import GOOD
from mahavec.evaluation.records import MethodPredictions

_RECALLS = (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)


class Curve(NamedTuple):
    """The counts at each threshold, from the strictest on."""

    label: str  # The class to be found.
    found: Indices
    false_alarms: Indices
    reached: tuple[int, int]  # What the model's own decision found, and its false alarms.

    def corners(self) -> list[tuple[int, int]]:
        """The counts where the curve turns, which suffice to draw it."""
        up, across = np.diff(self.found), np.diff(self.false_alarms)
        turns = [True, *(up[1:] * across[:-1] != up[:-1] * across[1:]), True]
        return list(zip(self.found[turns].tolist(), self.false_alarms[turns].tolist(), strict=True))

    def points(self) -> list[tuple[int, int]]:
        """For some recalls, the images found and the fewest false alarms that this takes."""
        firsts = np.searchsorted(self.found, np.multiply(_RECALLS, self.found[-1]) - 1e-9)
        costs = np.unique([0, *self.false_alarms[firsts]])
        lasts = np.searchsorted(self.false_alarms, costs, side="right") - 1
        return list(zip(self.found[lasts].tolist(), costs.tolist(), strict=True))


def _ranking(predictions: MethodPredictions, code: int) -> Float64Array:
    """A model that lacks the class ranks it last."""
    return np.nan_to_num(predictions.probabilities[:, code], nan=-1)


def area_under_curve(predictions: MethodPredictions) -> float | None:
    """The mean over the classes, each against the rest."""
    if len(codes := np.unique(predictions.truth)) < 2 or not predictions.has_ranking:
        return None
    if predictions.probabilities.shape[1] == 2:
        codes = codes[1:]
    return float(
        np.mean([roc_auc_score(predictions.truth == c, _ranking(predictions, c)) for c in codes])
    )


def curve_of(predictions: MethodPredictions, classes: list[str]) -> Curve | None:
    """For two classes, or for the one that the model seeks."""
    code = _class_to_find(predictions, classes)
    if code is None or not predictions.has_ranking or len(np.unique(predictions.truth == code)) < 2:
        return None
    own, flagged = predictions.truth == code, predictions.predicted == code
    false_alarms, found, _ = roc_curve(own, _ranking(predictions, code), drop_intermediate=False)
    return Curve(
        classes[code],
        np.rint(found * own.sum()).astype(np.int64),
        np.rint(false_alarms * (~own).sum()).astype(np.int64),
        (int((flagged & own).sum()), int((flagged & ~own).sum())),
    )


def _class_to_find(predictions: MethodPredictions, classes: list[str]) -> int | None:
    """Of two classes, the one that is not called good, or else the rarer."""
    if predictions.positive_class is not None or len(classes) != 2:
        return predictions.positive_class
    counts = np.bincount(predictions.truth, minlength=2)
    return min((1, 0), key=lambda code: (classes[code].casefold() == GOOD, counts[code]))
