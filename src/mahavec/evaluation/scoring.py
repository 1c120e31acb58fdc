"""Scores of models that exist already: on an outside test set, or on training's held-out images."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Indices
from mahavec.core.checks import check_count, is_count
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.loading import FOR_TESTING, as_dataset
from mahavec.datasets.targets import CLASS, in_order
from mahavec.embedding.estimator import executor_of, fit_of, set_state, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.changes import change_between
from mahavec.evaluation.leaks import are_accepted, audit_for_testing, note_on_accepted
from mahavec.evaluation.records import EvaluationRecord, MethodPredictions, SplitOutcome
from mahavec.evaluation.results import Evaluation, evaluation_of, record_of
from mahavec.evaluation.specimens import check_unit
from mahavec.evaluation.splits import Split
from mahavec.evaluation.stopwatch import Stopwatch
from mahavec.exceptions import warn
from mahavec.heads.testing import LabelledImages
from mahavec.models.anomaly_detector import AnomalyDetector
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitted import fitted_of, warnings_for
from mahavec.models.fitting import fit_audited
from mahavec.models.regressor import ImageRegressor
from mahavec.models.training import Fold
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import counted, some_of


def score(
    model: ImageClassifier | ImageRegressor | AnomalyDetector,
    data: Dataset | PathLike,
    *,
    against: ImageClassifier | ImageRegressor | AnomalyDetector | None = None,
    per: str = "image",
    top_n: int | None = None,
    skip_broken: bool = False,
    good_label: Any = None,
    near_copies: bool = True,
) -> Evaluation:
    """Give the scores of `evaluate`, for a fitted model on a labelled test set.

    Parameters
    ----------
    model : ImageClassifier, ImageRegressor or AnomalyDetector
        Fitted, or loaded.
    data : Dataset or path
        The test images, or a folder or table for `load_images`. Of one with a split, the test
        images are taken.
    against : a model of the same kind or None, default=None
        An earlier model. The images that trained it are left out too, and the result's `change`
        compares the two on the rest.
    per : {"image", "group"}, default="image"
        The unit of every figure. With "group", each specimen gets one verdict from all its images.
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
    models = [model] if against is None else [model, against]
    for each in models:
        if not hasattr(each, "assess"):
            raise ValueError(
                "score takes a fitted ImageClassifier or AnomalyDetector; got "
                f"{type(each).__name__}. Give any other classifier to evaluate."
            )
    head, other = fitted_of(model).head, fitted_of(models[-1]).head
    if (head.has_classes, head.data_target) != (other.has_classes, other.data_target):
        raise ValueError(f"`against` is {other.kind}, and the model {head.kind}. Give two alike.")
    if top_n is not None:
        check_count("top_n", top_n)
        head.check_has_classes("top_n")
    data = as_dataset(data, skip_broken, FOR_TESTING, head.has_classes, head.data_target)
    tests = [_test_of(each, data, per, good_label, skip_broken, near_copies) for each in models]
    if against is None:
        return _scored(tests[0], data, top_n, per)
    if not len(rows := np.intersect1d(tests[0].audit.rows, tests[1].audit.rows)):
        raise ValueError("Each image trained one model or the other. Give other specimens.")
    leaks = [
        f"For the other model: {text}" for text in tests[1].leaks if text not in tests[0].leaks
    ]
    tests[0].leaks.extend(leaks)
    new, old = (_scored(test.of_rows(rows), data, top_n, per) for test in tests)
    ((before,), (after,)) = (record_of(each).methods.values() for each in (old, new))
    return replace(new, change=change_between(before, after))


class _Test(NamedTuple):
    model: Any
    images: LabelledImages
    audit: Audit  # Of those images that can test the model.
    leaks: list[str]

    def of_rows(self, rows: Indices) -> "_Test":
        return self._replace(
            audit=self.audit.subset(np.flatnonzero(np.isin(self.audit.rows, rows)))
        )


def _test_of(
    model: Any, data: Dataset, per: str, good_label: Any, skip_broken: bool, near_copies: bool
) -> _Test:
    test = (fitted := fitted_of(model)).head.test_images(data, good_label)
    check_unit(per, test.data, test.defective or fit_of(model).settings.get("any_positive"))
    found = audit_for_testing(fitted, test.data, executor_of(model), skip_broken, near_copies)
    return _Test(model, test, *found)


