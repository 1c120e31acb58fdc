"""What an evaluation found."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, confusion_matrix, precision_recall_fscore_support

from mahavec._version import __version__
from mahavec.core.arrays import Array, Indices
from mahavec.evaluation import statistics
from mahavec.evaluation.chance import below_chance
from mahavec.evaluation.learning_curve import learning_curve_of
from mahavec.evaluation.metrics import merit_of, metrics_of
from mahavec.evaluation.operating_points import area_under_curve
from mahavec.evaluation.records import EvaluationRecord, MethodPredictions
from mahavec.evaluation.splits import Split
from mahavec.evaluation.suspects import suspects_of
from mahavec.heads.aggregation import group_codes
from mahavec.runtime.text import counted, one_line

_NETWORK_LIBRARIES = ("onnxruntime", "torch", "timm", "transformers")
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "pillow")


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
        The recipe that "auto" chose in each split. It is empty for other methods.
    metrics : dict
        For grades, a `Metric` for "within_one" grade and for "kappa", with quadratic weights.
    """

    def __init__(self, tested: MethodPredictions, classes: list[str], top_n: list[int]) -> None:
        outcomes, right = tested.outcomes, tested.right
        self.probabilities = [outcome.answers.probabilities for outcome in outcomes]
        self.predicted = [[classes[code] for code in each.answers.predicted] for each in outcomes]
        self.accuracy = float(right.mean())
        self.auc = area_under_curve(tested)
        self.misses, self.false_alarms = _errors(tested)
        self.scores = [float(right[tested.split == n].mean()) for n in range(len(outcomes))]
        self.interval = tested.interval()
        self.recall_intervals = {
            label: tested.interval(tested.truth == code) if code in tested.truth else None
            for code, label in enumerate(classes)
        }
        self.top_n = _top_n(tested, top_n)
        pair, codes = (tested.truth, tested.predicted), range(len(classes))
        self.confusion: Indices = confusion_matrix(*pair, labels=codes)
        precision, recall, *_ = precision_recall_fscore_support(
            *pair, labels=codes, zero_division=np.nan
        )
        self.recall, self.precision = _by_class(classes, recall), _by_class(classes, precision)
        self.balanced_accuracy = float(np.mean([r for r in self.recall.values() if r is not None]))
        tiles = np.sum([outcome.answers.tiles for outcome in outcomes], axis=0)
        has_tiles = tested.audit.preprocessor.tile and tiles[1]
        self.tile_accuracy = float(tiles[0] / tiles[1]) if has_tiles else None
        self.group_accuracy = _group_accuracy(tested)
        self.calibration_error = self.confidence_brier = None
        if all(outcome.calibrated for outcome in outcomes):
            self.calibration_error = statistics.calibration_error(tested.confidences, right)
            self.confidence_brier = float(
                brier_score_loss(right, tested.confidences, pos_label=True)
            )
        self.choices = [outcome.choice for outcome in outcomes if outcome.choice]
        self.train_seconds = _mean([outcome.train_seconds for outcome in outcomes])
        self.predict_seconds = _mean([outcome.predict_seconds for outcome in outcomes])
        self.image_seconds = self.predict_seconds and self.predict_seconds * len(outcomes) / len(
            right
        )
        self.suspects = [
            each._replace(image=int(tested.audit.rows[each.image]))
            for each in suspects_of(tested, classes)
        ]
        self.learning_curve = learning_curve_of(tested)
        self.metrics = metrics_of(tested, classes)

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

    def __init__(self, tested: MethodPredictions, classes: list[str]) -> None:
        self.metrics = metrics_of(tested, classes)
        self.scores = [merit_of(tested, tested.split == n) for n in range(len(tested.outcomes))]
        self.predicted = [outcome.answers.probabilities for outcome in tested.outcomes]

    def __repr__(self) -> str:
        return f"<{', '.join(f'{k} {v.value:.3g}' for k, v in list(self.metrics.items())[:3])}>"


def _errors(tested: MethodPredictions) -> tuple[float | None, float | None]:
    """The misses and the false alarms."""
    if tested.positive_class is None:
        return None, None
    own, flagged = tested.truth == tested.positive_class, tested.predicted == tested.positive_class
    return _mean((~flagged[own]).tolist()), _mean(flagged[~own].tolist())


def _by_class(classes: list[str], shares: Array) -> dict[str, float | None]:
    return {c: None if np.isnan(v) else float(v) for c, v in zip(classes, shares, strict=True)}


def _top_n(tested: MethodPredictions, wanted: list[int]) -> dict[int, float]:
    if not tested.has_ranking:
        return {}
    # The predicted class comes first: another library's may not be its likeliest.
    chances = tested.probabilities + np.eye(tested.probabilities.shape[1])[tested.predicted]
    ranking = np.argsort(-chances, axis=1, kind="stable")
    hits = (ranking == tested.truth[:, None]) & ~np.isnan(np.take_along_axis(chances, ranking, 1))
    return {n: float(hits[:, :n].any(axis=1).mean()) for n in wanted}


