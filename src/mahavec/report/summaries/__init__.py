"""An evaluation in words and tables, the same for the terminal and the report."""

from mahavec.datasets.targets import CLASS, LABELS, NUMBER
from mahavec.evaluation.results import Evaluation, record_of
from mahavec.heads.departure import DEPARTURE
from mahavec.report.summaries.classes import ClassSummary
from mahavec.report.summaries.detector import DetectorSummary
from mahavec.report.summaries.summary import Summary
from mahavec.report.summaries.targets import LabelsSummary, NumberSummary

_BY_TARGET: dict[str, type[Summary]] = {
    CLASS: ClassSummary,
    DEPARTURE: DetectorSummary,
    LABELS: LabelsSummary,
    NUMBER: NumberSummary,
}


def summary_of(evaluation: Evaluation) -> Summary:
    return _BY_TARGET[record_of(evaluation).target](evaluation)
