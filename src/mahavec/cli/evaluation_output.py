"""An evaluation on the terminal and in the files asked for."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mahavec.cli.figures import prepare_folder, write_figures
from mahavec.cli.json_output import write_json
from mahavec.cli.paths import check_outputs
from mahavec.cli.terminal import say, say_written, show_table, tell
from mahavec.evaluation.changes import Change
from mahavec.evaluation.results import Evaluation, best_method, record_of
from mahavec.evaluation.statistics import LEVEL
from mahavec.evaluation.suspects import Suspect, suspects_of
from mahavec.report.flags import with_flags
from mahavec.report.summaries import summary_of
from mahavec.report.summaries.tables import OF_SUSPECTS
from mahavec.runtime.spreadsheet import write_csv
from mahavec.runtime.text import some_of


def show_headline(evaluation: Evaluation, told: Sequence[str] = ()) -> None:
    for warning in evaluation.warnings:
        if warning not in told:
            tell("warning", warning)
    if evaluation.change:
        _show_change(evaluation.change)
    summary = summary_of(evaluation)
    say(*summary.headline(), *as_lines(summary.shortcuts()), "", *summary.context())


def as_lines(shortcuts: Sequence[str]) -> list[str]:
    return [f"Shortcut: {with_flags(text)}" for text in shortcuts]


def show_evaluation(evaluation: Evaluation) -> None:
    show_headline(evaluation)
    for part in summary_of(evaluation).details():
        if isinstance(part, str):
            say(part)
        else:
            show_table(*part)


def _show_change(change: Change) -> None:
    old, new, low, high = change.old, change.new, change.low, change.high
    if is_accuracy := change.measure == "accuracy":
        figures = (
            f"{old:.1%} to {new:.1%}, a change of {100 * low:+.1f} to {100 * high:+.1f} points"
        )
    else:
        figures = f"{old:.4g} to {new:.4g}, a change of {low:+.3g} to {high:+.3g}"
    verdict = "differs from the other by no more than luck"
    if change.p < 1 - LEVEL:
        way = "better" if (new > old) == is_accuracy else "worse"
        verdict = f"is {way} than the other, by more than luck"
    ways = ("Now right", "Now wrong") if is_accuracy else ("Now closer", "Now further off")
    say(
        f"This model {verdict} (p = {change.p:.2g}, by groups). The "
        f"{change.measure.replace('_', ' ')} went from {figures} (95% interval).",
        *(
            f"{way}: {len(names):,}{f', namely {some_of(names, 10)}' * bool(names)}."
            for way, names in zip(ways, (change.mended, change.broken), strict=True)
        ),
        "",
    )


@dataclass
class Outputs:
    """The files that were asked for."""

    report: Path | None = None
    json: Path | None = None
    suspects: Path | None = None
    figures: Path | None = None

    def check(self, inputs: list[Path], has_classes: bool) -> None:
        if self.suspects and not has_classes:
            raise ValueError(
                "There are no classes to suggest. Drop --suspects: the --report pictures the worst "
                "cases."
            )
        if self.figures:
            others = filter(None, [self.report, self.json, self.suspects])
            prepare_folder(self.figures, [*inputs, *others])  # The others may lie in it.
        check_outputs({"HTML": self.report, "JSON": self.json, "CSV": self.suspects}, inputs)

    @contextmanager
    def first(self, evaluation: Evaluation) -> Iterator[None]:
        """Write the files, and then let the block print. A failure of one spares the others."""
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
        if self.report or self.json or self.suspects or self.figures:
            say("")
        say_written("The most doubtful labels are", self.suspects)
        if self.suspects:
            say(OF_SUSPECTS)
        say_written("The figures and their numbers are", self.figures)
        say_written("The JSON is", self.json)
        say_written("The report is", self.report)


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
    from mahavec.report.page import write_spelled

    write_spelled(evaluation, path, shlex.join(["mahavec", *sys.argv[1:]]), with_flags)
