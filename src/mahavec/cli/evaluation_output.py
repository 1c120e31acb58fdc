"""An evaluation on the terminal and in the files asked for."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mahavec.cli.figures import prepare_folder, write_figures
from mahavec.cli.flags import with_flags
from mahavec.cli.json_output import write_json
from mahavec.cli.paths import check_outputs
from mahavec.cli.terminal import say, show_table, tell
from mahavec.evaluation.learning_curve import trend
from mahavec.evaluation.results import Evaluation, best_method, record_of
from mahavec.evaluation.suspects import Suspect, suspects_of
from mahavec.report import detector_summary, summary, target_summary
from mahavec.runtime.spreadsheet import write_csv

# A larger confusion matrix is no use on a terminal; the report and the JSON hold it.
_MOST_COLUMNS = 15


def show_headline(evaluation: Evaluation, told: Sequence[str] = ()) -> None:
    for warning in evaluation.warnings:
        if warning not in told:
            tell("warning", warning)
    words = summary if record_of(evaluation).has_classes else target_summary
    say(words.headline(evaluation), *words.context(evaluation))


def _show_detector(evaluation: Evaluation) -> None:
    for warning in evaluation.warnings:
        tell("warning", warning)
    say(detector_summary.headline(evaluation), *detector_summary.context(evaluation), "")
    show_table(*detector_summary.kinds_table(evaluation))


def show_evaluation(evaluation: Evaluation) -> None:
    if record_of(evaluation).is_of_detector:
        _show_detector(evaluation)
        return
    show_headline(evaluation)
    if not record_of(evaluation).has_classes:
        for table in target_summary.tables(evaluation):
            say("")
            show_table(*table)
        return
    say("")
    show_table(*summary.methods_table(evaluation))
    if evaluation.comparisons:
        say("")
        show_table(*summary.comparisons_table(evaluation))
    name = best_method(evaluation)
    result = evaluation.methods[name]
    under = f", under the method {name}" if evaluation.comparisons else ""
    header, rows = summary.classes_table(evaluation, result)
    if len(rows) <= _MOST_COLUMNS:
        say("", f"Each class{under}. The numbered columns count what its images were taken for.")
        header += [str(number) for number in range(1, len(rows) + 1)]
        for number, (row, counts) in enumerate(zip(rows, result.confusion, strict=True), 1):
            row[0] = f"{number:>{len(str(len(rows)))}} {row[0]}"
            row += [str(count or "·") for count in counts]
    else:
        say("", f"Each class{under}:")
    show_table(header, rows)
    _show_learning(evaluation)


def _show_learning(evaluation: Evaluation) -> None:
    for name, tested in record_of(evaluation).methods.items():
        if tested.smaller is not None:
            say("", f"Would more labels help the method {name}?")
            show_table(*summary.learning_table(evaluation.methods[name]))
            say(trend(tested))


@dataclass
class Outputs:
    """The files that were asked for."""

    report: Path | None = None
    json: Path | None = None
    suspects: Path | None = None
    figures: Path | None = None

    def check(self, inputs: list[Path], target: str = "class") -> None:
        if self.suspects and target != "class":
            raise ValueError("--suspects is for classes. The --report pictures the worst cases.")
        if self.figures:
            others = filter(None, [self.report, self.json, self.suspects])
            prepare_folder(self.figures, [*inputs, *others])  # The others may lie in it.
        check_outputs({"HTML": self.report, "JSON": self.json, "CSV": self.suspects}, inputs)

    @contextmanager
    def first(self, evaluation: Evaluation) -> Iterator[None]:
        """Write the files, and then let the block print. A failure of one spares the others."""
        evaluation = replace(evaluation, warnings=list(map(with_flags, evaluation.warnings)))
        try:
            with ExitStack() as writers:  # It calls them all, from the last to the first.
                if self.report:
                    writers.callback(_write_report, evaluation, self.report)
                if self.figures:
                    writers.callback(write_figures, evaluation, self.figures)
                if self.suspects:
                    writers.callback(_write_suspects, evaluation, self.suspects)
                if self.json:
                    writers.callback(write_json, evaluation.to_dict(), self.json)
        finally:
            yield
        if self.suspects:
            say("", f"The most doubtful labels are in {self.suspects}", summary.OF_SUSPECTS)
        if self.figures:
            say("", f"The figures and their numbers are in {self.figures}")
        if self.report:
            say("", f"The report is in {self.report}")


def _write_suspects(evaluation: Evaluation, path: Path) -> None:
    record = record_of(evaluation)
    rows = [
        [record.audit.names[image], label, suggested, f"{probability:.4f}"]
        for image, label, suggested, probability in suspects_of(
            record.methods[best_method(evaluation)], record.classes
        )
    ]
    write_csv([Suspect._fields, *rows], path)


def _write_report(evaluation: Evaluation, path: Path) -> None:
    from mahavec.report.page import write_report

    write_report(evaluation, path, command=shlex.join(["mahavec", *sys.argv[1:]]))
