"""The head that gives each image one class."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS
from mahavec.embedding.embedding import Facts
from mahavec.heads.aggregation import TileScores, group_codes
from mahavec.heads.any_positive import AnyPositive
from mahavec.heads.calibration import UNCALIBRATED, Calibration, fit_temperature
from mahavec.heads.decision import Decision, decide
from mahavec.heads.head import Verdict
from mahavec.heads.learner import HeldOutImages, Learner, TrainingVectors
from mahavec.heads.linear import LinearSVM
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.predictions import Predictions, predictions_of
from mahavec.heads.testing import LabelledImages, SplitPredictions, by_class
from mahavec.heads.thresholds import FALSE_ALARMS
from mahavec.heads.vector_head import VectorHead
from mahavec.runtime.graph_values import Value
from mahavec.runtime.text import some_of
from mahavec.tuning.examples import Objective


@dataclass(frozen=True, eq=False)
class ClassHead(VectorHead):
    class_counts: Indices
    calibration: Calibration = field(default_factory=Calibration)
    decision: Decision | None = None
    any_positive: AnyPositive | None = None

    target, activity, kind = CLASS, "Classifying", "a classifier"

    @property
    def offsets(self) -> Float64Array:
        return self.decision.offsets(len(self.classes)) if self.decision else super().offsets

    @property
    def grade_values(self) -> Float64Array | None:
        return None

    @property
    def is_calibrated(self) -> bool:
        return self.calibration.held_out > 0

    @property
    def caveats(self) -> list[str]:
        return [] if self.is_calibrated else [UNCALIBRATED]

    def assess(self, scores: TileScores, rate: float) -> Predictions:
        rules = (self.calibration, self.offsets, self.novelty.thresholds(rate), self.grade_values)
        return predictions_of(scores, self.classes, *rules, self.any_positive)

    def outputs_in_graph(self, scores: Value) -> dict[str, Value]:
        temperature = self.calibration.temperature
        chances = (scores / temperature).op("Softmax")
        if self.any_positive is not None:
            chances = self.any_positive.in_graph(scores, temperature, len(self.classes))
        weights = np.exp((self.offsets - self.offsets.max()) / temperature)
        outputs = {"probabilities": chances, "label": (chances * weights).argmax()}
        if self.grade_values is not None:
            outputs["expected_grade"] = (chances * self.grade_values).reduce("Sum")
        return outputs

    def decision_scores(self, scores: TileScores) -> Float64Array:
        if self.any_positive is None:
            return super().decision_scores(scores)
        chances = self.assess(scores, FALSE_ALARMS).probabilities
        return np.asarray(np.log(np.maximum(chances, np.finfo(float).tiny)))

    def test_images(self, data: Dataset, good_label: Any) -> LabelledImages:
        test, given = super().test_images(data, good_label), set(map(str, data.labels))
        if given.isdisjoint(test.classes):
            raise ValueError(
                f"None of the labels ({some_of(sorted(given))}) is a class of the model "
                f"({some_of(test.classes)}).\nSpell the labels as in training."
            )
        return test

    def to_measure(self, answers: Predictions, test: LabelledImages) -> SplitPredictions:
        def codes(labels: Array) -> Indices:
            return np.array([test.classes.index(str(label)) for label in labels], np.int64)

        tiles, owners = answers.tiles, group_codes(test.data.groups, len(test.data))[1]
        right = tiles.labels.astype(str) == test.data.labels.astype(str)[tiles.image_indices]
        groups = answers.by_group(owners)
        return SplitPredictions(
            by_class(answers.probabilities, self.classes, test.classes),
            codes(answers.labels),
            codes(groups.labels)[owners],
            by_class(groups.probabilities, self.classes, test.classes)[owners],
            answers.unusual,
            np.array([right.sum(), len(right)]),
        )

    def promises(self, rate: float) -> list[str]:
        rule = self.decision or self.any_positive
        return [rule.promise(self.classes[rule.code])] if rule else []

    def facts(self, rate: float) -> Facts:
        calibrated = f"calibrated on {self.calibration.held_out} held-out images"
        return [
            ("SVM", f"linear, one against the rest, C = {self.linear.cost:g}"),
            ("confidence", calibrated if self.is_calibrated else "not calibrated"),
        ]

    def summary(self, rate: float) -> dict[str, Any]:
        counts = zip(map(str, self.classes), self.class_counts.tolist(), strict=True)
        return {"class_counts": dict(counts), "calibrated": self.is_calibrated}

    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        flags = ["unusual"] if unsure_below is None else ["unusual", "unsure"]
        ranks = range(2, min(top, len(self.classes)) + 1)
        others = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
        return ["label", "confidence", *flags, *others]

    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        if answers.labels[index] is None:
            return {}
        (label, confidence), *others = self.ranking(answers, index)
        cells = {
            "label": label,
            "confidence": confidence,
            "unusual": bool(answers.unusual[index]),
            "unsure": confidence < (unsure_below or 0),
        }
        for rank, (other, chance) in enumerate(others, 2):
            cells |= {f"label_{rank}": other, f"confidence_{rank}": chance}
        return cells

    def ranking(self, answers: Any, index: int) -> list[tuple[str, float]]:
        """Each class and its probability. The label is first, even where another is likelier."""
        chances = answers.probabilities[index]
        codes = np.lexsort((-chances, self.classes != answers.labels[index]))
        return [(str(self.classes[code]), float(chances[code])) for code in codes]

    def in_words(self, answers: Predictions) -> str:
        (label, confidence), (second, chance), *_ = self.ranking(answers, 0)
        caveat = "" if self.is_calibrated else " These confidences are not calibrated."
        return (
            f"Predicted “{label}”, {confidence:.1%} sure. The runner-up is “{second}”, with "
            f"{chance:.1%}.{caveat}"
        )

    def verdict(self, answers: Predictions, rate: float) -> Verdict:
        (label, confidence), (second, chance), *_ = self.ranking(answers, 0)
        caption = f"next: {second}"
        if self.is_calibrated:
            caption = f"{confidence:.1%} sure; {caption}, {chance:.1%}"
        return Verdict(label, confidence, caption, ["unusual"] if answers.unusual[0] else [])

    def key(self, rate: float) -> str:
        key = "An image that is marked unusual is unlike every class, so its label means little."
        if self.is_calibrated:
            return key
        return f"{key} This model is not calibrated, so no confidence is shown."


@dataclass
class SVMLearner(Learner):
    cost: float
    class_weight: Any
    calibrates: bool = True

    def weights_of(self, data: TrainingVectors) -> Float64Array:
        return np.asarray(compute_sample_weight(self.class_weight, data.labels))


@dataclass
class ClassLearner(SVMLearner):
    classes: Array = field(default_factory=lambda: np.array([]))
    min_recall: tuple[int, float] | None = None  # A class's code, and the share of it to find.
    any_positive: int | None = None  # A class's code.

    merit = ("Balanced accuracy", ".1%")

    def __post_init__(self) -> None:
        # Nothing may have seen the images that a threshold is set on.
        self.holds_out_all = self.min_recall is not None or self.any_positive is not None
        self.may_share_codebooks = not self.holds_out_all

    def objective(self, labels: Array) -> Objective:
        return Objective("softmax", (labels[:, None] == self.classes).astype(np.float64))

    def merits(self, head: ClassHead, held: HeldOutImages) -> Float64Array:
        predicted = self.classes[(held.scores.means() + head.offsets).argmax(axis=1)]
        return np.asarray(predicted == held.labels, np.float64)

    def fit(self, data: TrainingVectors) -> LinearSVM:
        codes, costs = np.searchsorted(self.classes, data.labels), self.cost * self.weights_of(data)
        return LinearSVM(*data.fit_svms(codes, len(self.classes), costs), self.cost)

    def head(self, linear: LinearSVM, novelty: NoveltyScorer, labels: Array) -> ClassHead:
        return ClassHead(linear, novelty, *np.unique(labels, return_counts=True))

    def calibrated(self, head: ClassHead, held: HeldOutImages) -> ClassHead:
        scores, codes = held.scores, np.searchsorted(self.classes, held.labels)
        if self.calibrates and len(codes):
            of_images = fit_temperature(scores.means(), codes)
            of_tiles = fit_temperature(scores.values, codes[scores.owners])
            head = replace(head, calibration=Calibration(of_images, of_tiles, len(codes)))
        if self.any_positive is not None:
            rule = AnyPositive.fitted(scores, codes, held.groups, self.any_positive)
            return replace(head, any_positive=rule)
        if self.min_recall is None:
            return head
        if self.min_recall[0] not in codes:
            raise ValueError(
                "`min_recall` is set on held-out images, but no image of its class could be held "
                "out. Give every class images of at least three groups."
            )
        return replace(head, decision=decide(scores.means(), codes, held.groups, *self.min_recall))
