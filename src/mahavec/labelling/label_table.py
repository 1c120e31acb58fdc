"""Labels to the bytes of a table, and any label table to labels."""

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path

from mahavec.datasets.grouping import is_outside_the_table
from mahavec.datasets.provenance import ACCEPTED, GIVEN, HOW, SKIPPED
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.tables import locate_rows
from mahavec.labelling.labels import NO_ENTRY, Entry, Labels
from mahavec.runtime.spreadsheet import csv_bytes
from mahavec.runtime.text import guarded

_OUR_HEADINGS = re.compile(r"\W*(image|label|group)s?\W*", re.IGNORECASE)


def table_bytes(labels: Labels, path: Path, folder: Path) -> bytes:
    """The rows go class by class, which keeps the classes' order. An empty class has one too."""
    entries, start = labels.entries, _relative(folder, path.parent.resolve())
    has_groups = any(entry.group for entry in entries.values())
    by_label: dict[str, list[str]] = {label: [] for label in (*labels.classes, "")}
    for name in sorted(entries):
        if entries[name] != NO_ENTRY:
            by_label[entries[name].label].append(name)

    def row(image: str, label: str, group: str, how: str, others: tuple[str, ...]) -> list[str]:
        blanks = [""] * (len(labels.other_headings) - len(others))
        return [image, label, *[group] * has_groups, how, *others, *blanks]

    rows = [row("image", "label", "group", HOW, labels.other_headings)]
    for label, names in by_label.items():
        if label and not names:
            rows.append(row("", label, "", "", ()))
        for name in names:
            _, how, group, others = entries[name]
            rows.append(row(_cell(start, name), label, group or name, how, others))
    return csv_bytes(rows, path)


def _cell(start: str, name: str) -> str:
    """A spreadsheet would run a name such as =1.png, and a reader would strip a space."""
    cell = posixpath.normpath(posixpath.join(start, name))
    return f"./{cell}" if guarded(cell) != cell or cell != cell.lstrip() else cell


def read_labels(path: Path, folder: Path, options: TableOptions) -> Labels:
    """The options hold until the page has written the table, with its own headings."""
    table = _cells(path, options)
    options = TableOptions() if table.is_of_the_page else options
    wanted = options.group_column
    if wanted and not table.heading_of("group") and not is_outside_the_table(wanted):
        raise ValueError(
            f"{path} has no column {wanted}. Choose one of {', '.join(table.headings)} with "
            "`group_column`."
        )
    headings = [heading for heading in table.other_columns() if heading != HOW]
    entries, first_rows, classes = dict[str, Entry](), dict[str, int](), dict[str, None]()
    for number, (image, label, group) in (located := locate_rows(table, options)).rows.items():
        classes[label] = None
        if image == located.folder:  # The row names a class alone.
            continue
        cells, name = table.other_cells(number), _name(image, folder)
        how = cells.get(HOW, ACCEPTED if table.is_predictions else "")
        if label:
            how = GIVEN if how in ("", SKIPPED) else how
        elif how != SKIPPED:
            how = ""
        others = tuple(cells[heading] for heading in headings)
        entry = Entry(label, how, "" if group in (None, name) else str(group), others)
        if entries.setdefault(name, entry).label != label:
            raise ValueError(
                f"{path}, rows {first_rows[name]} and {number}: {name} has two labels. Remove one."
            )
        first_rows.setdefault(name, number)
    # The user's own column "label" must not rival the one that was chosen in its place.
    headings = [f"former {h}" if _OUR_HEADINGS.fullmatch(h) else h for h in headings]
    return Labels(entries, tuple(filter(None, classes)), tuple(headings))


def _cells(path: Path, options: TableOptions) -> TableCells:
    with suppress(ValueError):
        if (table := TableCells(path, TableOptions(), False, unfinished=True)).is_of_the_page:
            options = TableOptions(encoding=options.encoding if table.is_guessed else None)
    return TableCells(path, options, need_labels=True, unfinished=True)


def _name(image: Path, folder: Path) -> str:
    """A link inside the folder is a part of the name, and one on the way to it is not."""
    name = _relative(image, folder)
    return _relative(image.parent.resolve() / image.name, folder) if name[:3] == "../" else name


def _relative(path: Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:  # Windows has no way from one drive to another.
        return path.as_posix()
