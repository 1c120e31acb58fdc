"""All that an evaluation knows, for its summaries and report. Users see it through `results`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS, NUMBER
from mahavec.embedding.estimator import ImageEstimator, fit_of
from mahavec.evaluation.splits import Split
from mahavec.evaluation.statistics import accuracy_interval
from mahavec.exceptions import collected_warnings
from mahavec.heads.aggregation import group_codes
from mahavec.heads.anomalies import Anomalies
from mahavec.heads.head import Head
from mahavec.heads.predictions import Predictions
from mahavec.models.classifier import ImageClassifier
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.cache import Cache


class SplitPredictions(NamedTuple):
    """What one model said of its test images. The arrays can be kept in the cache.

    For a number, `probabilities` holds the value and the ends of its range.
    """

    probabilities: (
        Float64Array  # A column for each of the evaluation's classes; NaN if it lacks one.
    )
    predicted: Indices
    by_group: Indices  # What was predicted for each image's whole group.
    unusual: Array
    tiles: Indices  # How many were right, and how many there were.

    @classmethod
    def of(cls, found: Any, head: Head, data: Dataset, classes: list[str]) -> "SplitPredictions":
        if head.has_classes:
            return cls._of_classes(found, data, classes)
        if head.target == NUMBER:
            outputs = np.column_stack([found.values, found.low, found.high])
        else:
            outputs = found.probabilities[:, list(map(list(map(str, head.classes)).index, classes))]
        none = np.zeros(len(data), np.int64)
        return cls(outputs, none, none, found.unusual, np.zeros(2, np.int64))

    @classmethod
    def _of_classes(
        cls, found: Predictions, data: Dataset, classes: list[str]
    ) -> "SplitPredictions":
        def codes(labels: Array) -> Indices:
            return np.array([classes.index(str(label)) for label in labels], np.int64)

        chances, tiles = by_class(found.probabilities, found.classes, classes), found.tiles
        right = tiles.labels.astype(str) == data.labels.astype(str)[tiles.image_indices]
        owners = group_codes(data.groups, len(data))[1]
        by_group = codes(found.by_group(owners).labels)[owners]
        return cls(
            chances,
            codes(found.labels),
            by_group,
            found.unusual,
            np.array([right.sum(), len(right)]),
        )

    @classmethod
    def of_detector(
        cls, found: Anomalies, threshold: float, data: Dataset, defective: int
    ) -> "SplitPredictions":
        """There are two classes. The probabilities only rank, and pass a half at the threshold."""
        ranks = 0.5 + np.arctan(found.novelty - threshold)[:, None] / np.pi
        owners = group_codes(data.groups, len(data))[1]
        with collected_warnings():  # The result shows the false alarms that there were.
            by_group = found.by_group(owners).unusual[owners]
        return cls(
            np.where(np.arange(2) == defective, ranks, 1 - ranks),
            np.where(found.unusual, defective, 1 - defective),
            np.where(by_group, defective, 1 - defective),
            found.unusual,
            np.zeros(2, np.int64),
        )


class Outcome(NamedTuple):
    """One method on one split."""

    split: Split
    answers: SplitPredictions
    calibrated: bool
    # Fetches the model, if a report is to explain it. Another library's cannot be explained.
    model: Callable[[], Any] | None
    train_seconds: float | None = None
    predict_seconds: float | None = None
    choice: str | None = None  # The recipe, if `auto` chose one for this split.
    warnings: Sequence[str] = ()  # Of its training.


class MethodPredictions:
    """One method's outcomes. Each array has an entry for each prediction, over all the splits."""

    def __init__(
        self, classifier: Any, outcomes: list[Outcome], audit: Audit, classes: list[str]
    ) -> None:
        self.classifier, self.outcomes, self.audit = classifier, outcomes, audit
        tests = [outcome.split.test for outcome in outcomes]
        self.images: Indices = np.concatenate(tests)
        self.split: Indices = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        self._classes = classes
        self.probabilities = np.vstack([each.answers.probabilities for each in outcomes])
        self.predicted = np.concatenate([each.answers.predicted for each in outcomes])
        self.unusual = np.concatenate([each.answers.unusual for each in outcomes])
        # This is the class whose misses matter, if the model says so.
        self.positive_class = next((classes.index(str(label)) for label in self.min_recall), None)
        self.novelty: Float64Array | None = None  # Only a detector's test has it.
        # With a learning curve, these are the same tests after less training, the least first.
        self.smaller: list[MethodPredictions] | None = None

    @cached_property
    def truth(self) -> Indices:
        return np.array([self._classes.index(self.audit.labels[i]) for i in self.images])

    @cached_property
    def right(self) -> Array:
        return np.asarray(self.predicted == self.truth)

    @cached_property
    def confidences(self) -> Float64Array:
        return np.asarray(self.probabilities[np.arange(len(self.images)), self.predicted])

    def interval(self, rows: Array | slice = slice(None)) -> tuple[float, float]:
        """The 95% interval of the accuracy of these predictions."""
        images = self.images[rows]
        return accuracy_interval(self.right[rows], self.audit.groups[images], len(set(images)))

    @property
    def min_recall(self) -> Mapping[Any, float]:
        if not isinstance(model := self.classifier, ImageClassifier):
            return {}
        with suppress(NotFittedError):  # What was set after a fit has no effect.
            return dict(fit_of(model).settings["min_recall"] or {})
        return model.min_recall or {}

    @property
    def has_ranking(self) -> bool:
        """Otherwise its probabilities are only 1 for its label, and 0 for the others."""
        return hasattr(self.classifier, "predict_proba") or has_class_scores(self.classifier)

    @property
    def has_confidences(self) -> bool:
        """Otherwise its probabilities only rank the classes."""
        if isinstance(self.classifier, ImageClassifier):
            return bool(self.classifier.calibrate)
        return hasattr(self.classifier, "predict_proba")


