"""What the terminal and the report ask of an evaluation, whatever was predicted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from mahavec.evaluation.results import Evaluation, best_method, record_of
from mahavec.report import shortcuts
from mahavec.report.summaries.tables import SummaryTable, groups_table
from mahavec.runtime.text import counted

Details = Iterator[str | SummaryTable]
_MOST_SPECIMENS = 40


class Summary(ABC):
    """It is about the best method, whose `name`, `result` and `predictions` it has."""

    template: ClassVar[str]

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.record = evaluation, record_of(evaluation)
        self.name = best_method(evaluation)
        self.result = evaluation.methods[self.name]
        self.predictions = self.record.methods[self.name]

    @abstractmethod
    def title(self) -> str:
        """The main figure."""

    @abstractmethod
    def headline(self) -> list[str]:
        """The result in a line of plain words, and what must be read with it."""

    @abstractmethod
    def context(self) -> list[str]:
        """How it was measured, and what to hold it against."""

    @abstractmethod
    def details(self) -> Details:
        """The further lines and tables of the terminal."""

    def shortcuts(self) -> list[str]:
        return shortcuts.warnings_of(self.record.shortcuts)

    def _each_specimen(self) -> Details:
        if self.predictions.is_by_group:
            header, rows = groups_table(self.predictions, self.result)
            rest = " The report and the JSON have the rest." * (len(rows) > _MOST_SPECIMENS)
            yield from ("", f"Each specimen, the mistakes first.{rest}")
            yield SummaryTable(header, rows[:_MOST_SPECIMENS])

    def _how_it_was_tested(self, of_classes: str = "") -> str:
        audit, record = self.record.audit, self.record
        grouped = f" in {counted(len(set(audit.groups)), 'group')}" if audit.data.has_groups else ""
        tested = len({image for _, test in record.splits for image in test.tolist()})
        return (
            f"The set has {counted(len(audit.labels), audit.noun)}{of_classes}{grouped}. "
            f"{'All' if tested == len(audit.labels) else f'Of these, {tested:,}'} were tested, "
            f"by {record.protocol}."
        )

    def _against(self, baseline: str, is_better: bool) -> str:
        return baseline if is_better else f"{baseline} The result is not clearly better than that."

    def _of_being_best(self) -> list[str]:
        if (count := len(self.evaluation.methods)) == 1:
            return []
        return [
            f"This is the best of {count} methods on these same images, which flatters it a little."
        ]
