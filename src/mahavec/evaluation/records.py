"""All that an evaluation knows, for its summaries and report. Users see it through `results`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.targets import CLASS
from mahavec.embedding.estimator import ImageEstimator, fit_of
from mahavec.evaluation.shortcuts import Finding
from mahavec.evaluation.splits import Split
from mahavec.evaluation.statistics import accuracy_interval
from mahavec.heads.departure import DEPARTURE
from mahavec.heads.testing import SplitPredictions
from mahavec.models.classifier import ImageClassifier
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.cache import Cache

IMAGE, GROUP = "image", "group"  # What a prediction can be about.


class SplitOutcome(NamedTuple):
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


class Batches(NamedTuple):
    column: str
    of_images: Array  # It is empty text where the batch is not known.
    names: list[str]


class AcrossBatches(NamedTuple):
    """A method's predictions for batches that its models had not seen."""

    batches: Batches
    of_splits: list[str]  # The batch that each split tests.
    predictions: "MethodPredictions"


class MethodPredictions:
    """One method's outcomes. Each array has an entry for each prediction, over all the splits."""

    def __init__(
        self, estimator: Any, outcomes: list[SplitOutcome], audit: Audit, classes: list[str]
    ) -> None:
        self.estimator, self.outcomes, self.audit = estimator, outcomes, audit
        tests = [outcome.split.test for outcome in outcomes]
        self.images: Indices = np.concatenate(tests)
        self.split: Indices = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        self.classes = classes
        self.probabilities = np.vstack([each.answers.probabilities for each in outcomes])
        self.predicted = np.concatenate([each.answers.predicted for each in outcomes])
        self.unusual = np.concatenate([each.answers.unusual for each in outcomes])
        # This is the class whose misses matter, if the model says so.
        sought = [*self.min_recall, *[self.any_positive] * (self.any_positive is not None)]
        self.positive_class = next((classes.index(str(label)) for label in sought), None)
        self.novelty: Float64Array | None = None  # Only a detector's test has it.
        # With a learning curve: the same test images after smaller trainings, by rising size.
        self.smaller: list[MethodPredictions] | None = None
        self.across: AcrossBatches | None = None
        # If each prediction is about a group, `images` has one of its images, and this has all.
        self.of_images = self
        self.is_disputed = np.zeros(len(audit.data), bool)  # By a shortcut, for each image.

    @property
    def is_by_group(self) -> bool:
        return self.of_images is not self

    def name_of(self, image: int) -> str:
        """Of the image, or of the group that it stands for."""
        return str(self.audit.data.groups[image]) if self.is_by_group else self.audit.names[image]

    @cached_property
    def truth(self) -> Indices:
        return np.array([self.classes.index(self.audit.labels[i]) for i in self.images])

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
        return self._setting("min_recall") or {}

    @property
    def any_positive(self) -> Any:
        return self._setting("any_positive")

    def _setting(self, name: str) -> Any:
        if not isinstance(model := self.estimator, ImageClassifier):
            return None
        with suppress(NotFittedError):  # What was set after a fit has no effect.
            return fit_of(model).settings[name]
        return getattr(model, name)

    @property
    def has_ranking(self) -> bool:
        """Otherwise its probabilities are only 1 for its label, and 0 for the others."""
        return hasattr(self.estimator, "predict_proba") or has_class_scores(self.estimator)

    @property
    def has_confidences(self) -> bool:
        """Otherwise its probabilities only rank the classes."""
        if isinstance(self.estimator, ImageClassifier):
            return bool(self.estimator.calibrate)
        return hasattr(self.estimator, "predict_proba")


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
    shortcuts: Sequence[Finding] = ()

    @property
    def target(self) -> str:
        """Grades count as classes."""
        return self.audit.data.target if self.kinds is None else DEPARTURE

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
        return [each.split for each in next(iter(self.methods.values())).of_images.outcomes]

    @property
    def unit(self) -> str:
        """What each prediction is about, as a word for users."""
        return "specimen" if next(iter(self.methods.values())).is_by_group else self.audit.noun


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
