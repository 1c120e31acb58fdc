"""Scores of models that exist already: on an outside test set, or on training's held-out images."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.checks import check_count, is_count
from mahavec.datasets.dataset import Dataset, relabelled
from mahavec.datasets.good_images import good_label_among
from mahavec.datasets.loading import FOR_TESTING, as_dataset
from mahavec.datasets.targets import (
    CLASS,
    LABELS,
    NUMBER,
    as_texts,
    in_order,
    label_names,
    named_as,
)
from mahavec.embedding.estimator import executor_of, set_state, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.leaks import are_accepted, audit_for_testing, note_on_accepted
from mahavec.evaluation.records import (
    EvaluationRecord,
    MethodPredictions,
    Outcome,
    SplitPredictions,
)
from mahavec.evaluation.results import Evaluation, evaluation_of
from mahavec.evaluation.splits import Split
from mahavec.evaluation.stopwatch import Stopwatch
from mahavec.exceptions import warn
from mahavec.heads.departure import DEPARTURE
from mahavec.heads.head import Head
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
    if not hasattr(model, "assess"):
        raise ValueError(
            f"score takes a fitted ImageClassifier or AnomalyDetector; got {type(model).__name__}. "
            "Give any other classifier to evaluate."
        )
    fitted, executor, warnings = fitted_of(model), executor_of(model), warnings_for(model)
    head, rate = fitted.head, model.false_alarms
    data = as_dataset(data, skip_broken, FOR_TESTING, head.has_classes, data_target(head))
    kinds, defective = np.array(as_texts(data.labels)), None
    if data.target != (head.target if head.target in (NUMBER, LABELS) else CLASS):
        raise ValueError(
            f"the model's `target` is {head.target}, and that of these labels is {data.target}."
        )
    if head.target == DEPARTURE:
        data, known, defective = _as_good_and_defective(data, top_n, good_label)
    elif good_label is not None:
        raise ValueError("`good_label` is for a model of good images alone. Leave it out.")
    else:
        known = _known_classes(head, data, top_n)
    if head.target == LABELS:
        data = relabelled(data, named_as(data.labels, known))
        if untested := [name for name in known if name not in label_names(data.labels)]:
            warnings.append(
                f"The test set lacks these labels, so they are not tested: {some_of(untested)}."
            )
    audit, leaks = audit_for_testing(fitted, data, executor, skip_broken, near_copies)
    audit = replace(audit, order=getattr(head, "order", None))
    data, classes = audit.data, audit.classes
    if data.target == CLASS:
        classes = in_order({*known, *classes}, audit.order)
    stopwatch = Stopwatch(executor, len(data))
    scores, remarks = fitted.score(list(data.images), stopwatch.executor, infos=audit.infos)
    found = head.assess(scores, rate)
    outcome = Outcome(
        split=Split(np.empty(0, np.int64), np.arange(len(data))),
        answers=SplitPredictions.of(found, head, data, classes)
        if defective is None
        else SplitPredictions.of_detector(found, head.threshold(rate), data, defective),
        calibrated=head.is_calibrated,
        model=lambda: model,
        predict_seconds=stopwatch.seconds(),
    )
    warnings += remarks
    if unknown := sorted(set(classes) - set(known)):
        warnings.append(
            f"The model does not know {counted(len(unknown), 'class')}, whose images all count "
            f"as mistakes: {some_of(unknown)}."
        )
    seed = model.random_state if is_count(model.random_state, 0) else None
    methods = {
        name_of_method(model): (tested := MethodPredictions(model, [outcome], audit, classes))
    }
    record = EvaluationRecord(methods, classes, "the saved model", seed, omissions=leaks)
    if defective is not None:
        tested.positive_class, tested.novelty = defective, found.novelty
        record = replace(record, kinds=kinds[audit.rows])
    return evaluation_of(record, [*warnings, *audit.warnings(splitting=False)], len(known), top_n)


def data_target(head: Head) -> str | None:
    """How the labels are read that test this head."""
    return None if head.target == DEPARTURE else head.target


def _known_classes(head: Head, data: Dataset, top_n: int | None) -> list[str]:
    known = list(map(str, head.classes))
    if top_n is not None:
        check_count("top_n", top_n)
    if not head.has_classes:
        if top_n is not None:
            raise ValueError("`top_n` is for one class an image. Leave it out.")
        return known
    given = set(map(str, data.labels))
    if given.isdisjoint(known):
        raise ValueError(
            f"none of the labels ({some_of(sorted(given))}) is a class of the model "
            f"({some_of(known)}).\nSpell the labels as in training."
        )
    return known


def _as_good_and_defective(
    data: Dataset, top_n: int | None, good_label: Any
) -> tuple[Dataset, list[str], int]:
    """The data with two classes, those classes, and the number of the defective one."""
    if top_n is not None:
        raise ValueError("a detector ranks no classes. Leave out `top_n`.")
    kinds, good = data.labels.astype(str), good_label_among(data.labels, good_label)
    others = set(kinds.tolist()) - {good}
    defective = others.pop() if len(others) == 1 else "defective"
    defective = f"not {good}" if defective == good else defective
    classes, labels = sorted([good, defective]), np.where(kinds == good, good, defective)
    return relabelled(data, labels), classes, classes.index(defective)


def fit_and_score(model: Any, audit: Audit) -> Evaluation | None:
    """Fit `model`, and score the images that its calibration held out; None if there were none.

    Whatever weakens the data is given as warnings, whether or not any images were held out.
    """
    audit.check_can_be_split()
    warn(*audit.remarks)  # These need not wait for the training.
    folds = fit_audited(model, audit)
    warn(*(warning for warning in audit.warnings() if warning not in audit.remarks))
    warn(*warnings_for(model))
    audit = replace(audit, order=getattr(model, "order", None))
    final, data, classes = state_of(model), audit.data, audit.classes
    if final.head.target == NUMBER:
        warn(*final.head.caveats)
    is_fair = ~are_accepted(data)
    if not (folds := [fold for fold in folds if is_fair[fold.held].any()]):
        return None

    def outcome(fold: Fold) -> Outcome:
        own = fold.model.head
        trained = replace(
            fold.model, head=replace(final.head, linear=own.linear, novelty=own.novelty)
        )
        set_state(smaller := clone(model), trained)
        held = fold.held[kept := is_fair[fold.held]]
        split = Split(np.delete(np.arange(len(data)), fold.held), held)
        found = trained.head.assess(fold.scores.of_images(kept), model.false_alarms)
        answers = SplitPredictions.of(found, trained.head, audit.subset(held).data, classes)
        # These very images calibrated the model, so they cannot vouch for that.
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
    if getattr(model, "min_recall", None):
        warnings.append(
            "The decision was set on these same images, so their recall and false alarms look "
            "better than they are. An evaluation with `min_recall` shows what new images reach."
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