def _group_accuracy(tested: MethodPredictions) -> float | None:
    data = tested.audit.data
    given = group_codes(data.groups, len(data))[1][tested.images]
    predicted = np.concatenate([outcome.answers.by_group for outcome in tested.outcomes])
    wholes = np.unique([tested.split, given, predicted, tested.truth], axis=1)
    if not data.has_groups or wholes.shape[1] > np.unique(wholes[:2], axis=1).shape[1]:
        return None
    return float(np.mean(wholes[2] == wholes[3]))


def _as_json(result: Any, tested: MethodPredictions, classes: list[str]) -> dict[str, Any]:
    metrics = {
        name: {key: value if np.isfinite(value) else None for key, value in each._asdict().items()}
        for name, each in result.metrics.items()
    }
    shared = {
        "metrics": metrics,
        "scores": result.scores,
        "settings": settings_of(tested.classifier),
    }
    if isinstance(result, TargetResult):
        outputs = [np.where(np.isfinite(each), each, np.array(None)) for each in result.predicted]
        return shared | {"predicted": [each.tolist() for each in outputs]}
    novelty = tested.novelty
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
        "suspects": [each._asdict() for each in suspects_of(tested, classes)],
        "learning_curve": [
            each._asdict() | {"interval": list(each.interval)} for each in result.learning_curve
        ],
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


class Comparison(NamedTuple):
    """Two methods on the same splits.

    Attributes
    ----------
    first, second : str
        Their names.
    difference : float
        The mean, over the splits, of the first's `scores` less the second's.
    t, p : float or None
        The paired t-test. None where the differences do not vary.
    corrected_t, corrected_p : float or None
        The same with Nadeau and Bengio's correction, since splits share training images.
    """

    first: str
    second: str
    difference: float
    t: float | None
    p: float | None
    corrected_t: float | None
    corrected_p: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `evaluate` or `score`.

    Attributes
    ----------
    methods : dict
        A `MethodResult` for each method's name; for a number or several labels, a `TargetResult`.
    classes : list of str
        The labels, in the order of the confusion matrices.
    splits : list of Split
        As indices into the data.
    comparisons : list of Comparison
        One for each pair of methods.
    warnings : list of str
        Whatever weakens the result.
    """

    methods: dict[str, Any]
    classes: list[str]
    warnings: list[str]
    _record: EvaluationRecord

    @property
    def splits(self) -> list[Split]:
        rows = self._record.audit.rows
        return [Split(rows[train], rows[test]) for train, test in self._record.splits]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        found = []
        for (first, a), (second, b) in itertools.combinations(self.methods.items(), 2):
            differences = np.subtract(a.scores, b.scores)
            ratio = float(np.mean([len(test) / len(train) for train, test in self.splits]))
            tests = (
                *statistics.paired_test(differences),
                *statistics.paired_test(differences, ratio),
            )
            found.append(Comparison(first, second, float(differences.mean()), *tests))
        return found

    def to_dict(self) -> dict[str, Any]:
        """Give everything, in the form of the command line's JSON.

        Returns
        -------
        dict
        """
        record = self._record
        return {
            "methods": {
                name: _as_json(result, record.methods[name], self.classes)
                for name, result in self.methods.items()
            },
            "comparisons": [comparison._asdict() for comparison in self.comparisons],
            "classes": self.classes,
            "warnings": self.warnings,
            "protocol": record.protocol,
            "seed": record.seed,
            "versions": versions(),
            **record.audit.to_dict(),
            "splits": [{"train": a.tolist(), "test": b.tolist()} for a, b in record.splits],
        }

    def __repr__(self) -> str:
        found = ", ".join(
            f"{name} {result.accuracy:.1%}" if self._record.has_classes else f"{name} {result}"
            for name, result in self.methods.items()
        )
        warnings = counted(len(self.warnings), "warning")
        return f"<Evaluation: {found}; {self._record.protocol}; {warnings}>"


def evaluation_of(
    record: EvaluationRecord,
    warnings: list[str],
    n_known: int | None = None,
    top_n: int | None = None,
) -> Evaluation:
    """Its top-N accuracies are for `top_n`, and for those of 2, 3 and 5 that are not trivial."""
    if not record.has_classes:
        found = {name: TargetResult(each, record.classes) for name, each in record.methods.items()}
        return Evaluation(found, record.classes, [*record.omissions, *warnings], record)
    wanted = {n for n in (2, 3, 5) if n < (n_known or len(record.classes))} | {top_n}
    ranks = sorted(filter(None, wanted))
    results = {n: MethodResult(each, record.classes, ranks) for n, each in record.methods.items()}
    suspicious = [w for name, each in record.methods.items() for w in below_chance(name, each)]
    return Evaluation(results, record.classes, [*suspicious, *record.omissions, *warnings], record)


def with_origin(evaluation: Evaluation, origin: str) -> Evaluation:
    return replace(evaluation, _record=replace(record_of(evaluation), origin=origin))


def record_of(evaluation: Evaluation) -> EvaluationRecord:
    return evaluation._record  # noqa: SLF001 - kept out of the names that are promised for good.


def best_method(evaluation: Evaluation) -> str:
    results, has_classes = evaluation.methods, record_of(evaluation).has_classes
    return max(
        results, key=lambda n: results[n].accuracy if has_classes else sum(results[n].scores)
    )


def versions() -> dict[str, str]:
    return dict(_versions())


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    for name in _NETWORK_LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries[name] = version(name)
    return {"mahavec": __version__, "python": python_version(), **libraries}


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