@dataclass(frozen=True, eq=False)
class EvaluationRecord:
    methods: dict[str, MethodPredictions]
    classes: list[str]
    protocol: str
    seed: int | None
    cache: Cache | None = None  # Where a report finds the features. None is the default.
    omissions: Sequence[str] = ()  # These say which images would have flattered the result.
    has_prefitted_steps: bool = False
    final_model: Any = None  # After a training, the one that the trial models stand for.
    kinds: Array | None = None  # In a detector's test, each image's label as it was given.
    origin: str = ""  # How the images were chosen and labelled, where the labelling page knows it.

    @property
    def is_of_detector(self) -> bool:
        return self.kinds is not None

    @property
    def has_classes(self) -> bool:
        """Otherwise it is of a number, or of several labels."""
        return self.audit.data.target == CLASS

    @property
    def was_split(self) -> bool:
        """Otherwise a saved model was tested."""
        return len(self.splits[0].train) > 0

    @property
    def audit(self) -> Audit:
        """Every method's has the same images."""
        return next(iter(self.methods.values())).audit

    @property
    def splits(self) -> list[Split]:
        """Among the images that could be used."""
        return [outcome.split for outcome in next(iter(self.methods.values())).outcomes]


def by_class(probabilities: Float64Array, known: Array, classes: list[str]) -> Float64Array:
    """Move a model's columns to an evaluation's order, with NaN for classes that it lacks."""
    moved = np.full((len(probabilities), len(classes)), np.nan)
    moved[:, [classes.index(str(label)) for label in known]] = probabilities
    return moved


def nested_in(model: Any) -> list[Any]:
    """The classifier, and all that is nested in its parameters."""
    return [model, *model.get_params().values()]


def first_reader(model: Any) -> ImageEstimator[Any] | None:
    """The part of a classifier that says how images are read, if it has one of ours."""
    return next((part for part in nested_in(model) if isinstance(part, ImageEstimator)), None)


def has_class_scores(model: Any) -> bool:
    """Whether its `decision_function` scores classes. An SVC's may score pairs of them."""
    by_pairs = any(getattr(p, "decision_function_shape", None) == "ovo" for p in nested_in(model))
    return hasattr(model, "decision_function") and not by_pairs
