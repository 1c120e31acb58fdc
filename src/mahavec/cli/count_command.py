"""`mahavec count`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from mahavec.cli import options
from mahavec.cli.options import LABEL_TABLE, LOADING, Group, with_groups, without
from mahavec.cli.paths import data_options, load_model, tell_notes
from mahavec.cli.terminal import command, say, show_table, shown, tell
from mahavec.runtime.files import check_writable
from mahavec.runtime.text import counted, first_lines

_MOST_WITH_INTERVALS = 4  # With more classes, they would not fit a terminal.
_LOADING = without(LOADING, "tile", "overlap", "mask")


@with_groups(loading=_LOADING, table=without(LABEL_TABLE, "label_column"))
def count(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="The folder for the results.")
    ],
    by: Annotated[
        str | None,
        Option(metavar="COLUMN,...", help="What makes a condition.", show_default="each image"),
    ] = None,
    plate: Annotated[
        Path | None,
        Option(metavar="TABLE", help="More columns, with a row for each well or each image."),
    ] = None,
    checked: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Correct the shares by these labels of a random sample."),
    ] = None,
    group_pattern: options.GroupPattern = None,
    false_alarms: options.FalseAlarms = None,
    *,
    loading: Group,
    table: Group,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Count each class of cells or particles, and give its share by condition.

    It needs --objects. Repeating the command takes up the fields that are finished.

    \b
    mahavec count cells.safetensors cells/ --objects '{stem}_cp_masks.png' -o counts/
    """
    with command(quiet, scheduler):
        from mahavec.counting.checking import CheckedLabels
        from mahavec.counting.fields import count_fields
        from mahavec.counting.layout import layout_of
        from mahavec.counting.page import MOST_CONDITIONS, shares_table
        from mahavec.counting.results import CHECK, COUNTS, FILES, REPORT, write_results
        from mahavec.models.fitted import fitted_of
        from mahavec.report.prediction_table import limits_of
        from mahavec.runtime.results import check_folder

        if table["objects"] is None:
            raise ValueError(
                "A count needs each image's objects. Name its mask, as in "
                "--objects '{stem}_cp_masks.png'. For "
                "a table of points or boxes, give that and --objects table."
            )
        estimator = load_model(model, loading | {"mask": None}, false_alarms)
        head, reading = fitted_of(estimator).head, data_options(table, group_pattern)
        if not head.categories or estimator.tile is not None:
            raise ValueError(
                "A count needs a model that gives each object one class, without tiles. For "
                "numbers or several labels, use 'mahavec predict --objects'."
            )
        check_folder(output)
        for name in FILES if output.is_dir() else ():
            check_writable(output / name, [model, *images, *filter(None, [plate])])
        layout = layout_of(images, reading, by.split(",") if by else [], plate)
        labels = CheckedLabels(checked, reading.table, head.categories)
        tell_notes(layout.notes)
        rate = estimator.false_alarms if head.has_classes else None
        with closing(count_fields(estimator, model, layout.fields)) as fields:
            found = write_results(
                output, layout, fields, head.categories, labels, rate, limits_of(estimator)
            )
        for warning in found.warnings:
            tell("warning", warning)
        tally, n_fields = found.tally, len(layout.fields)
        in_fields = counted(n_fields - len(found.failures), "field")
        say(
            f"Counted {counted(int(tally.totals.sum()), 'object')} in {in_fields}.",
            *tally.lead(),
            "",
        )
        show_table(*shares_table(tally, len(tally.classes) <= _MOST_WITH_INTERVALS))
        rest = [f"{COUNTS} has the other rows."] * (len(tally.conditions) > MOST_CONDITIONS)
        say(*rest, "", *tally.method())
        if not tally.checked.any():
            label = ["mahavec", "label", str(output / CHECK), "--objects", table["objects"]]
            say(
                "To correct them, label a random sample:",
                f"  {shlex.join(label)}",
                f"Then count again with --checked {shlex.quote(str(output / 'labels.csv'))}",
                f"If you label {CHECK} in a spreadsheet, give that.",
            )
        say("", f"The results are in {shown(output)}. Open {output / REPORT} first.")
        if found.failures:
            heading = (
                f"{len(found.failures):,} of {counted(n_fields, 'field')} could not be counted:"
            )
            raise ValueError("\n".join([heading, *first_lines(found.failures)]))
