"""The test of a number, or of several labels."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from mahavec.evaluation.metrics import Metric
from mahavec.report.summaries.summary import Details, Summary
from mahavec.report.summaries.tables import SummaryTable
from mahavec.runtime.text import p_value, percent, significant, some_of

_BRACKETS = "The brackets are 95% intervals."


class _Column(NamedTuple):
    heading: str
    form: Callable[[float], str]

    def text(self, metric: Metric | None) -> str:
        return "–" if metric is None else "{} ({} to {})".format(*map(self.form, metric))


class _MetricSummary(Summary):
    """Its results are `metrics`, each with an interval."""

    template = "target.html"
    _columns: ClassVar[dict[str, _Column]]  # By the metric's name, the main one first.
    _merit: ClassVar[str]  # What methods are compared by.

    def title(self) -> str:
        name, (heading, form) = next(iter(self._columns.items()))
        metric = self.result.metrics.get(name)
        return f"{heading} {form(metric.value) if metric else '–'}"

    def details(self) -> Details:
        for table in self.tables():
            yield from ("", table)

    def tables(self) -> Iterator[SummaryTable]:
        metrics = {name: result.metrics for name, result in self.evaluation.methods.items()}
        shown = {k: v for k, v in self._columns.items() if any(k in m for m in metrics.values())}
        yield SummaryTable(
            ["method", *(column.heading for column in shown.values())],
            [[n, *(c.text(m.get(key)) for key, c in shown.items())] for n, m in metrics.items()],
        )
        if pairs := self.evaluation.comparisons:
            rows = [
                [f"{c.first} − {c.second}", f"{c.difference:+.3f}", p_value(c.corrected_p)]
                for c in pairs
            ]
            yield SummaryTable(["pair", f"difference in {self._merit}", "corrected p"], rows)

    def _figure(self, name: str) -> str:
        return self._columns[name].text(self.result.metrics.get(name))


class NumberSummary(_MetricSummary):
    _merit = "R²"
    _columns: ClassVar = {
        "mean_error": _Column("mean error", significant),
        "r2": _Column("R²", "{:.2f}".format),
        "coverage": _Column("within the 90% range", percent),
    }

    def headline(self) -> list[str]:
        lead = f"The method {self.name} was off by {self._figure('mean_error')} on average."
        sentences = []
        if "r2" in self.result.metrics:
            sentences.append(f"R² is {self._figure('r2')}.")
        if "coverage" in self.result.metrics:
            sentences.append(f"Its 90% ranges held {self._figure('coverage')} of the values.")
        return [lead, " ".join([*sentences, _BRACKETS])]

    def context(self) -> list[str]:
        metrics, truth = self.result.metrics, self.record.audit.data.labels[self.predictions.images]
        error = np.abs(truth - np.median(truth)).mean()
        baseline = f"Always answering the median would be off by {significant(error)}."
        found = [
            self._how_it_was_tested(),
            self._against(baseline, metrics["mean_error"].high < error),
        ]
        if "coverage" not in metrics and self.record.final_model is None:
            found.append(
                "The ranges are not tested, since too few groups trained a model to set any."
            )
        return found + self._of_being_best()


class LabelsSummary(_MetricSummary):
    _merit = "mean AUC"
    _columns: ClassVar = {"mean_auc": _Column("mean AUC", "{:.3f}".format)}
    _of_a_label: ClassVar = {
        "recall": _Column("recall", percent),
        "precision": _Column("precision", percent),
        "auc": _Column("AUC", "{:.3f}".format),
    }

    def headline(self) -> list[str]:
        recalls = {name: self.result.metrics.get(f"recall:{name}") for name in self.record.classes}
        worst_first = sorted((recall.value, name) for name, recall in recalls.items() if recall)
        found = some_of(f"{name} in {percent(share)}" for share, name in worst_first)
        return [
            f"Of the test {self.record.unit}s that have each label, the method {self.name} found "
            f"{found or 'none'}.",
            f"Its mean AUC over the labels is {self._figure('mean_auc')}. {_BRACKETS}",
        ]

    def context(self) -> list[str]:
        auc = self.result.metrics.get("mean_auc")
        baseline = "An AUC of 1 is perfect, and a half is guessing."
        verdict = self._against(baseline, auc is not None and auc.low > 0.5)
        return [self._how_it_was_tested(), verdict, *self._of_being_best()]

    def tables(self) -> Iterator[SummaryTable]:
        yield from super().tables()
        metrics, columns = self.result.metrics, self._of_a_label
        rows = [
            [name, f"{count:,}", *(c.text(metrics.get(f"{k}:{name}")) for k, c in columns.items())]
            for name, count in self.record.audit.class_counts.items()
        ]
        yield SummaryTable(["label", "images", *(c.heading for c in columns.values())], rows)
