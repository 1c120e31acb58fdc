"""The measures of a number, of a grade and of several labels, with intervals by groups."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.metrics import cohen_kappa_score, mean_absolute_error, r2_score, roc_auc_score

from mahavec.core.arrays import Array, Float64Array
from mahavec.datasets.targets import LABELS, NUMBER, flag_matrix, label_names
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.statistics import LEVEL, accuracy_interval
from mahavec.heads.grades import ranks_of

_MOST_BLOCKS = 40  # More groups are left out several at a time.
_TAIL = (1 - LEVEL) / 2


class Metric(NamedTuple):
    """A figure with its 95% interval, which counts the images of one group as related.

    Attributes
    ----------
    value, low, high : float
        With too few groups, the interval is all that the figure could be.
    """

    value: float
    low: float
    high: float


def metrics_of(predictions: MethodPredictions, classes: list[str]) -> dict[str, Metric]:
    """One that the test cannot give, such as the recall of a label that it lacks, is left out."""
    data, order = predictions.audit.data, getattr(predictions.estimator, "order", None)
    if data.target == NUMBER:
        found = _of_a_number(predictions)
    elif data.target == LABELS:
        found = _of_labels(predictions)
    else:
        found = {} if order is None else _of_grades(predictions, classes, list(map(str, order)))
    return {name: metric for name, metric in found.items() if metric is not None}


def merit_of(predictions: MethodPredictions, rows: Array) -> float:
    """What methods are compared by: R² against the spread of all the tests, or the mean AUC."""
    truth, outputs = (
        predictions.audit.data.labels[predictions.images],
        predictions.probabilities[rows],
    )
    if predictions.audit.data.target == NUMBER:
        return float(1 - np.mean((outputs[:, 0] - truth[rows]) ** 2) / (truth.var() or 1))
    return float(np.nan_to_num(_mean_auc(flag_matrix(truth)[rows], outputs), nan=0.5))


def _of_a_number(predictions: MethodPredictions) -> dict[str, Metric | None]:
    truth, (values, low, high) = (
        predictions.audit.data.labels[predictions.images],
        predictions.probabilities.T,
    )
    has_ranges = all(each.calibrated for each in predictions.outcomes)
    return {
        "mean_error": _jackknife(predictions, mean_absolute_error, truth, values, (0, np.inf)),
        "r2": _jackknife(predictions, _r2, truth, values, (-np.inf, 1)),
        "coverage": _share(
            predictions, (low <= truth) & (truth <= high), np.full(len(truth), has_ranges)
        ),
    }


def _of_grades(
    predictions: MethodPredictions, classes: list[str], order: list[str]
) -> dict[str, Metric | None]:
    truth, predicted = ranks_of(classes, order)[[predictions.truth, predictions.predicted], ...]
    kappa = _jackknife(predictions, partial(_kappa, len(order)), truth, predicted, (-1, 1))
    n_groups = len(set(predictions.audit.groups[predictions.images]))
    return {
        "within_one": _share(
            predictions, np.abs(truth - predicted) <= 1, np.full(len(truth), True)
        ),
        "kappa": _allowing_for_luck(kappa, n_groups),
    }


def _of_labels(predictions: MethodPredictions) -> dict[str, Metric | None]:
    labels, groups = (
        predictions.audit.data.labels[predictions.images],
        predictions.audit.groups[predictions.images],
    )
    mean = _jackknife(
        predictions, _mean_auc, flag_matrix(labels), predictions.probabilities, (0, 1)
    )
    found = {"mean_auc": _allowing_for_luck(mean, len(set(groups)))}
    for name, chances in zip(label_names(labels), predictions.probabilities.T, strict=True):
        flags, given = labels[name], chances > 0.5
        auc = _jackknife(predictions, _mean_auc, flags[:, None], chances[:, None], (0, 1))
        rarer = min(len(set(groups[flags])), len(set(groups[~flags])))
        found[f"recall:{name}"] = _share(predictions, given, flags)
        found[f"precision:{name}"] = _share(predictions, flags, given)
        found[f"auc:{name}"] = _allowing_for_luck(auc, rarer)
    return found


def _share(predictions: MethodPredictions, is_right: Array, among: Array) -> Metric | None:
    if not len(images := predictions.images[among]):
        return None
    interval = accuracy_interval(
        is_right[among], predictions.audit.groups[images], len(set(images))
    )
    return Metric(float(is_right[among].mean()), *interval)


def _jackknife(
    predictions: MethodPredictions,
    measure: Callable[[Array, Array], Any],
    truth: Array,
    outputs: Array,
    bounds: tuple[float, float],
) -> Metric | None:
    """Student's interval, from how far the figure moves when each group is left out."""
    if np.isnan(value := float(measure(truth, outputs))):
        return None
    blocks = (
        np.unique(predictions.audit.groups[predictions.images], return_inverse=True)[1]
        % _MOST_BLOCKS
    )
    if (n := blocks.max() + 1) < 2:
        return Metric(value, *bounds)
    others = [measure(truth[blocks != block], outputs[blocks != block]) for block in range(n)]
    reach = np.nan_to_num(stats.t.isf(_TAIL, n - 1) * np.sqrt((n - 1) * np.var(others)), nan=np.inf)
    low, high = np.clip([value - reach, value + reach], *bounds).tolist()
    return Metric(value, low, high)


def _allowing_for_luck(metric: Metric | None, n_groups: int) -> Metric | None:
    """A perfect figure moves with no group. Clopper and Pearson's bound holds for n of n."""
    return metric and metric._replace(low=min(metric.low, _TAIL ** (1 / max(n_groups, 1))))


def _r2(truth: Float64Array, values: Float64Array) -> float:
    return float(r2_score(truth, values)) if np.ptp(truth) else np.nan


def _kappa(n_grades: int, truth: Float64Array, predicted: Float64Array) -> float:
    truth, predicted = (each[~np.isnan(truth)].astype(int) for each in (truth, predicted))
    if len(np.union1d(truth, predicted)) < 2:
        return np.nan
    return float(cohen_kappa_score(truth, predicted, labels=range(n_grades), weights="quadratic"))


def _mean_auc(flags: Array, chances: Float64Array) -> float:
    varies = flags.any(axis=0) & ~flags.all(axis=0)
    each = list(map(roc_auc_score, flags.T[varies], chances.T[varies]))
    return float(np.mean(each)) if each else np.nan
