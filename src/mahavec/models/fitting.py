"""From labelled images to a fitted estimator, whatever its head."""

from typing import Any

import numpy as np

from mahavec.core.arrays import Float64Array
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS
from mahavec.embedding.estimator import executor_of, set_state, state_of
from mahavec.embedding.resolving import name_of_method, preprocessor_of, with_method
from mahavec.embedding.sizes import with_remarks_on_shrinking
from mahavec.embedding.training_set import TrainingSet
from mahavec.encoders.sampling import draw_seed
from mahavec.exceptions import warn
from mahavec.models import auto, tuned
from mahavec.models.settings import SupervisedSettings, check_labels, check_model, checked_weights
from mahavec.models.training import Fold, Trainer
from mahavec.preprocessing.audit import Audit, audit_images


def fit_model(
    estimator: SupervisedSettings,
    data: Dataset,
    sample_weight: Any,
    skip_broken: bool,
    near_copies: bool,
) -> None:
    weights = checked_weights(sample_weight, data)
    audit = audit_training(model := with_method(estimator), data, skip_broken, near_copies)
    warn(*audit.remarks, *audit.of_one_file(), *audit.conflicts())
    weights = checked_weights(weights[audit.rows], audit.data)
    fit_audited(model, audit.subset(np.flatnonzero(weights)), weights[weights > 0])
    set_state(estimator, state_of(model), model.method)
    warn(*state_of(estimator).warnings(estimator.false_alarms))


def audit_training(
    model: SupervisedSettings, data: Dataset, skip_broken: bool, near_copies: bool
) -> Audit:
    """Check the settings, and then read every image."""
    branches = check_model(model, data)
    options = {"skip_broken": skip_broken, "near_copies": near_copies, "every_class": True}
    audit = audit_images(data, preprocessor_of(model), executor_of(model), **options)
    return with_remarks_on_shrinking(audit, branches)


def fit_audited(model: Any, audit: Audit, weights: Float64Array | None = None) -> list[Fold]:
    """Fit `model` on images that have been read, and give the folds that calibrated it."""
    if audit.data.target == CLASS:
        check_labels(audit.data)  # A class may have held only masks.
    seed, executor = draw_seed(model.random_state), executor_of(model)
    if name_of_method(model) == "auto":
        trained, folds = auto.choose(model, audit, weights, seed, executor)
    elif name_of_method(model) == "tuned":
        trained, folds = tuned.choose(model, TrainingSet(audit, weights), seed, executor)
    else:
        trained, folds = Trainer(model, TrainingSet(audit, weights), seed, executor).train()
    set_state(model, trained)
    return folds
