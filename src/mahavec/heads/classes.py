"""The head that gives each image one class."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.embedding.branches import Encoded
from mahavec.embedding.embedding import Embedding
from mahavec.heads.aggregation import TYPICAL, TileScores
from mahavec.heads.calibration import Calibration
from mahavec.heads.decision import Decision
from mahavec.heads.head import Facts, Head, Verdict
from mahavec.heads.linear import LinearSVM
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.predictions import Predictions, predictions_of
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step


@dataclass(frozen=True, eq=False)
class ClassHead(Head):
    svm: LinearSVM
    novelty: NoveltyScorer
    classes: Array
    class_counts: Indices
    calibration: Calibration = field(default_factory=Calibration)
    decision: Decision | None = None

    aggregator, activity = TYPICAL, "Classifying"

    @property
    def offsets(self) -> Float64Array:
        """What the decision adds to each class's score."""
        n_classes = len(self.classes)
        return self.decision.offsets(n_classes) if self.decision else np.zeros(n_classes)

    @property
    def is_calibrated(self) -> bool:
        return self.calibration.held_out > 0

    @property
    def caveats(self) -> list[str]:
        if self.is_calibrated:
            return []
        return [
            "this model is not calibrated, so its confidences are only a ranking, and the rate at "
            "which it marks ordinary images as unusual is only rough."
        ]

    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        return [embedding.vectorize(executor), Each(partial(_score, self.svm, self.novelty))]

    def assess(self, scores: TileScores, rate: float) -> Predictions:
        thresholds = self.novelty.thresholds(rate)
        return predictions_of(scores, self.classes, self.calibration, self.offsets, thresholds)

    def shortfall(self, rate: float) -> list[str]:
        return self.novelty.shortfall(rate)

    def promises(self, rate: float) -> list[str]:
        return [self.decision.promise(self.classes[self.decision.code])] if self.decision else []

    def facts(self, rate: float) -> Facts:
        calibrated = f"calibrated on {self.calibration.held_out} held-out images"
        return [
            ("SVM", f"linear, one against the rest, C = {self.svm.cost:g}"),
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


def _score(svm: LinearSVM, scorer: NoveltyScorer, encoded: Encoded) -> tuple[Float64Array, float]:
    """A tile without descriptors has an infinite novelty."""
    novelty = scorer.score(*encoded) if encoded.signature.any() else math.inf
    return svm.scores(encoded.vector), novelty
