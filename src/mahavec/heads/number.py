"""The head that gives each image a number, with a range that holds nine new values in ten.

The range is conformal. Held-out errors are divided by the error that is usual at their predicted
value, and their quantile is then scaled back for each new value.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.datasets.targets import NUMBER
from mahavec.embedding.embedding import Facts
from mahavec.heads.aggregation import TileScores
from mahavec.heads.head import Verdict
from mahavec.heads.learner import HeldOutImages, Learner, TrainingVectors
from mahavec.heads.linear import Linear
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.ridge import fit_regression
from mahavec.heads.testing import LabelledImages, SplitPredictions
from mahavec.heads.thresholds import ConformalScores, groups_for
from mahavec.heads.vector_head import Assessment, Legend, Outputs, VectorHead
from mahavec.runtime.graph_values import Value
from mahavec.runtime.text import significant
from mahavec.tuning.examples import Objective

COVERAGE = 0.9
_LEAST_SPREAD = 0.25  # No value's usual error is taken to be under this share of the mean error.


class Estimates(Assessment):
    """What `ImageRegressor.assess` finds, with an entry for each image.

    Attributes
    ----------
    values : array of shape (n_images,)
        The predicted number, or NaN where there is a problem. It is never negative if no training
        value was.
    low, high : arrays of shape (n_images,)
        A range that holds the true value for 90% of new images of the same kind. They are infinite
        if under nine groups could be held out in training.
    unusual, novelty, problems : arrays of shape (n_images,)
        As in `Predictions`.
    tiles : namespace
        The same arrays for single tiles, with their `image_indices` and `boxes`. The ranges were
        set on whole images, and promise nothing for a tile.
    """

    values: Float64Array
    low: Float64Array
    high: Float64Array


@dataclass(frozen=True, eq=False)
class NumberHead(VectorHead):
    least: float  # 0, or else minus infinity.
    # A value v is within max(base + slope·v, floor) of the truth. These are the three in order.
    reach: tuple[float, float, float] = (0, 0, np.inf)

    target, activity, kind, can_map = NUMBER, "Measuring", "a model of a number", False

    @property
    def is_calibrated(self) -> bool:
        return bool(np.isfinite(self.reach[2]))

    @property
    def caveats(self) -> list[str]:
        if self.is_calibrated:
            return []
        return [
            f"This model gives no ranges, since it takes {groups_for(1 - COVERAGE)} independent "
            "images or groups to set them. Add images of other specimens."
        ]

    def outputs(self, scores: Float64Array) -> Outputs:
        values, (base, slope, floor) = np.maximum(scores[:, 0], self.least), self.reach
        reach = np.maximum(base + slope * values, floor)
        low = np.maximum(values - reach, self.least)
        return {"values": values, "low": low, "high": values + reach}

    def outputs_in_graph(self, scores: Value) -> dict[str, Value]:
        value, (base, slope, floor) = scores.take(0).maximum(self.least), self.reach
        reach = (base + slope * value).maximum(floor)
        return {"value": value, "low": (value - reach).maximum(self.least), "high": value + reach}

    def assess(self, scores: TileScores, rate: float) -> Estimates:
        return Estimates(self, scores, self.novelty.thresholds(rate))

    def to_measure(self, answers: Estimates, test: LabelledImages) -> SplitPredictions:
        outputs = np.column_stack([answers.values, answers.low, answers.high])
        return SplitPredictions.without_classes(outputs, answers.unusual)

    def legend(self, label: str, was_asked_for: bool) -> Legend:
        if was_asked_for:
            self.check_has_classes("label")
        return Legend(
            "What raises and lowers it", ("raises it", "lowers it"), "What raises and lowers that"
        )

    def facts(self, rate: float) -> Facts:
        ranges = f"with a {COVERAGE:.0%} range" if self.is_calibrated else "without a range"
        return [("gives", f"a number, by ridge regression, {ranges}")]

    def summary(self, rate: float) -> dict[str, Any]:
        return {"calibrated": self.is_calibrated}

    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        if top > 1 or unsure_below is not None:
            self.check_has_classes("top", "unsure_below")
        return ["value", "low", "high", "unusual"]

    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        if np.isnan(value := answers.values[index]):
            return {}
        numbers = {"value": value}
        if self.is_calibrated:
            numbers |= {"low": answers.low[index], "high": answers.high[index]}
        # Each is rounded far more finely than the narrowest range.
        finest = self.reach[2] if self.is_calibrated else 1e-5 * abs(value)
        digits = 3 - int(np.floor(np.log10(finest or 1)))
        cells = {name: Measured(round(number, digits)) for name, number in numbers.items()}
        return {**cells, "unusual": bool(answers.unusual[index])}

    def in_words(self, answers: Estimates) -> str:
        return f"Predicted {self.verdict(answers, 0).caption}."

    def verdict(self, answers: Estimates, rate: float) -> Verdict:
        value, low, high = (significant(x[0]) for x in (answers.values, answers.low, answers.high))
        caption = value + f" ({low} to {high})" * self.is_calibrated
        return Verdict(
            "values", -answers.novelty[0], caption, ["unusual"] * int(answers.unusual[0])
        )

    def key(self, rate: float) -> str:
        return "The images that are least like the training's count as the least sure."


class Measured(float):
    """A cell in the user's own unit, which a fixed number of decimals might round to nothing."""


class NumberLearner(Learner):
    holds_out_all, gives_confidences = True, False
    merit = ("Mean error", ".4g")

    def objective(self, labels: Array) -> Objective:
        return Objective.of_values(labels)

    def merits(self, head: NumberHead, held: HeldOutImages) -> Float64Array:
        return np.asarray(-np.abs(head.outputs(held.scores.means())["values"] - held.labels))

    def fit(self, data: TrainingVectors) -> Linear:
        return fit_regression(data.vectors, data.rows, data.labels, data.weights, data.groups)[0]

    def head(self, linear: Linear, novelty: NoveltyScorer, labels: Array) -> NumberHead:
        return NumberHead(linear, novelty, np.array(["value"]), 0 if labels.min() >= 0 else -np.inf)

    def calibrated(self, head: NumberHead, held: HeldOutImages) -> NumberHead:
        if len(np.unique(held.groups)) < groups_for(1 - COVERAGE):
            return head
        values = head.outputs(held.scores.means())["values"]
        errors, centred = np.abs(values - held.labels), values - values.mean()
        slope = centred @ errors / (centred @ centred or 1)
        base, floor = errors.mean() - slope * values.mean(), _LEAST_SPREAD * errors.mean() or 1
        scaled = errors / np.maximum(base + slope * values, floor)
        factor = ConformalScores.of(scaled, held.groups).threshold(1 - COVERAGE)
        return replace(head, reach=(factor * base, factor * slope, factor * floor))
