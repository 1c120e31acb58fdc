"""Scores of models that exist already: on an outside test set, or on training's held-out images."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.anomalies.anomaly_detector import AnomalyDetector
from mahavec.core.checks import check_count, is_count
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.loading import FOR_TESTING, as_dataset
from mahavec.embedding.estimator import executor_of, idle_warnings, set_state, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.detector_scoring import score_detector
from mahavec.evaluation.leaks import are_accepted, audit_for_testing, note_on_accepted
from mahavec.evaluation.records import Answers, Outcome, Record, Tested
from mahavec.evaluation.results import Evaluation, evaluation_of
from mahavec.evaluation.splits import Split
from mahavec.evaluation.stopwatch import Stopwatch
from mahavec.exceptions import warn
from mahavec.models.classifier import ImageClassifier, fit_audited, flag_warnings
from mahavec.models.training import Fold
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import counted, some_of


def score(
    model: ImageClassifier | AnomalyDetector,
    data: Dataset | PathLike,
    *,
    top_n: int | None = None,
    skip_broken: bool = False,
    good_label: Any = None,
    near_copies: bool = True,
) -> Evaluation:
    """Give the scores of `evaluate`, for a fitted model on a labelled test set.

    Parameters
    ----------
    model : ImageClassifier or AnomalyDetector
        Fitted, or loaded.
    data : Dataset or path
        The test images, or a folder or table for `load_images`. Of one with a split, the test
        images are taken.
    top_n : int or None, default=None
        A further N for top-N accuracy, beside 2, 3 and 5.
    skip_broken : bool, default=False
        Leave out images that cannot be read, with a warning.
    good_label : str, int or None, default=None
        For a detector, the label of the good images. None finds "good", "OK" or the like. All
        other labels together make the class of defective images.
    near_copies : bool, default=True
        Look for images that were recompressed, resized, mirrored, turned or changed in brightness:
        from the training images, and from one another. False looks only for identical pixels.

    Returns
    -------
    Evaluation
        It leaves out the images and groups that trained the model, and labels that were accepted
        from a model. Its warnings count them, and name classes that the model does not know.

    Raises
    ------
    ValueError
        If no image is left.

    Examples
    --------
    >>> import mahavec as mv
    >>> data = mv.load_images("photos/")
    >>> model = mv.ImageClassifier(n_words=8).fit(data.images[::2], data.labels[::2])
    >>> mv.score(model, mv.Dataset(data.images[1::2], data.labels[1::2])).methods["fast"].accuracy
    1.0
    """
    if isinstance(model, AnomalyDetector):
        if top_n is not None:
            raise ValueError("a detector ranks no classes. Leave out `top_n`.")
        data = as_dataset(data, skip_broken, FOR_TESTING, as_classes=False)
        return score_detector(model, data, good_label, skip_broken, near_copies)
    if not isinstance(model, ImageClassifier):
        raise ValueError(
            f"score takes a fitted ImageClassifier or AnomalyDetector; got {type(model).__name__}. "
            "Give any other classifier to evaluate."
        )
    if good_label is not None:
        raise ValueError("`good_label` is for a model of good images alone. Leave it out.")
    of_the_flag = flag_warnings(model)
    trained, executor = state_of(model), executor_of(model)
    data = as_dataset(data, skip_broken, FOR_TESTING)
    if top_n is not None:
        check_count("top_n", top_n)
    known, given = list(map(str, trained.classes)), set(map(str, data.labels))
    if given.isdisjoint(known):
        raise ValueError(
            f"none of the labels ({some_of(sorted(given))}) is a class of the model "
            f"({some_of(known)}).\nSpell the labels as in training."
        )
    audit, leaks = audit_for_testing(trained, data, executor, skip_broken, near_copies)
    data, given = audit.data, set(audit.classes)
    classes, stopwatch = sorted({*known, *given}), Stopwatch(executor, len(data))
    scores, remarks = trained.score(list(data.images), stopwatch.executor, infos=audit.infos)
    outcome = Outcome(
        split=Split(np.empty(0, np.int64), np.arange(len(data))),
        answers=Answers.of(trained.predictions(scores, model.false_alarms), data.labels, classes),
        calibrated=trained.calibration.held_out > 0,
        model=lambda: model,
        predict_seconds=stopwatch.seconds(),
    )

    warnings = [*idle_warnings(model), *of_the_flag, *remarks]
    if unknown := sorted(given - set(known)):
        warnings.append(
            f"The model does not know {counted(len(unknown), 'class')}, whose images all count "
            f"as mistakes: {some_of(unknown)}."
        )
    warnings += audit.warnings(splitting=False)
    seed = model.random_state if is_count(model.random_state, 0) else None
    methods = {name_of_method(model): Tested(model, [outcome], audit, classes)}
    record = Record(methods, classes, "the saved model", seed, omissions=leaks)
    return evaluation_of(record, warnings, len(known), top_n)


def fit_and_score(model: ImageClassifier, audit: Audit) -> Evaluation | None:
    """Fit `model`, and score the images that its calibration held out; None if there were none.

    Whatever weakens the data is given as warnings, whether or not any images were held out.
    """
    audit.check_can_be_split()
    warn(*audit.remarks)  # These need not wait for the training.
    folds = fit_audited(model, audit)
    warn(*(warning for warning in audit.warnings() if warning not in audit.remarks))
    warn(*flag_warnings(model))
    final, data, classes = state_of(model), audit.data, audit.classes
    is_fair = ~are_accepted(data)
    if not (folds := [fold for fold in folds if is_fair[fold.held].any()]):
        return None

    def outcome(fold: Fold) -> Outcome:
        calibration = fold.model.calibration._replace(temperature=final.calibration.temperature)
        set_state(
            smaller := clone(model),
            trained := replace(fold.model, calibration=calibration, decision=final.decision),
        )
        held = fold.held[kept := is_fair[fold.held]]
        split = Split(np.delete(np.arange(len(data)), fold.held), held)
        found = trained.predictions(fold.scores.of_images(kept), model.false_alarms)
        answers = Answers.of(found, data.labels[held], classes)
        # These very images chose the temperature, so they cannot vouch for it.
        return Outcome(split, answers, calibrated=False, model=lambda: smaller)

    outcomes = list(map(outcome, folds))
    share = np.mean([len(each.split.train) for each in outcomes]) / len(data)
    protocol = (
        f"trial models that had not seen their labels. Each learned from {share:.0%} of the "
        "labels, and the saved model from all"
    )
    warnings = audit.warnings()
    if final.choice and len(final.choice.balanced_accuracies) > 1:
        warnings.append(
            "The recipe was chosen on these same images, which flatters it a little. "
            "An evaluation of the method auto has no such bias."
        )
    if final.decision:
        warnings.append(
            "The decision was set on these same images, so their recall and false alarms look "
            "better than they are. An evaluation with `min_recall` shows what new images reach."
        )
    methods = {name_of_method(model): Tested(model, outcomes, audit, classes)}
    record = Record(
        methods,
        classes,
        protocol,
        model.random_state,
        final_model=model,
        omissions=note_on_accepted(data),
    )
    return evaluation_of(record, warnings)
