"""A detector's test in words and tables, the same for the terminal and the report."""

import numpy as np

from mahavec.embedding.estimator import state_of
from mahavec.evaluation import statistics
from mahavec.evaluation.results import Evaluation, record_of
from mahavec.report.summary import SummaryTable, interval_text
from mahavec.runtime.text import counted, duration, percent, some_of


def headline(evaluation: Evaluation) -> str:
    (result,), (tested,) = evaluation.methods.values(), record_of(evaluation).methods.values()
    sentences = [] if result.auc is None else [f"The AUROC is {result.auc:.3f}."]
    for is_defective, mistakes in ((True, "Misses"), (False, "False alarms")):
        rows = (tested.truth == tested.positive_class) == is_defective
        if rows.any():
            wrong, groups = ~tested.right[rows], tested.audit.groups[rows]
            images = counted(len(wrong), "defective image" if is_defective else "good image")
            interval = interval_text(statistics.accuracy_interval(wrong, groups, len(wrong)))
            sentences.append(
                f"{mistakes}: {wrong.sum():,} of {images}, or {percent(wrong.mean())} (95% "
                f"interval {interval})."
            )
    return " ".join(sentences)


def context(evaluation: Evaluation) -> list[str]:
    record = record_of(evaluation)
    ((name, tested),) = record.methods.items()
    model, kinds = tested.classifier, np.asarray(record.kinds)
    defects = sorted(set(kinds[tested.truth == tested.positive_class].tolist()))
    return [
        f"The labels that count as defective: {some_of(defects, 20)}."
        if defects
        else "No image is defective, so only the false alarms are measured.",
        state_of(model).head.key(model.false_alarms),
        *state_of(model).head.promises(model.false_alarms),
        f"An image took {duration(evaluation.methods[name].image_seconds)}.",
    ]


def kinds_table(evaluation: Evaluation) -> SummaryTable:
    """A row for each label that the images were given."""
    record = record_of(evaluation)
    (tested,), kinds, rows = record.methods.values(), np.asarray(record.kinds), []
    for kind in np.unique(kinds).tolist():
        flagged, groups = tested.unusual[kinds == kind], tested.audit.groups[kinds == kind]
        interval = interval_text(statistics.accuracy_interval(flagged, groups, len(flagged)))
        rows.append(
            [kind, str(len(flagged)), str(flagged.sum()), percent(flagged.mean()), interval]
        )
    return SummaryTable(["label", "tested", "flagged", "share", "95% interval"], rows)
