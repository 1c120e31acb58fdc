"""One method's figures in an evaluation, and their JSON."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, confusion_matrix, precision_recall_fscore_support

from mahavec.core.arrays import Array, Indices
from mahavec.evaluation import statistics
from mahavec.evaluation.batches import batch_results
from mahavec.evaluation.learning_curve import learning_curve_of
from mahavec.evaluation.metrics import Metric, merit_of, metrics_of
from mahavec.evaluation.operating_points import area_under_curve
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.specimens import group_results
from mahavec.evaluation.suspects import suspects_of
from mahavec.heads.aggregation import group_codes
from mahavec.runtime.text import one_line


class MethodResult:
    """One method's scores, over the predictions of all splits together.

    Attributes
    ----------
    accuracy, balanced_accuracy : float
        The second counts every class alike.
    interval : (low, high)
        The 95% interval of `accuracy`, respecting groups.
    auc : float or None
        The area under the ROC curve; for more than two classes, the mean of each against the rest.
        None if only one class was tested, or the classifier gives no scores.
    misses, false_alarms : float or None
        The share of the defective images that a detector passed, and of the good ones that it
        flagged. With `min_recall`, the same for that class and the others. Otherwise None.
    scores : list of float
        The accuracy of each split.
    probabilities : list of arrays of shape (n_test_images, n_classes)
        One for each split, with NaN for a class that the model does not know. Where a
        classifier has no `predict_proba`, they only rank the classes.
    predicted : list of lists of str
        For each split, the label given to each test image.
    tile_accuracy : float or None
        Of single tiles. None without tiling.
    group_accuracy : float or None
        Of the model's verdicts on whole groups. None unless groups were given, each with one label.
    top_n : dict
        For each N, the share of images whose class is among the N likeliest.
    recall, precision : dict
        For each class; None where no image has, or was given, that class.
    recall_intervals : dict
        For each class, the 95% interval of its recall, respecting groups; or None.
    confusion : array of shape (n_classes, n_classes)
        True classes down, and predicted ones across.
    calibration_error, confidence_brier : float or None
        Of the confidence in the predicted label, the second being Brier's score. None if the
        confidences were not calibrated.
    train_seconds, predict_seconds : float or None
        The mean time of a split, if it was measured. The second includes what a network once took
        for any features that were in the cache.
    image_seconds : float or None
        `predict_seconds` for one image, with the cores working on several at once.
    suspects : list of Suspect
        The images whose labels are most doubtful, the worst first: a tenth of those tested, or up
        to 20 of the mistakes if that is more. A detector has none.
    learning_curve : list of LearningPoint
        By rising number of training images. It is empty unless it was asked for.
    choices : list of str
        The recipe that "auto" or "tuned" chose in each split. It is empty for other methods.
    metrics : dict
        For grades, a `Metric` for "within_one" grade and for "kappa", with quadratic weights.
        With `batch_column`, one for the accuracy on "unseen_batches".
    batches : dict
        With `batch_column`, a `BatchResult` for each batch.
    groups : list of GroupResult
        With `per="group"`, the verdict on each. All the figures above then count groups, and
        `predicted` and `probabilities` follow this list.
    """

    def __init__(
        self, predictions: MethodPredictions, classes: list[str], top_n: list[int]
    ) -> None:
        outcomes, right = predictions.outcomes, predictions.right
        self.probabilities = [outcome.answers.probabilities for outcome in outcomes]
        self.predicted = [[classes[code] for code in each.answers.predicted] for each in outcomes]
        self.accuracy = float(right.mean())
        self.auc = area_under_curve(predictions)
        self.misses, self.false_alarms = _errors(predictions)
        self.scores = [float(right[predictions.split == n].mean()) for n in range(len(outcomes))]
        self.interval = predictions.interval()
        self.recall_intervals = {
            label: predictions.interval(predictions.truth == code)
            if code in predictions.truth
            else None
            for code, label in enumerate(classes)
        }
        self.top_n = _top_n(predictions, top_n)
        pair, codes = (predictions.truth, predictions.predicted), range(len(classes))
        self.confusion: Indices = confusion_matrix(*pair, labels=codes)
        precision, recall, *_ = precision_recall_fscore_support(
            *pair, labels=codes, zero_division=np.nan
        )
        self.recall, self.precision = _by_class(classes, recall), _by_class(classes, precision)
        self.balanced_accuracy = float(np.mean([r for r in self.recall.values() if r is not None]))
        tiles = np.sum([outcome.answers.tiles for outcome in outcomes], axis=0)
        has_tiles = predictions.audit.preprocessor.tile and tiles[1]
        self.tile_accuracy = float(tiles[0] / tiles[1]) if has_tiles else None
        self.group_accuracy = _group_accuracy(predictions)
        self.calibration_error = self.confidence_brier = None
        if all(outcome.calibrated for outcome in outcomes):
            self.calibration_error = statistics.calibration_error(predictions.confidences, right)
            self.confidence_brier = float(
                brier_score_loss(right, predictions.confidences, pos_label=True)
            )
        self.choices = [outcome.choice for outcome in outcomes if outcome.choice]
        self.train_seconds = _mean([outcome.train_seconds for outcome in outcomes])
        self.predict_seconds = _mean([outcome.predict_seconds for outcome in outcomes])
        n_tested = len(predictions.of_images.images) / len(outcomes)
        self.image_seconds = self.predict_seconds and self.predict_seconds / n_tested
        self.suspects = [
            each._replace(image=int(predictions.audit.rows[each.image]))
            for each in suspects_of(predictions, classes)
        ]
        self.learning_curve = learning_curve_of(predictions)
        self.metrics = metrics_of(predictions, classes)
        if predictions.across:
            unseen = predictions.across.predictions
            self.metrics["unseen_batches"] = Metric(float(unseen.right.mean()), *unseen.interval())
        self.batches, self.groups = batch_results(predictions, classes), group_results(predictions)

    def __repr__(self) -> str:
        low, high = self.interval
        return f"<accuracy {self.accuracy:.1%}, 95% interval {low:.1%} to {high:.1%}>"


class TargetResult:
    """One method's scores for a number, or for several labels, over all splits together.

    Attributes
    ----------
    metrics : dict
        A `Metric` for each figure that the test can give. For a number: "mean_error", "r2", and the
        "coverage" of the 90% ranges. For labels: "mean_auc", and for each label "recall:NAME",
        "precision:NAME" and "auc:NAME".
    scores : list of float
        For each split, the R² or the mean AUC.
    predicted : list of arrays
        For each split, a row for each test image: its value, low and high, or its probability of
        each of the evaluation's `classes`.
    """

    def __init__(self, predictions: MethodPredictions, classes: list[str]) -> None:
        self.metrics = metrics_of(predictions, classes)
        self.scores = [
            merit_of(predictions, predictions.split == n) for n in range(len(predictions.outcomes))
        ]
        self.predicted = [outcome.answers.probabilities for outcome in predictions.outcomes]

    def __repr__(self) -> str:
        return f"<{', '.join(f'{k} {v.value:.3g}' for k, v in list(self.metrics.items())[:3])}>"


def _errors(predictions: MethodPredictions) -> tuple[float | None, float | None]:
    """The misses and the false alarms."""
    if predictions.positive_class is None:
        return None, None
    own, flagged = (
        predictions.truth == predictions.positive_class,
        predictions.predicted == predictions.positive_class,
    )
    return _mean((~flagged[own]).tolist()), _mean(flagged[~own].tolist())


def _by_class(classes: list[str], shares: Array) -> dict[str, float | None]:
    return {c: None if np.isnan(v) else float(v) for c, v in zip(classes, shares, strict=True)}


def _top_n(predictions: MethodPredictions, wanted: list[int]) -> dict[int, float]:
    if not predictions.has_ranking:
        return {}
    # The predicted class comes first: another library's may not be its likeliest.
    chances = (
        predictions.probabilities
        + np.eye(predictions.probabilities.shape[1])[predictions.predicted]
    )
    ranking = np.argsort(-chances, axis=1, kind="stable")
    hits = (ranking == predictions.truth[:, None]) & ~np.isnan(
        np.take_along_axis(chances, ranking, 1)
    )
    return {n: float(hits[:, :n].any(axis=1).mean()) for n in wanted}


def _group_accuracy(predictions: MethodPredictions) -> float | None:
    data = predictions.audit.data
    given = group_codes(data.groups, len(data))[1][predictions.images]
    predicted = np.concatenate([outcome.answers.by_group for outcome in predictions.outcomes])
    wholes = np.unique([predictions.split, given, predicted, predictions.truth], axis=1)
    if not data.has_groups or wholes.shape[1] > np.unique(wholes[:2], axis=1).shape[1]:
        return None
    return float(np.mean(wholes[2] == wholes[3]))


def as_json(result: Any, predictions: MethodPredictions, classes: list[str]) -> dict[str, Any]:
    metrics = {
        name: {key: value if np.isfinite(value) else None for key, value in each._asdict().items()}
        for name, each in result.metrics.items()
    }
    shared = {
        "metrics": metrics,
        "scores": result.scores,
        "settings": settings_of(predictions.estimator),
    }
    if isinstance(result, TargetResult):
        outputs = [np.where(np.isfinite(each), each, np.array(None)) for each in result.predicted]
        return shared | {"predicted": [each.tolist() for each in outputs]}
    novelty = predictions.novelty
    return shared | {
        "accuracy": result.accuracy,
        "balanced_accuracy": result.balanced_accuracy,
        "interval": list(result.interval),
        "auc": result.auc,
        "misses": result.misses,
        "false_alarms": result.false_alarms,
        "tile_accuracy": result.tile_accuracy,
        "group_accuracy": result.group_accuracy,
        "top_n": {str(n): share for n, share in result.top_n.items()},
        "recall": result.recall,
        "recall_intervals": {k: v and list(v) for k, v in result.recall_intervals.items()},
        "precision": result.precision,
        "confusion": result.confusion.tolist(),
        "calibration_error": result.calibration_error,
        "confidence_brier": result.confidence_brier,
        "train_seconds": result.train_seconds,
        "predict_seconds": result.predict_seconds,
        "image_seconds": result.image_seconds,
        "suspects": [each._asdict() for each in suspects_of(predictions, classes)],
        "learning_curve": [
            each._asdict() | {"interval": list(each.interval)} for each in result.learning_curve
        ],
        "batches": {
            name: each._asdict() | {"interval": list(each.interval)}
            for name, each in result.batches.items()
        },
        "groups": [each._asdict() for each in result.groups],
        "choices": result.choices,
        "predicted": result.predicted,
        "probabilities": list(map(_listed, result.probabilities)),
        "novelty": None if novelty is None else _listed(novelty),
    }


def settings_of(model: Any) -> str:
    settings = clone(model)
    if "n_jobs" in settings.get_params(deep=False):  # It changes no result.
        settings.set_params(n_jobs=None)
    return one_line(settings)


def _listed(values: Array) -> Any:
    """JSON has no NaN and no infinity."""
    return np.where(np.isfinite(values), values.round(6), np.array(None)).tolist()


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
