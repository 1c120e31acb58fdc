"""The head that gives each image any number of labels: an SVM and Platt's sigmoid for each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # It imports each of its parts on first use.

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.dataset import Dataset, relabelled
from mahavec.datasets.targets import LABELS, flag_matrix, label_names, named_as
from mahavec.embedding.embedding import Facts
from mahavec.heads.aggregation import TileScores
from mahavec.heads.calibration import UNCALIBRATED, Calibration, fit_sigmoid
from mahavec.heads.classes import SVMLearner
from mahavec.heads.head import Verdict
from mahavec.heads.learner import HeldOutImages, TrainingVectors
from mahavec.heads.linear import Linear
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.testing import LabelledImages, SplitPredictions
from mahavec.heads.vector_head import Assessment, Outputs, VectorHead
from mahavec.runtime.graph_values import Value
from mahavec.runtime.text import joined, some_of
from mahavec.tuning.examples import Objective

_STEEPNESS = 2 / Calibration().temperature


class LabelPredictions(Assessment):
    """What `ImageClassifier.assess` finds, if it was fitted on several labels an image.

    Attributes
    ----------
    probabilities : array of shape (n_images, n_labels)
        That each of the model's `classes_` applies, or NaN where there is a problem.
    labels : array of shape (n_images, n_labels)
        1 where that probability is over a half, and otherwise 0.
    unusual, novelty, problems : arrays of shape (n_images,)
        As in `Predictions`.
    tiles : namespace
        The same arrays for single tiles, with their `image_indices` and `boxes`.
    """

    probabilities: Float64Array
    labels: Indices


@dataclass(frozen=True, eq=False)
class LabelsHead(VectorHead):
    class_counts: Indices
    sigmoids: Float64Array  # Each label's steepness in one row, and its shift in the next.
    held_out: int = 0  # How many images those rest on.

    target, activity, kind, can_map = LABELS, "Labelling", "a model of several labels", False

    @property
    def is_calibrated(self) -> bool:
        return self.held_out > 0

    @property
    def caveats(self) -> list[str]:
        return [] if self.is_calibrated else [UNCALIBRATED]

    def outputs(self, scores: Float64Array) -> Outputs:
        chances = scipy.special.expit(self.sigmoids[0] * scores + self.sigmoids[1])
        return {"probabilities": chances, "labels": (chances > 0.5).astype(np.int64)}

    def outputs_in_graph(self, scores: Value) -> dict[str, Value]:
        chances = (self.sigmoids[0] * scores + self.sigmoids[1]).op("Sigmoid")
        return {"probabilities": chances, "labels": chances > 0.5}

    def assess(self, scores: TileScores, rate: float) -> LabelPredictions:
        return LabelPredictions(self, scores, self.novelty.thresholds(rate))

    def test_images(self, data: Dataset, good_label: Any) -> LabelledImages:
        known = super().test_images(data, good_label).classes
        data, warnings = relabelled(data, named_as(data.labels, known)), []
        if untested := [name for name in known if name not in label_names(data.labels)]:
            warnings.append(
                f"The test set lacks these labels, so they are not tested: {some_of(untested)}."
            )
        return LabelledImages(data, known, warnings)

    def to_measure(self, answers: LabelPredictions, test: LabelledImages) -> SplitPredictions:
        columns = list(map(list(map(str, self.classes)).index, test.classes))
        return SplitPredictions.without_classes(answers.probabilities[:, columns], answers.unusual)

    def facts(self, rate: float) -> Facts:
        calibrated = f"calibrated on {self.held_out} held-out images"
        return [
            ("gives", "any of the labels, by a linear SVM for each"),
            ("confidence", calibrated if self.is_calibrated else "not calibrated"),
        ]

    def summary(self, rate: float) -> dict[str, Any]:
        counts = zip(map(str, self.classes), self.class_counts.tolist(), strict=True)
        return {"class_counts": dict(counts), "calibrated": self.is_calibrated}

    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        if top > 1:
            raise ValueError("A model of several labels gives them all. Drop `top`.")
        flags = ["unusual"] if unsure_below is None else ["unusual", "unsure"]
        return ["labels", *flags, *(f"{c}_{name}" for name in self.classes for c in ("has", "p"))]

    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        if np.isnan(chances := answers.probabilities[index]).any():
            return {}
        return {
            "labels": ";".join(map(str, self.classes[chances > 0.5])),
            "unusual": bool(answers.unusual[index]),
            "unsure": _confidence(chances) < (unsure_below or 0),
            **{f"has_{c}": bool(p > 0.5) for c, p in zip(self.classes, chances, strict=True)},
            **{f"p_{c}": float(p) for c, p in zip(self.classes, chances, strict=True)},
        }

    def in_words(self, answers: LabelPredictions) -> str:
        heading, _, caption, _ = self.verdict(answers, 0)
        return f"Predicted {heading}. The probabilities are {caption}."

    def verdict(self, answers: LabelPredictions, rate: float) -> Verdict:
        chances, marks = answers.probabilities[0], ["unusual"] * int(answers.unusual[0])
        heading = (
            joined(map(str, self.classes[chances > 0.5])) if max(chances) > 0.5 else "no label"
        )
        caption = ", ".join(f"{c} {p:.0%}" for c, p in zip(self.classes, chances, strict=True))
        return Verdict(heading, _confidence(chances), caption, marks)

    def key(self, rate: float) -> str:
        return "An image has each label whose probability is over a half."


def _confidence(chances: Float64Array) -> float:
    """That of the least sure decision."""
    return float(np.maximum(chances, 1 - chances).min())


class LabelsLearner(SVMLearner):
    holds_out_all = True  # A rare label needs every image that has it.
    merit = ("Brier's score", ".3f")

    def objective(self, labels: Array) -> Objective:
        return Objective("sigmoid", flag_matrix(labels).astype(np.float64))

    def merits(self, head: LabelsHead, held: HeldOutImages) -> Float64Array:
        chances = head.outputs(held.scores.means())["probabilities"]
        return np.asarray(-((chances - flag_matrix(held.labels)) ** 2).mean(axis=1))

    def fit(self, data: TrainingVectors) -> Linear:
        def fit_one(flags: Array) -> tuple[Array, Array]:
            if flags.all() or not flags.any():  # A fold may lack a rare label.
                return np.zeros((1, data.vectors.shape[1]), np.float32), 2.0 * flags[:1] - 1
            costs = self.cost * self.weights_of(data._replace(labels=flags))
            return data.fit_svms(flags.astype(np.int64), 2, costs)

        coefs, intercepts = zip(*map(fit_one, flag_matrix(data.labels).T), strict=True)
        return Linear(np.vstack(coefs), np.concatenate(intercepts))

    def head(self, linear: Linear, novelty: NoveltyScorer, labels: Array) -> LabelsHead:
        names = np.array(label_names(labels))
        if np.array_equal(names, (numbers := np.arange(len(names))).astype(str)):
            names = numbers
        sigmoids = np.outer([_STEEPNESS, 0], np.ones(len(names)))
        return LabelsHead(linear, novelty, names, flag_matrix(labels).sum(axis=0), sigmoids)

    def calibrated(self, head: LabelsHead, held: HeldOutImages) -> LabelsHead:
        if not len(held.labels):
            return head
        sigmoids = list(map(fit_sigmoid, held.scores.means().T, flag_matrix(held.labels).T))
        return replace(head, sigmoids=np.transpose(sigmoids), held_out=len(held.labels))
