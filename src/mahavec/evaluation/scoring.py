"""Scores of models that exist already: on an outside test set, or on training's held-out images."""

import time
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from mahavec.classify import calibration
from mahavec.classify.classifier import ImageClassifier
from mahavec.classify.training import Fold
from mahavec.core.checks import check_count, is_count
from mahavec.evaluation.results import Evaluation, MethodResult, Outcome, by_class, default_top_n
from mahavec.evaluation.splits import Split
from mahavec.evaluation.survey import Survey, survey
from mahavec.images.dataset import Dataset, as_dataset
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import counted, some_of


def score(
    model: ImageClassifier, data: Dataset | PathLike, *, top_n: int | None = None
) -> Evaluation:
    """The scores that `evaluate` gives, for a fitted model on a labelled test set.

    The result warns of images that the model was trained on, and of classes that it does not know.
    """
    trained, data = model._state(), as_dataset(data)
    if top_n is not None:
        check_count("top_n", top_n)
    known, given = list(map(str, trained.classes)), set(map(str, data.labels))
    if given.isdisjoint(known):
        raise ValueError(
            f"none of the labels ({some_of(sorted(given))}) is a class of the model "
            f"({some_of(known)}).\nSpell the labels as in training."
        )
    surveyed, classes = survey(data, model.n_jobs), sorted({*known, *given})
    start = time.perf_counter()
    predictions = model.assess(data.images)
    seconds = time.perf_counter() - start
    chances = by_class(predictions.probabilities, trained.classes, classes)
    split = Split(np.empty(0, np.int64), np.arange(len(data)))
    outcome = Outcome(
        split, chances, predictions.unusual, None, seconds, bool(trained.held_out), lambda: model
    )

    warnings, training = [], set(trained.fingerprints)
    seen = [
        n for n, key in zip(surveyed.names, surveyed.fingerprints, strict=True) if key in training
    ]
    if seen:
        warnings.append(
            f"The model was trained on {len(seen)} of these {len(data)} images, so the result "
            f"looks better than it is. Remove them from the test set: {some_of(seen)}."
        )
    if unknown := sorted(given - set(known)):
        warnings.append(
            f"The model does not know {counted(len(unknown), 'class')}, whose images all count "
            f"as mistakes: {some_of(unknown)}."
        )
    result = MethodResult(model, [outcome], surveyed, classes, default_top_n(len(known), top_n))
    warnings += surveyed.warnings(splitting=False)
    protocol = "the saved model"
    seed = model.random_state if is_count(model.random_state, 0) else None
    return Evaluation({model._name(): result}, classes, [split], warnings, surveyed, protocol, seed)


def fit_and_score(model: ImageClassifier, data: Dataset) -> Evaluation | None:
    """Fit `model`, and score the images that its calibration held out; None if there were none."""
    folds = model._fit(data.images, data.labels, data.groups)
    if not folds:
        return None
    final = model._state()
    surveyed = Survey(data, final.fingerprints)
    classes = surveyed.classes

    def outcome(fold: Fold) -> Outcome:
        smaller = clone(model)
        smaller._trained = replace(fold.model, temperature=final.temperature)
        split = Split(np.delete(np.arange(len(data)), fold.held), fold.held)
        chances = by_class(
            calibration.probabilities(fold.scores, final.temperature), final.classes, classes
        )
        # These very images chose the temperature, so they cannot vouch for it.
        return Outcome(split, chances, fold.unusual, None, None, False, lambda: smaller)

    outcomes = list(map(outcome, folds))
    result = MethodResult(model, outcomes, surveyed, classes, default_top_n(len(classes)))
    share = np.mean([len(each.split.train) for each in outcomes]) / len(data)
    protocol = (
        f"{counted(len(folds), 'trial model')} trained without them on {share:.0%} of the images "
        "(the saved model learned from all)"
    )
    splits, warnings = [each.split for each in outcomes], surveyed.warnings()
    return Evaluation(
        {model._name(): result}, classes, splits, warnings, surveyed, protocol, model.random_state
    )
