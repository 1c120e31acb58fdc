"""An evaluation's confusion matrix and curves, each as an SVG drawing and as its numbers."""

import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve

from mahavec.datasets.targets import CLASS, LABELS, NUMBER
from mahavec.evaluation.method_results import MethodResult
from mahavec.evaluation.operating_points import curve_of
from mahavec.evaluation.results import Evaluation, best_method, record_of
from mahavec.evaluation.statistics import calibration_bins
from mahavec.runtime.text import printable

_STYLE: Any = {
    "svg.fonttype": "none",  # The text stays text, which an editor can change.
    "svg.hashsalt": "mahavec",  # The same result gives the same file.
    "text.parse_math": False,  # A label may hold dollar signs.
    "text.usetex": False,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_INCHES = (5.0, 3.8)
_MOST_NUMBERED = 30  # With more classes, the cells are too small for their counts.
_LONGEST_LABEL = 40


class Chart(NamedTuple):
    svg: bytes
    rows: list[list[Any]]  # The first is the header.


def charts_of(evaluation: Evaluation) -> Iterator[tuple[str, Chart]]:
    """Those that apply, by name. Of several methods, each has a numbered confusion matrix."""
    record = record_of(evaluation)
    for number, (name, result) in enumerate(evaluation.methods.items(), 1):
        if record.has_classes:
            ending = f"-{number}" if len(evaluation.methods) > 1 else ""
            yield f"confusion{ending}", _confusion(name, result, evaluation.classes)
    curves = {
        CLASS: {"roc": _roc, "calibration": _calibration, "learning-curve": learning},
        LABELS: {"roc": _roc_of_labels},
        NUMBER: {"truth": _against_truth},
    }
    for name, draw in curves[record.audit.data.target].items():
        if chart := draw(evaluation):
            yield name, chart


@rc_context(_STYLE)
def _confusion(name: str, result: MethodResult, classes: list[str]) -> Chart:
    counts, n = result.confusion, len(classes)
    shares, labels = counts / counts.sum(axis=1, keepdims=True).clip(1), list(map(_short, classes))
    side = 1.8 + n * (0.42 if n <= _MOST_NUMBERED else 0.16) + 0.08 * max(map(len, labels))
    axes = Figure((side + 1, side)).subplots()
    cells = axes.pcolormesh(shares, cmap="Greens", vmin=0, vmax=1, rasterized=n > _MOST_NUMBERED)
    axes.set_xticks(np.arange(n) + 0.5, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(n) + 0.5, labels)
    axes.set(
        xlabel="predicted class", ylabel="true class", title=_short(name), aspect=1, ylim=(n, 0)
    )
    axes.spines[:].set_visible(True)
    for row, column in np.argwhere(counts) if n <= _MOST_NUMBERED else ():
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", color=ink)
    axes.figure.colorbar(
        cells, label="share of the true class", format=PercentFormatter(1), shrink=0.8
    )
    rows = [[label, *row] for label, row in zip(classes, counts.tolist(), strict=True)]
    return Chart(_svg(axes), [["true class", *classes], *rows])


@rc_context(_STYLE)
def _roc(evaluation: Evaluation) -> Chart | None:
    axes, rows = _unit_square("false alarms", "found (recall)"), list[list[Any]]()
    for name, predictions in record_of(evaluation).methods.items():
        if curve := curve_of(predictions, evaluation.classes):
            totals = np.array([curve.found[-1], curve.false_alarms[-1]])
            shares, reached = np.divide(curve.corners(), totals), np.divide(curve.reached, totals)
            label = f"{_short(name)}, finding {_short(curve.label)}"
            (line,) = axes.plot(shares[:, 1], shares[:, 0], label=label, clip_on=False)
            axes.plot(reached[1], reached[0], "o", color=line.get_color(), clip_on=False)
            rows += [[name, curve.label, alarms, found] for found, alarms in shares.tolist()]
    return _with_legend(axes, ["method", "class", "false_alarms", "recall"], rows)


@rc_context(_STYLE)
def _roc_of_labels(evaluation: Evaluation) -> Chart | None:
    axes, rows = _unit_square("false alarms", "found (recall)"), list[list[Any]]()
    predictions = record_of(evaluation).methods[name := best_method(evaluation)]
    for label, chances in zip(evaluation.classes, predictions.probabilities.T, strict=True):
        if len(set(flags := predictions.audit.data.labels[label][predictions.images])) == 2:
            alarms, found, _ = roc_curve(flags, chances)
            axes.plot(alarms, found, label=_short(label), clip_on=False)
            rows += [[name, label, *point] for point in np.column_stack([alarms, found]).tolist()]
    return _with_legend(axes, ["method", "class", "false_alarms", "recall"], rows)


@rc_context(_STYLE)
def _against_truth(evaluation: Evaluation) -> Chart | None:
    axes, rows = Figure(_INCHES).subplots(), list[list[Any]]()
    for name, predictions in record_of(evaluation).methods.items():
        truth, outputs = (
            predictions.audit.data.labels[predictions.images],
            predictions.probabilities,
        )
        axes.plot(truth, outputs[:, 0], "o", markersize=3, alpha=0.6, label=_short(name))
        numbers = zip(predictions.images, np.column_stack([truth, outputs]).tolist(), strict=True)
        rows += [[name, predictions.audit.names[image], *own] for image, own in numbers]
    axes.axline((truth[0], truth[0]), slope=1, color="0.6", linestyle="--", linewidth=1)
    axes.set(xlabel="true value", ylabel="predicted value")
    return _with_legend(axes, ["method", "image", "truth", "value", "low", "high"], rows)


@rc_context(_STYLE)
def _calibration(evaluation: Evaluation) -> Chart | None:
    axes, rows = _unit_square("confidence", "accuracy"), list[list[Any]]()
    for name, predictions in record_of(evaluation).methods.items():
        if evaluation.methods[name].calibration_error is not None:
            bins = calibration_bins(predictions.confidences, predictions.right)
            axes.plot(*np.transpose(bins)[1:], "o-", label=_short(name), clip_on=False)
            rows += [[name, *each] for each in bins]
    return _with_legend(axes, ["method", "n_images", "confidence", "accuracy"], rows)


@rc_context(_STYLE)
def learning(evaluation: Evaluation) -> Chart | None:
    axes, rows = Figure(_INCHES).subplots(), list[list[Any]]()
    for name, result in evaluation.methods.items():
        if points := [[n, accuracy, *interval] for n, accuracy, interval in result.learning_curve]:
            sizes, accuracies, lows, highs = np.transpose(points)
            (line,) = axes.plot(sizes, accuracies, "o-", label=_short(name), clip_on=False)
            axes.fill_between(sizes, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)
            rows += [[name, *point] for point in points]
    axes.set(xlabel="training images", ylabel="accuracy, with its 95% interval")
    axes.set_xlim(left=0)
    axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    return _with_legend(axes, ["method", "n_images", "accuracy", "low", "high"], rows)


def _unit_square(across: str, up: str) -> Axes:
    axes: Axes = Figure(_INCHES).subplots()
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up, aspect=1)
    axes.axline((0, 0), slope=1, color="0.8", linestyle="--", linewidth=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes


def _with_legend(axes: Axes, header: list[str], rows: list[list[Any]]) -> Chart | None:
    if not rows:
        return None
    axes.legend(loc="lower right", frameon=False)
    return Chart(_svg(axes), [header, *rows])


def _short(label: str) -> str:
    """Long names mostly differ at one end or the other."""
    text = printable(label)
    return (
        text
        if len(text) <= _LONGEST_LABEL
        else f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    )


def _svg(axes: Axes) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts will draw it.
        figure: Any = axes.figure
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return stream.getvalue()
