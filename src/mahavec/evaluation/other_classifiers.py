"""Any scikit-learn classifier over images, as a method to evaluate."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from mahavec.core.checks import is_count
from mahavec.datasets.dataset import Dataset
from mahavec.embedding.estimator import ImageEstimator
from mahavec.encoders.encoder import Encoder
from mahavec.evaluation.records import has_class_scores, nested_in
from mahavec.features.extractor import Extractor
from mahavec.heads.aggregation import TYPICAL, group_codes
from mahavec.heads.testing import SplitPredictions, by_class

_FIRST_STEP = "make_pipeline(mahavec.ImageEncoder(), SVC())"


def check_is_classifier(model: Any) -> None:
    if isinstance(model, type):
        raise ValueError(f"A method is the class {model.__name__}. Write {model.__name__}().")
    if hasattr(model, "__sklearn_tags__") and is_outlier_detector(model):
        raise ValueError("evaluate compares classifiers. Fit the detector, and give it to score.")
    if lacking := [name for name in ("get_params", "fit", "predict") if not hasattr(model, name)]:
        cause = f"has no {' or '.join(lacking)}"
    elif hasattr(model, "__sklearn_tags__") and not is_classifier(model):
        cause = "is not a classifier, or does not end in one"
    else:
        return
    raise ValueError(
        f"A method must be a name or a scikit-learn classifier over images, and this "
        f"{type(model).__name__} {cause}.\nGive one such as {_FIRST_STEP}."
    )


def is_prefitted(part: Any) -> bool:
    brings_codebook = isinstance(part, Encoder) and getattr(part, "codebook", None) is not None
    return brings_codebook or isinstance(part, FrozenEstimator)


def set_seed_and_cores(model: Any, seed: int | None, n_jobs: int | None) -> None:
    """Seed each nested estimator that has no whole number as its seed, and give ours the cores."""
    params = model.get_params()
    ours = (f"{key}__" for key, value in params.items() if isinstance(value, ImageEstimator))
    in_branches = tuple(f"{prefix}method__" for prefix in ours)
    if isinstance(model, ImageEstimator):
        in_branches = ("method__",)
    for key, value in params.items():
        owner, _, name = key.rpartition("__")
        if key.startswith(in_branches):  # A model's own seed and cores rule in its branches.
            continue
        if name == "random_state" and seed is not None and not is_count(value, 0):
            model.set_params(**{key: seed})
        is_ours = isinstance(params.get(owner, model), ImageEstimator | Encoder)
        if name == "n_jobs" and n_jobs is not None and is_ours:
            model.set_params(**{key: n_jobs})


def fit_other(model: Any, data: Dataset) -> None:
    try:
        if has_fit_parameter(model, "groups"):
            model.fit(list(data.images), data.labels, groups=data.groups)
        elif _has_part_for_groups(model):
            with config_context(enable_metadata_routing=True):
                model.fit(list(data.images), data.labels, groups=data.groups)
        else:
            model.fit(list(data.images), data.labels)
    except (TypeError, ValueError) as error:
        if not any(isinstance(part, ImageEstimator | Extractor) for part in nested_in(model)):
            error.add_note(
                "The classifier is given images, as paths or arrays. If it wants vectors, put an "
                f"encoder first: {_FIRST_STEP}."
            )
        raise


def _has_part_for_groups(model: Any) -> bool:
    """A splitter by groups asks for them, and so does an `ImageClassifier`."""
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):
        return bool(get_routing_for_object(model).consumes("fit", ["groups"]))
    return False  # Some estimators route nothing.


def answers_of_other(model: Any, data: Dataset, classes: list[str]) -> SplitPredictions:
    """Its labels are those of `predict`. Without `predict_proba`, the probabilities only rank."""
    inputs: Any = list(data.images)
    while type(model) is Pipeline and len(model) > 1:  # So that the images are encoded once.
        inputs, model = model[:-1].transform(inputs), model[-1]
    labels = list(map(str, np.ravel(model.predict(inputs))))
    if unknown := set(labels) - set(classes):
        raise ValueError(f"The classifier predicted {unknown.pop()!r}, which is not a label.")
    predicted = np.array([classes.index(label) for label in labels])
    chances = np.eye(len(classes))[predicted]
    if hasattr(model, "predict_proba"):
        chances = by_class(model.predict_proba(inputs), model.classes_, classes)
    elif has_class_scores(model):
        scores = np.reshape(model.decision_function(inputs), (len(labels), -1))
        scores = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        chances = by_class(softmax(scores, axis=1), model.classes_, classes)
    groups, owners = group_codes(data.groups, len(data))
    of_groups = TYPICAL.scores(chances, owners, len(groups))[owners]
    by_group = np.nan_to_num(of_groups).argmax(axis=1)
    return SplitPredictions(chances, predicted, by_group, of_groups, np.zeros(len(labels), bool))
