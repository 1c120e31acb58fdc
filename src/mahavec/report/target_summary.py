"""The test of a number or of several labels, in words and tables."""

from collections.abc import Callable

import numpy as np

from mahavec.datasets.targets import NUMBER, label_names
from mahavec.evaluation.metrics import Metric
from mahavec.evaluation.results import Evaluation, best_method, record_of
from mahavec.report.summary import SummaryTable, how_it_was_tested
from mahavec.runtime.text import p_value, percent, significant

# Each figure's heading, and its format.
_Figures = dict[str, tuple[str, Callable[[float], str]]]
_FIGURES: _Figures = {
    "mean_error": ("mean error", significant),
    "r2": ("R²", "{:.2f}".format),
    "coverage": ("within the 90% range", percent),
    "mean_auc": ("mean AUC", "{:.3f}".format),
}
_OF_A_LABEL: _Figures = {
    "recall": ("recall", percent),
    "precision": ("precision", percent),
    "auc": ("AUC", "{:.3f}".format),
}


def figure(metric: Metric | None, form: Callable[[float], str]) -> str:
    return "–" if metric is None else "{} ({} to {})".format(*map(form, metric))


def title(evaluation: Evaluation) -> str:
    metrics = evaluation.methods[best_method(evaluation)].metrics
    name = next((name for name in _FIGURES if name in metrics), None)
    return f"{_FIGURES[name][0]} {_FIGURES[name][1](metrics[name].value)}" if name else "labels"


def headline(evaluation: Evaluation) -> str:
    metrics = evaluation.methods[name := best_method(evaluation)].metrics
    text = {key: figure(metrics.get(key), form) for key, (_, form) in _FIGURES.items()}
    if record_of(evaluation).audit.data.target != NUMBER:
        sentences = [f"The method {name} has a mean AUC of {text['mean_auc']} over the labels."]
    else:
        sentences = [f"The method {name} was off by {text['mean_error']} on average."]
        sentences += [f"R² is {text['r2']}."] * ("r2" in metrics)
        sentences += [f"Its 90% ranges held {text['coverage']} of the values."] * (
            "coverage" in metrics
        )
    return " ".join([*sentences, "The brackets are 95% intervals."])


def context(evaluation: Evaluation) -> list[str]:
    record, name = record_of(evaluation), best_method(evaluation)
    metrics, data = evaluation.methods[name].metrics, record.audit.data
    if data.target == NUMBER:
        truth = data.labels[record.methods[name].images]
        error = np.abs(truth - np.median(truth)).mean()
        baseline = f"Always answering the median would be off by {significant(error)}."
        is_better = metrics["mean_error"].high < error
    else:
        baseline = "An AUC of 1 is perfect, and a half is guessing."
        is_better = "mean_auc" in metrics and metrics["mean_auc"].low > 0.5
    verdict = "" if is_better else " The result is not clearly better than that."
    found = [how_it_was_tested(evaluation), baseline + verdict]
    if data.target == NUMBER and "coverage" not in metrics and record.final_model is None:
        found.append("The ranges are not tested, since too few groups trained a model to set any.")
    if len(evaluation.methods) > 1:
        found.append("This is the best method on these same images, which flatters it a little.")
    return found


def tables(evaluation: Evaluation) -> list[SummaryTable]:
    results, data = evaluation.methods, record_of(evaluation).audit.data
    shown = {k: v for k, v in _FIGURES.items() if any(k in r.metrics for r in results.values())}
    rows = [
        [name, *(figure(result.metrics.get(key), form) for key, (_, form) in shown.items())]
        for name, result in results.items()
    ]
    found = [SummaryTable(["method", *(heading for heading, _ in shown.values())], rows)]
    if pairs := evaluation.comparisons:
        merit = "R²" if data.target == NUMBER else "mean AUC"
        rows = [
            [f"{each.first} − {each.second}", f"{each.difference:+.3f}", p_value(each.corrected_p)]
            for each in pairs
        ]
        found.append(SummaryTable(["pair", f"difference in {merit}", "corrected p"], rows))
    if names := label_names(data.labels):
        metrics = results[best_method(evaluation)].metrics
        rows = [
            [name, f"{data.labels[name].sum():,}"]
            + [figure(metrics.get(f"{key}:{name}"), form) for key, (_, form) in _OF_A_LABEL.items()]
            for name in names
        ]
        found.append(SummaryTable(["label", "images", *(h for h, _ in _OF_A_LABEL.values())], rows))
    return found
