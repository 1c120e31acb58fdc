"""The head for classes that have an order.

One regression f predicts the rank. On new images it shrinks towards the mean, so that rank k lies
about mₖ = a·(k − mean), with the slope a from held-out images. The score mₖf − mₖ²/2 is highest for
the nearest grade, and is linear in the vector. So all that holds for classes holds for grades.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.datasets.targets import GRADE, as_numbers, is_number
from mahavec.embedding.embedding import Facts
from mahavec.heads.classes import ClassHead, ClassLearner
from mahavec.heads.learner import TrainingVectors
from mahavec.heads.linear import LinearSVM
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.ridge import fit_regression
from mahavec.tuning.examples import Objective

_LEAST_SLOPE = 0.05  # Where the images say nothing of the grade, the slope may be 0 or less.


@dataclass(frozen=True, eq=False)
class GradeHead(ClassHead):
    order: list[str] = field(default_factory=list)

    target, activity = GRADE, "Grading"

    @property
    def grade_values(self) -> Float64Array:
        """Grades that are numbers stand for themselves. Others count from 0."""
        if all(map(is_number, self.order)):
            return as_numbers(self.classes.astype(str))
        return ranks_of(self.classes, self.order)

    def facts(self, rate: float) -> Facts:
        grades = " < ".join(self.order)
        return [("gives", f"a grade, by ridge regression: {grades}"), *super().facts(rate)[1:]]

    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        return [*super().columns(top, unsure_below), "expected_grade"]

    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        cells = super().cells(answers, index, unsure_below)
        return cells and cells | {"expected_grade": float(answers.expected_grades[index])}


@dataclass
class GradeLearner(ClassLearner):
    order: list[str] = field(default_factory=list)

    def objective(self, labels: Array) -> Objective:
        return Objective.of_values(ranks_of(labels, self.order))

    def fit(self, data: TrainingVectors) -> LinearSVM:
        ranks, weights = ranks_of(data.labels, self.order), self.weights_of(data) * data.weights
        centre = np.average(ranks, weights=weights)
        rank, slope = fit_regression(data.vectors, data.rows, ranks - centre, weights, data.groups)
        means = max(slope, _LEAST_SLOPE) * (ranks_of(self.classes, self.order) - centre)
        coef, intercept = means[:, None] * rank.coef, means * rank.intercept - means**2 / 2
        if len(means) == 2:
            coef, intercept = np.diff(coef, axis=0) / 2, np.diff(intercept) / 2
        return LinearSVM(coef.astype(np.float32), intercept, self.cost)

    def head(self, linear: LinearSVM, novelty: NoveltyScorer, labels: Array) -> GradeHead:
        return GradeHead(linear, novelty, *np.unique(labels, return_counts=True), order=self.order)


def ranks_of(labels: Any, order: list[str]) -> Float64Array:
    """NaN for a label that is no grade."""
    ranks = {grade: rank for rank, grade in enumerate(order)}
    return np.array([ranks.get(str(label), np.nan) for label in labels], np.float64)
