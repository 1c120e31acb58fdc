"""Linear functions from vectors to scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array


def positive_classes(n_classes: int) -> range:
    """The class that each binary SVM is positive for: every class, or of two only the second."""
    return range(n_classes) if n_classes > 2 else range(1, 2)


class Linear(NamedTuple):
    coef: Float32Array  # A row for each score.
    intercept: Float64Array

    def scores(self, vectors: Float32Array) -> Float64Array:
        return np.asarray(vectors @ self.coef.T + self.intercept)

    def of_class(self, code: int) -> tuple[Float64Array, float]:
        return self.coef[code].astype(np.float64), float(self.intercept[code])


class LinearSVM(NamedTuple):
    """One against the rest."""

    coef: Float32Array  # A row for each binary SVM.
    intercept: Float64Array
    cost: float

    def scores(self, vectors: Float32Array) -> Float64Array:
        """A column for each class, for one vector or for a row each."""
        scores = vectors @ self.coef.T + self.intercept
        return np.concatenate([-scores, scores], axis=-1) if len(self.coef) == 1 else scores

    def of_class(self, code: int) -> tuple[Float64Array, float]:
        """The weights and the bias of one class. Of two, the first is the second's opposite."""
        row, sign = (code, 1) if len(self.coef) > 1 else (0, 2 * code - 1)
        return sign * self.coef[row].astype(np.float64), sign * float(self.intercept[row])


def mean_of(members: Sequence[Any]) -> Any:
    """The mean of the members' scores, for their vectors joined and divided by √n."""
    coef = np.float32(1 / len(members) ** 0.5) * np.hstack([each.coef for each in members])
    intercept = np.mean([each.intercept for each in members], axis=0)
    return members[0]._replace(coef=coef, intercept=intercept)