def _scored(given: _Test, data: Dataset, top_n: int | None, per: str) -> Evaluation:
    model, test, audit, leaks = given
    fitted, executor, warnings = fitted_of(model), executor_of(model), warnings_for(model)
    head = fitted.head
    audit = replace(audit, order=head.order)
    classes = audit.classes
    if data.target == CLASS:  # A class of the model may be absent, and still be predicted.
        classes = in_order({*test.classes, *classes}, head.order)
    stopwatch = Stopwatch(executor, len(audit.data))
    scores, remarks = fitted.score(list(audit.data.images), stopwatch.executor, infos=audit.infos)
    found = head.assess(scores, model.false_alarms)
    outcome = SplitOutcome(
        split=Split(np.empty(0, np.int64), np.arange(len(audit.data))),
        answers=head.to_measure(found, test._replace(data=audit.data, classes=classes)),
        calibrated=head.is_calibrated,
        model=lambda: model,
        predict_seconds=stopwatch.seconds(),
    )
    warnings += [*test.warnings, *remarks]
    if unknown := sorted(set(classes) - set(test.classes)):
        warnings.append(
            f"The model does not know {counted(len(unknown), 'class')}, whose images all count "
            f"as mistakes: {some_of(unknown)}."
        )
    seed = model.random_state if is_count(model.random_state, 0) else None
    predictions = MethodPredictions(model, [outcome], audit, classes)
    methods = {name_of_method(model): predictions}
    record = EvaluationRecord(methods, classes, "the saved model", seed, omissions=leaks)
    if test.defective is not None:
        predictions.positive_class, predictions.novelty = (
            classes.index(test.defective),
            found.novelty,
        )
        record = replace(record, kinds=data.labels.astype(str)[audit.rows])
    warnings += audit.warnings(splitting=False)
    return evaluation_of(record, warnings, len(test.classes), top_n, per)


def fit_and_score(model: Any, audit: Audit) -> Evaluation | None:
    """Fit `model`, and score the images that its calibration held out; None if there were none.

    Whatever weakens the data is given as warnings, whether or not any images were held out.
    """
    audit.check_can_be_split()
    warn(*audit.remarks)  # These need not wait for the training.
    folds = fit_audited(model, audit)
    warn(*(warning for warning in audit.warnings() if warning not in audit.remarks))
    warn(*warnings_for(model))
    audit = replace(audit, order=state_of(model).head.order)
    final, data, classes = state_of(model), audit.data, audit.classes
    is_fair = ~are_accepted(data)
    if not (folds := [fold for fold in folds if is_fair[fold.held].any()]):
        return None

    def outcome(fold: Fold) -> SplitOutcome:
        own = fold.model.head
        trained = replace(
            fold.model, head=replace(final.head, linear=own.linear, novelty=own.novelty)
        )
        set_state(smaller := clone(model), trained)
        held = fold.held[kept := is_fair[fold.held]]
        split = Split(np.delete(np.arange(len(data)), fold.held), held)
        found = trained.head.assess(fold.scores.of_images(kept), model.false_alarms)
        answers = trained.head.to_measure(found, LabelledImages(audit.subset(held).data, classes))
        # These very images calibrated the model, so they cannot vouch for that.
        return SplitOutcome(split, answers, calibrated=False, model=lambda: smaller)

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
            f"An evaluation of the method {name_of_method(model)} has no such bias."
        )
    if getattr(model, "min_recall", None):
        warnings.append(
            "The decision was set on these same images, so their recall and false alarms look "
            "better than they are. An evaluation with `min_recall` shows what new images reach."
        )
    if getattr(model, "any_positive", None) is not None:
        warnings.append(
            "The threshold was set on these same images, which flatters the result a little. An "
            "evaluation with `any_positive` has no such bias."
        )
    methods = {name_of_method(model): MethodPredictions(model, outcomes, audit, classes)}
    record = EvaluationRecord(
        methods,
        classes,
        protocol,
        model.random_state,
        final_model=model,
        omissions=note_on_accepted(data),
    )
    return evaluation_of(record, warnings)
