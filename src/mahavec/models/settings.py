"""The settings of a classifier and of a regressor, and the checks before a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from mahavec.core.arrays import Array, Float64Array
from mahavec.core.checks import check_choice, check_flag, check_number, names_array, one_column
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS, LABELS, NUMBER, label_names, strata_of
from mahavec.embedding.branches import Branch, is_pooled, networks_of
from mahavec.embedding.estimator import VectorEstimator, method_of
from mahavec.embedding.recipes import NEED_A_HEAD, find_method
from mahavec.embedding.resolving import check_embedding, name_of_method
from mahavec.encoders.encoder import traits_of
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.describing import pinned
from mahavec.heads.classes import ClassLearner
from mahavec.heads.grades import GradeLearner
from mahavec.heads.labels import LabelsLearner
from mahavec.heads.learner import Learner
from mahavec.heads.number import NumberLearner
from mahavec.heads.thresholds import FALSE_ALARMS, check_rate
from mahavec.models.fitted import FittedModel
from mahavec.models.tuner import check_can_tune
from mahavec.runtime.text import some_of
from mahavec.tuning.symmetry import SYMMETRIES


@dataclass(repr=False, eq=False, kw_only=True)
class SupervisedSettings(VectorEstimator[FittedModel[Any]]):
    cross_fit: bool | str = "auto"
    symmetry: str = "auto"
    false_alarms: float = FALSE_ALARMS


@dataclass(repr=False, eq=False, kw_only=True)
class ClassifierSettings(SupervisedSettings):
    time_budget: float = 600
    C: float | None = None
    class_weight: Any = "auto"
    calibrate: bool = True
    min_recall: Mapping[Any, float] | None = None
    any_positive: Any = None
    order: Sequence[Any] | None = None


def check_model(settings: SupervisedSettings, data: Dataset) -> list[Branch]:
    """Refuse what can be refused before any image is read, and give the branches."""
    check_labels(data)
    learner_of(settings, data)
    if not isinstance(settings.cross_fit, bool | np.bool_):
        check_choice("cross_fit, unless True or False,", settings.cross_fit, ("auto",))
    check_rate("false_alarms", settings.false_alarms, FALSE_ALARMS)
    if name_of_method(settings) == "auto":
        if data.target != CLASS:
            raise ValueError("The method auto compares by classes. Choose another, such as deep.")
        if settings.backbone is not None:
            pinned(DeepFeatures(settings.backbone))  # One that was asked for is not passed over.
    branches = check_embedding(settings, strata_of(data.labels, data.target, np.arange(len(data))))
    _check_tuning(settings, branches)
    return branches


def _check_tuning(settings: SupervisedSettings, branches: Sequence[Branch]) -> None:
    check_choice("symmetry", settings.symmetry, ("auto", *SYMMETRIES))
    if settings.symmetry != "auto" and name_of_method(settings) not in NEED_A_HEAD:
        raise ValueError("`symmetry` is for the method tuned. Choose that, or leave it out.")
    if name_of_method(settings) == "tuned":
        check_can_tune(networks_of(branches)[0])
        if cross_fits(settings, branches):
            raise ValueError("The method tuned is not cross-fitted. Leave out `cross_fit`.")


def learner_of(settings: SupervisedSettings, data: Dataset) -> Learner:
    """The one place that chooses the head."""
    if not isinstance(settings, ClassifierSettings):
        return NumberLearner()
    if data.target == NUMBER:
        raise ValueError("These labels are measurements, and no classes. Use an ImageRegressor.")
    check_number("C", cost_of(settings), positive=True)
    check_number("time_budget, in seconds,", settings.time_budget)
    check_flag("calibrate", settings.calibrate)
    of_svms = (cost_of(settings), class_weight_of(settings), settings.calibrate)
    if data.target == LABELS:
        per_class = (settings.order, settings.min_recall, settings.any_positive)
        if isinstance(settings.class_weight, dict) or any(each is not None for each in per_class):
            raise ValueError(
                "`order`, `min_recall`, `any_positive` and weights by class are for one class an "
                "image, and these have several labels. Leave those settings out."
            )
        _check_class_weight(settings.class_weight, data.labels)
        return LabelsLearner(*of_svms)
    _check_class_weight(settings.class_weight, data.labels)
    rules = (positive_class_of(settings, data.labels), _deciding_class(settings, data.labels))
    of_classes = (np.unique(data.labels), *rules)
    if settings.order is None:
        return ClassLearner(*of_svms, *of_classes)
    return GradeLearner(*of_svms, *of_classes, _checked_order(settings.order, data.labels))


def _checked_order(order: Any, labels: Array) -> list[str]:
    is_a_list = np.iterable(order) and not isinstance(order, str | set | frozenset)
    if not is_a_list or len(set(grades := list(map(str, order)))) < len(grades):
        raise ValueError(f"order must list each grade once, from the lowest on; got {order!r}.")
    if others := sorted(set(map(str, labels)) - set(grades)):
        raise ValueError(
            f"These labels are not among the grades {some_of(grades, 20)}: {some_of(others)}. Add "
            "them to `order`, or correct them."
        )
    return grades


def positive_class_of(settings: ClassifierSettings, labels: Array) -> tuple[int, float] | None:
    """The code of the class that `min_recall` names, and its recall."""
    if (asked := settings.min_recall) is None:
        return None
    if not isinstance(asked, Mapping) or len(asked) != 1:
        raise ValueError(
            "min_recall must name one class, since what one gains the others lose, as in "
            f'{{"defective": 0.95}}; got {asked!r}.'
        )
    ((label, recall),) = asked.items()
    check_rate("min_recall", recall, 0.95)
    return _code_of(label, labels, "min_recall"), float(recall)


def _deciding_class(settings: ClassifierSettings, labels: Array) -> int | None:
    if settings.any_positive is None:
        return None
    if settings.min_recall is not None:
        raise ValueError("`any_positive` and `min_recall` each set the threshold. Give only one.")
    return _code_of(settings.any_positive, labels, "any_positive")


def _code_of(label: Any, labels: Array, setting: str) -> int:
    if str(label) not in (classes := list(map(str, np.unique(labels)))):
        raise ValueError(
            f"`{setting}` names {str(label)!r}, which is not a class. Choose one of "
            f"{some_of(classes, 20)}."
        )
    return classes.index(str(label))


def cost_of(settings: ClassifierSettings) -> float:
    return find_method(method_of(settings)).cost if settings.C is None else settings.C


def class_weight_of(settings: ClassifierSettings) -> Any:
    if settings.class_weight != "auto":
        return settings.class_weight
    return "balanced" if find_method(method_of(settings)).balanced else None


def cross_fits(settings: SupervisedSettings, branches: Sequence[Branch]) -> bool:
    if settings.cross_fit != "auto":
        return bool(settings.cross_fit)
    on_networks = [each for each in branches if networks_of([each]) and not is_pooled(each)]
    return any(traits_of(each.encoder).can_overfit for each in on_networks)


def _check_class_weight(weights: Any, labels: Array) -> None:
    if isinstance(weights, dict):
        for label, weight in weights.items():
            check_number(f"the class_weight of {label!r}", weight, positive=True)
            if label not in labels.tolist():
                raise ValueError(f"class_weight names {label!r}, which is not among the labels.")
    elif weights is not None:
        check_choice("class_weight, unless a dict or None,", weights, ("auto", "balanced"))


def checked_weights(sample_weight: Any, data: Dataset) -> Float64Array:
    """A weight for each image, with some above 0 in every class."""
    labels = data.labels
    if sample_weight is None:
        return np.ones(len(labels))
    weights = np.asarray(one_column(sample_weight, "weight"))
    numbers = weights.shape == labels.shape and weights.dtype.kind in "biuf"
    if not numbers or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"sample_weight must have a number, 0 or more, for each of the {len(labels)} images."
        )
    if data.target != CLASS and not weights.any():
        raise ValueError("Every image has a sample_weight of zero. Raise some.")
    if data.target == CLASS and len(lost := np.setdiff1d(labels, labels[weights > 0])):
        raise ValueError(
            f"Every image of the class {str(lost[0])!r} has a sample_weight of zero. Raise some, "
            "or leave the class out."
        )
    return weights.astype(np.float64)


def check_labels(data: Dataset) -> None:
    """They must vary, or there is nothing to learn."""
    if data.target == CLASS or not len(data):
        checked_labels(data.labels, len(data))
    elif data.target == NUMBER and not np.ptp(data.labels):
        raise ValueError(f"Every image has the value {data.labels[0]:g}. Add images with others.")
    elif fixed := [n for n in label_names(data.labels) if len(set(data.labels[n])) < 2]:
        raise ValueError(
            f"Either every image has the label {fixed[0]!r}, or none has. Add images, or leave "
            "that label out."
        )


def checked_labels(y: Any, n_images: int) -> Array:
    """One class label an image, of at least two classes."""
    y = None if y is None else names_array(y, "label")
    if y is None or y.shape[:1] != (n_images,):
        raise ValueError(f"Give one label for each of the {n_images} images.")
    if not n_images:
        raise ValueError("There are no images to train on.")
    labels: Array = column_or_1d(y, warn=True)
    textual = labels.dtype.kind == "U" or all(isinstance(label, str) for label in labels)
    if not textual and (labels.dtype == object or type_of_target(labels) == "continuous"):
        raise ValueError(
            "labels must be all text or all whole numbers. For measurements, use an ImageRegressor."
        )
    if len(np.unique(labels)) < 2:
        raise ValueError(
            f"Every image has the label {str(labels[0])!r}, and a classifier needs at least two "
            "classes. Add the images of another class. To learn from good images alone, use "
            "`AnomalyDetector`."
        )
    return labels
