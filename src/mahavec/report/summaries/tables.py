"""The tables of a classifier's test."""

from typing import NamedTuple

from mahavec.evaluation.method_results import MethodResult
from mahavec.evaluation.operating_points import Curve
from mahavec.evaluation.records import Batches, MethodPredictions
from mahavec.evaluation.results import Comparison, Evaluation, record_of
from mahavec.evaluation.specimens import GroupResult
from mahavec.runtime.text import duration, in_numerical_order, p_value, percent

_SIGNIFICANT = 0.05
_COLUMNS = {
    "balanced": "Balanced: every class has the same weight.",
    "AUC": "AUC: how often an image of a class outranks one of another, in that class’s score.",
    "by tile": "By tile: the accuracy of single tiles.",
    "by group": "By group: the accuracy when each group’s images are judged together.",
    "calibration error": "Calibration error: the mean gap between confidence and accuracy.",
    "train": "Train: the time for one split.",
    "per image": "Per image: the time to label a new one.",
}
OF_BATCHES = (
    "Each row is tested by a model that has seen only the others, and none of its specimens. “When "
    "seen” is its accuracy in the ordinary splits. The last columns give each class's recall."
)
OF_SUSPECTS = (
    "Correct a label only if you see that it is wrong. Removing suspects and evaluating again "
    "flatters the result, since hard images with right labels are suspects too."
)


class SummaryTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def interval_text(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else " to ".join(map(percent, interval))


def ranks_shown(evaluation: Evaluation) -> list[int]:
    """With two classes, the true one is always among the top two."""
    ranks = {n for result in evaluation.methods.values() for n in result.top_n}
    return sorted(ranks) if len(evaluation.classes) > 2 else []


def methods_table(evaluation: Evaluation) -> SummaryTable:
    ranks = ranks_shown(evaluation)

    def row(result: MethodResult) -> dict[str, str]:
        error = result.calibration_error
        return {
            "accuracy": percent(result.accuracy),
            "95% interval": interval_text(result.interval),
            "balanced": percent(result.balanced_accuracy),
            "AUC": "–" if result.auc is None else f"{result.auc:.3f}",
            "by tile": percent(result.tile_accuracy),
            "by group": percent(None if result.groups else result.group_accuracy),
            **{f"top {n}": percent(result.top_n.get(n)) for n in ranks},
            "calibration error": "–" if error is None else f"{error:.3f}",
            "train": duration(result.train_seconds),
            "per image": duration(result.image_seconds),
        }

    rows = {name: row(result) for name, result in evaluation.methods.items()}
    columns = [c for c in next(iter(rows.values())) if any(r[c] != "–" for r in rows.values())]
    return SummaryTable(
        ["method", *columns], [[name, *map(r.__getitem__, columns)] for name, r in rows.items()]
    )


def key_to(scores: SummaryTable, evaluation: Evaluation) -> list[str]:
    """What the columns of `methods_table` mean, as far as it has them."""
    record = record_of(evaluation)
    sentences = [text for column, text in _COLUMNS.items() if column in scores.header]
    if ranks_shown(evaluation):
        sentences.append("Top N: the true class was among the N likeliest.")
    if len(set(record.audit.groups)) < len(record.audit.groups):
        sentences.insert(0, "The interval counts the images of one group as related.")
    return sentences


def comparisons_table(evaluation: Evaluation) -> SummaryTable:
    def row(pair: Comparison) -> list[str]:
        leader = pair.first if pair.difference > 0 else pair.second
        if pair.corrected_p is None:
            verdict = (
                "one split: no test" if len(evaluation.splits) == 1 else "this gap in every split"
            )
        else:
            verdict = (
                f"{leader} is better" if pair.corrected_p < _SIGNIFICANT else "no clear difference"
            )
        return [
            f"{pair.first} − {pair.second}",
            f"{100 * pair.difference:+.1f} points",
            p_value(pair.p),
            p_value(pair.corrected_p),
            verdict,
        ]

    header = ["pair", "difference", "p, paired t", "p, corrected", "verdict"]
    return SummaryTable(header, list(map(row, evaluation.comparisons)))


def classes_table(evaluation: Evaluation, result: MethodResult) -> SummaryTable:
    rows = [
        [
            label,
            str(tested),
            percent(result.recall[label]),
            interval_text(result.recall_intervals[label]),
            percent(result.precision[label]),
        ]
        for label, tested in zip(evaluation.classes, result.confusion.sum(axis=1), strict=True)
    ]
    return SummaryTable(["class", "tested", "recall", "95% interval", "precision"], rows)


def groups_table(predictions: MethodPredictions, result: MethodResult) -> SummaryTable:
    """The mistakes come first, and among them the surest."""
    has_confidences = predictions.has_confidences and predictions.novelty is None

    def order(each: GroupResult) -> tuple[bool, float, str]:
        is_right = each.label == each.predicted
        return is_right, 0 if is_right else -each.confidence, in_numerical_order(each.group)

    rows = [
        [
            group,
            label,
            predicted,
            *[percent(confidence)] * has_confidences,
            str(n_images),
            "wrong" * (label != predicted),
        ]
        for group, label, predicted, confidence, n_images, _ in sorted(result.groups, key=order)
    ]
    header = ["specimen", "class", "answer", *["confidence"] * has_confidences, "images", ""]
    return SummaryTable(header, rows)


def batches_table(batches: Batches, result: MethodResult) -> SummaryTable:
    """Its last columns have each class's recall."""

    def direction(name: str) -> str:
        others = [other for other in batches.names if other != name]
        return f"{others[0] if len(others) == 1 else 'the others'} → {name}"

    rows = [
        [
            direction(name),
            str(each.n_tested),
            percent(each.accuracy),
            interval_text(each.interval),
            percent(each.seen_accuracy),
            *map(percent, each.recall.values()),
        ]
        for name, each in result.batches.items()
    ]
    header = [
        f"{batches.column}: trained → tested",
        "tested",
        "accuracy",
        "95% interval",
        "when seen",
    ]
    return SummaryTable([*header, *result.recall], rows)


def learning_table(result: MethodResult) -> SummaryTable:
    rows = [
        [f"{point.n_images:,}", percent(point.accuracy), interval_text(point.interval)]
        for point in result.learning_curve
    ]
    return SummaryTable(["training images", "accuracy", "95% interval"], rows)


def operating_table(curve: Curve) -> SummaryTable:
    """The model's own decision, and then what other thresholds would have given."""
    n_own, n_others = int(curve.found[-1]), int(curve.false_alarms[-1])

    def row(title: str, found: int, false_alarms: int) -> list[str]:
        counts = ((n_own - found, n_own), (false_alarms, n_others))
        return [title, *(f"{n:,} of {total:,} ({percent(n / total)})" for n, total in counts)]

    rows = [row(f"for {percent(n / n_own)} recall", n, cost) for n, cost in curve.points() if n]
    header = ["threshold", f"misses of {curve.label}", "false alarms"]
    return SummaryTable(header, [row("the model's own", *curve.reached), *rows])
