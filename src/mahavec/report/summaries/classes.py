"""The test of a classifier, of classes or of grades."""

from collections import Counter
from collections.abc import Iterator

from mahavec.embedding.estimator import VectorEstimator
from mahavec.embedding.resolving import variations
from mahavec.evaluation.learning_curve import trend
from mahavec.heads.thresholds import groups_to_prove
from mahavec.report.summaries import tables
from mahavec.report.summaries.summary import Details, Summary
from mahavec.report.summaries.tables import SummaryTable, interval_text
from mahavec.runtime.text import counted, percent

# A larger confusion matrix is no use on a terminal; the report and the JSON hold it.
_MOST_COLUMNS = 15


class ClassSummary(Summary):
    template = "classes.html"

    def title(self) -> str:
        return percent(self.result.accuracy)

    def headline(self) -> list[str]:
        model = self.predictions.estimator
        settings = variations(model) if isinstance(model, VectorEstimator) else {}
        varied = ", ".join(f"{key}={value}" for key, value in settings.items())
        is_spelled_out = ":" in self.name  # The command line names a variation by its settings.
        subject = f"{self.name} ({varied})" if varied and not is_spelled_out else self.name
        unit = self.record.unit
        return [
            *self._recalls_reached(),
            f"The method {subject} labelled {self.title()} of the test {unit}s correctly. On new "
            f"{unit}s of the same kind, expect {interval_text(self.result.interval)} (95% "
            "interval).",
            self._balance() + self._on_other_batches(),
        ]

    def context(self) -> list[str]:
        sizes = self.result.confusion.sum(axis=1)
        commonest = sizes.max() / sizes.sum()
        baseline = f"Always answering the commonest class would score {percent(commonest)}."
        return [
            self._how_it_was_tested(f" of {counted(len(self.record.audit.classes), 'class')}"),
            self._against(baseline, self.result.interval[0] > commonest),
            *self._of_specimens(),
            *self._choices(),
            *self._of_grades(),
            *self._of_being_best(),
        ]

    def details(self) -> Details:
        yield from ("", tables.methods_table(self.evaluation))
        if self.evaluation.comparisons:
            yield from ("", tables.comparisons_table(self.evaluation))
        yield from ("", *self._each_class())
        yield from self._each_specimen()
        for name, predictions in self.record.methods.items():
            if across := predictions.across:
                yield from (
                    "",
                    f"The method {name} on each {across.batches.column}. {tables.OF_BATCHES}",
                )
                yield tables.batches_table(across.batches, self.evaluation.methods[name])
            if predictions.smaller is not None:
                yield from ("", f"Would more labels help the method {name}?")
                yield tables.learning_table(self.evaluation.methods[name])
                yield trend(predictions)

    def weakest_class(self) -> tuple[str, float]:
        """The tested class with the lowest recall, and that recall."""
        recalls = {label: share for label, share in self.result.recall.items() if share is not None}
        label = min(recalls, key=recalls.__getitem__)
        return label, recalls[label]

    def _each_class(self) -> tuple[str, SummaryTable]:
        under = f", under the method {self.name}" if self.evaluation.comparisons else ""
        header, rows = table = tables.classes_table(self.evaluation, self.result)
        if len(rows) > _MOST_COLUMNS:
            return f"Each class{under}:", table
        header += [str(number) for number in range(1, len(rows) + 1)]
        for number, (row, counts) in enumerate(zip(rows, self.result.confusion, strict=True), 1):
            row[0] = f"{number:>{len(str(len(rows)))}} {row[0]}"
            row += [str(count or "·") for count in counts]
        key = f"The numbered columns count what its {self.record.unit}s were taken for."
        return f"Each class{under}. {key}", table

    def _balance(self) -> str:
        """Where one class is rare, the accuracy alone hides how much of it is missed."""
        label, recall = self.weakest_class()
        share = percent(self.result.balanced_accuracy)
        balanced = f"The balanced accuracy, which counts every class alike, is {share}."
        if recall == 1:
            return balanced
        counts = self.result.confusion[code := self.evaluation.classes.index(label)]
        return (
            f"The weakest class is {label}, with {percent(recall)} found "
            f"({counts[code]:,} of {counts.sum():,}). {balanced}"
        )

    def _on_other_batches(self) -> str:
        if not (across := self.predictions.across):
            return ""
        accuracy, *interval = self.result.metrics["unseen_batches"]
        return (
            f" Where it has not seen the {across.batches.column}, it is right for "
            f"{percent(accuracy)} ({interval_text(tuple(interval))})."
        )

    def _of_specimens(self) -> Iterator[str]:
        if self.predictions.is_by_group:
            label = self.predictions.any_positive
            rule = (
                "the mean of its images"
                if label is None
                else f"whether any part of it is clearly {label}"
            )
            yield (
                f"Each specimen has one verdict, by {rule}. Of single images, "
                f"{percent(self.predictions.of_images.right.mean())} were right."
            )

    def _choices(self) -> Iterator[str]:
        for name, result in self.evaluation.methods.items():
            if chosen := Counter(result.choices).most_common():
                listed = ", ".join(f"{recipe} in {counted(n, 'split')}" for recipe, n in chosen)
                yield f"From each split's training images alone, {name} chose {listed}."

    def _of_grades(self) -> Iterator[str]:
        for name, result in self.evaluation.methods.items():
            if near := result.metrics.get("within_one"):
                kappa = result.metrics.get("kappa")
                agreement = " The weighted kappa is {:.2f} ({:.2f} to {:.2f})." if kappa else ""
                yield (
                    f"The method {name} was within one grade for {percent(near.value)} "
                    f"({interval_text(near[1:])}).{agreement.format(*kappa or ())}"
                )

    def _recalls_reached(self) -> Iterator[str]:
        for name, own in self.record.methods.items():
            result = self.evaluation.methods[name]
            for key, asked in own.min_recall.items():
                if (interval := result.recall_intervals[label := str(key)]) is None:
                    continue
                groups = own.audit.groups[own.images[own.truth == own.positive_class]]
                yield (
                    f"The method {name} was to find {100 * asked:g}% of {label}, and found "
                    f"{percent(result.recall[label])} ({interval_text(interval)}), with "
                    f"{percent(result.false_alarms)} false alarms. "
                    + _verdict_on_recall(asked, interval, len(set(groups)))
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
