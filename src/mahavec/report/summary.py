"""An evaluation in words and tables, the same for the terminal and the report."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from mahavec.embedding.resolving import variations
from mahavec.evaluation.operating_points import Curve
from mahavec.evaluation.results import Comparison, Evaluation, MethodResult, best_method, record_of
from mahavec.heads.thresholds import groups_to_prove
from mahavec.models.classifier import ImageClassifier
from mahavec.runtime.text import counted, duration, p_value, percent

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
OF_SUSPECTS = (
    "Correct a label only if you see that it is wrong. Removing suspects and evaluating again "
    "flatters the result, since hard images with right labels are suspects too."
)


class SummaryTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def headline(evaluation: Evaluation) -> str:
    name, record = best_method(evaluation), record_of(evaluation)
    result, model = evaluation.methods[name], record.methods[name].classifier
    low, high = result.interval
    settings = variations(model) if isinstance(model, ImageClassifier) else {}
    varied = ", ".join(f"{key}={value}" for key, value in settings.items())
    is_spelled_out = ":" in name  # The command line names a variation by its settings.
    subject = f"{name} ({varied})" if varied and not is_spelled_out else name
    outlook = (
        f"On new images of the same kind, expect {percent(low)} to {percent(high)} (95% interval)."
    )
    return (
        f"The method {subject} labelled {percent(result.accuracy)} of the test images correctly. "
        f"{outlook} {_balance(evaluation, result)}"
    )


def weakest_class(result: MethodResult) -> tuple[str, float]:
    """The tested class with the lowest recall, and that recall."""
    recalls = {label: recall for label, recall in result.recall.items() if recall is not None}
    return min(recalls.items(), key=itemgetter(1))


def _balance(evaluation: Evaluation, result: MethodResult) -> str:
    """Where one class is rare, the accuracy alone hides how much of it is missed."""
    label, recall = weakest_class(result)
    share = percent(result.balanced_accuracy)
    balanced = f"The balanced accuracy, which counts every class alike, is {share}."
    if recall == 1:
        return balanced
    counts = result.confusion[code := evaluation.classes.index(label)]
    return (
        f"{balanced} The weakest class is {label}, with {percent(recall)} found "
        f"({counts[code]:,} of {counts.sum():,})."
    )


def context(evaluation: Evaluation) -> list[str]:
    """How the result was measured, and what to hold it against."""
    best = evaluation.methods[best_method(evaluation)]
    sizes = best.confusion.sum(axis=1)
    baseline = sizes.max() / sizes.sum()
    verdict = "" if best.interval[0] > baseline else " The result is not clearly better than that."
    sentences = [
        how_it_was_tested(evaluation),
        f"Always answering the commonest class would score {percent(baseline)}.{verdict}",
    ]
    for name, result in evaluation.methods.items():
        if chosen := Counter(result.choices).most_common():
            listed = ", ".join(f"{recipe} in {counted(n, 'split')}" for recipe, n in chosen)
            sentences.append(f"From each split's training images alone, {name} chose {listed}.")
    sentences += [*_of_grades(evaluation), *_recalls_reached(evaluation)]
    if len(evaluation.methods) > 1:
        sentences.append(
            f"This is the best of {len(evaluation.methods)} methods on these same images, which "
            "flatters it a little."
        )
    return sentences


def how_it_was_tested(evaluation: Evaluation) -> str:
    audit, record = record_of(evaluation).audit, record_of(evaluation)
    grouped = f" in {counted(len(set(audit.groups)), 'group')}" if audit.data.has_groups else ""
    classes = f" of {counted(len(audit.classes), 'class')}" * record.has_classes
    tested = len({image for _, test in record.splits for image in test.tolist()})
    return (
        f"The set has {counted(len(audit.labels), 'image')}{classes}{grouped}. "
        f"{'All' if tested == len(audit.labels) else f'Of these, {tested:,}'} were tested, "
        f"by {record.protocol}."
    )


def _of_grades(evaluation: Evaluation) -> Iterator[str]:
    for name, result in evaluation.methods.items():
        if near := result.metrics.get("within_one"):
            kappa = result.metrics.get("kappa")
            agreement = " The weighted kappa is {:.2f} ({:.2f} to {:.2f})." if kappa else ""
            yield (
                f"The method {name} was within one grade for {percent(near.value)} "
                f"({interval_text(near[1:])}).{agreement.format(*kappa or ())}"
            )


def _recalls_reached(evaluation: Evaluation) -> Iterator[str]:
    for name, tested in record_of(evaluation).methods.items():
        result = evaluation.methods[name]
        for key, asked in tested.min_recall.items():
            if (interval := result.recall_intervals[label := str(key)]) is None:
                continue
            n_groups = len(
                set(tested.audit.groups[tested.images[tested.truth == tested.positive_class]])
            )
            verdict = _verdict_on_recall(asked, interval, n_groups)
            yield (
                f"{name} was to find {100 * asked:g}% of {label}, and found "
                f"{percent(result.recall[label])} ({interval_text(interval)}), with "
                f"{percent(result.false_alarms)} false alarms. {verdict}"
            )


def _verdict_on_recall(asked: float, interval: tuple[float, float], n_groups: int) -> str:
    if interval[0] >= asked:
        return "The recall is kept."
    if interval[1] < asked:
        return "That falls clearly short."
    if n_groups < (needed := groups_to_prove(1 - asked)):
        return (
            f"So few images cannot prove that recall: it takes {needed:,} independent ones or more."
        )
    return "That neither proves nor refutes the recall."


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
            "by group": percent(result.group_accuracy),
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
