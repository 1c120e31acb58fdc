"""The test of a model of good images."""

import numpy as np

from mahavec.core.arrays import Array
from mahavec.embedding.estimator import state_of
from mahavec.evaluation.statistics import accuracy_interval
from mahavec.report.summaries.summary import Details, Summary
from mahavec.report.summaries.tables import SummaryTable, interval_text
from mahavec.runtime.text import counted, duration, joined, percent, some_of


class DetectorSummary(Summary):
    template = "detector.html"

    def title(self) -> str:
        if self.result.auc is None:
            return f"false alarms {percent(self.result.false_alarms)}"
        return f"AUROC {self.result.auc:.3f}"

    def headline(self) -> list[str]:
        is_wrong, clauses, rates = ~self.predictions.right, [], []
        for verb, kind, mistakes, rows in (
            ("missed", "defective", "misses", self._is_defective),
            ("flagged", "good", "false alarms", ~self._is_defective),
        ):
            if len(wrong := is_wrong[rows]):
                tested = counted(len(wrong), f"{kind} {self.record.unit}")
                clauses.append(f"{verb} {wrong.sum():,} of {tested}")
                interval = self._interval(is_wrong, rows)
                rates.append(f"{percent(wrong.mean())} {mistakes} (95% interval {interval})")
        auc = "" if self.result.auc is None else f" The AUROC is {self.result.auc:.3f}."
        return [f"The detector {', and '.join(clauses)}.", f"That is {joined(rates)}.{auc}"]

    def context(self) -> list[str]:
        model = self.predictions.estimator
        defects = sorted(set(self._kinds[self._is_defective].tolist()))
        return [
            f"The labels that count as defective: {some_of(defects, 20)}."
            if defects
            else "No image is defective, so only the false alarms are measured.",
            state_of(model).head.key(model.false_alarms),
            *state_of(model).head.promises(model.false_alarms),
            f"An image took {duration(self.result.image_seconds)}.",
        ]

    def details(self) -> Details:
        yield from ("", self.kinds_table())
        yield from self._each_specimen()

    def kinds_table(self) -> SummaryTable:
        """A row for each label that the images were given."""
        kinds, unusual, rows = self._kinds, self.predictions.unusual, []
        for kind in np.unique(kinds).tolist():
            flagged = unusual[kinds == kind]
            counts = [str(len(flagged)), str(flagged.sum()), percent(flagged.mean())]
            rows.append([kind, *counts, self._interval(unusual, kinds == kind)])
        return SummaryTable(["label", "tested", "flagged", "share", "95% interval"], rows)

    @property
    def _kinds(self) -> Array:
        return np.asarray(self.record.kinds)[self.predictions.images]

    @property
    def _is_defective(self) -> Array:
        return np.asarray(self.predictions.truth == self.predictions.positive_class)

    def _interval(self, flags: Array, rows: Array) -> str:
        groups = self.record.audit.groups[self.predictions.images[rows]]
        return interval_text(accuracy_interval(flags[rows], groups, len(groups)))
