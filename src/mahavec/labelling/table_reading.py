"""From any label table to the labels of a folder's images."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mahavec.datasets.columns import NONE, column_called
from mahavec.datasets.grouping import is_outside_the_table
from mahavec.datasets.locating import Locator
from mahavec.datasets.places import TABLE, Places, place_headings
from mahavec.datasets.provenance import ACCEPTED, EDITED, GIVEN, HOW, SKIPPED
from mahavec.datasets.sheets import UNCOMPUTED
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.tables import LocatedRows, locate_rows
from mahavec.labelling.label_table import GROUP, IMAGE, LabelTable, StoredRow
from mahavec.labelling.labels import Entry, Identity, Labels, in_slots
from mahavec.labelling.object_names import file_name, names_in_fields
from mahavec.labelling.verbatim import Dialect
from mahavec.runtime.text import guarded

_OUR_HEADINGS = re.compile(r"\W*(image|label|group)s?\W*", re.IGNORECASE)


def new_table(path: Path, folder: Path, separator: str = ",") -> LabelTable:
    return LabelTable(_relative(folder, path.parent.resolve()), Dialect(separator))


def read_label_table(path: Path, folder: Path, options: TableOptions) -> LabelTable:
    """One that the page goes on to write."""
    table, located, names = _read(path, folder, options)
    if table.sheets.is_workbook:
        raise ValueError(f"{path} is a workbook, and not CSV. Call it {path.stem}.xlsx.")
    dialect = Dialect.of(table.sheets.content, table.sheets.text, table.separator)
    rows = [
        StoredRow(cells, names[number])
        if number in names
        else StoredRow(cells, "", located.rows[number].label if number in located.rows else "")
        for number, cells in enumerate(dialect.rows(table.sheets.text), 1)
    ]
    labels, columns = _labels(table, located, names), {h: n for n, h in enumerate(table.headings)}
    return LabelTable(
        _relative(folder, located.folder.resolve()),
        dialect,
        labels,
        above=rows[: table.header_number - 1],
        header=rows[table.header_number - 1],
        rows=rows[table.header_number :],
        roles=table.role_columns | ({HOW: columns[HOW]} if HOW in columns else {}),
        others={heading: columns[heading] for heading in labels.columns},
    )


def read_to_start_from(path: Path, folder: Path, options: TableOptions) -> tuple[Labels, str]:
    """The labels of a table that stays as it is, fit for a new one; and its separator."""
    if options.objects not in (None, TABLE) and not place_headings(
        TableCells(path, options, False).headings
    ):
        return Labels(), ","  # It only lists the fields.
    table, located, names = _read(path, folder, options)
    labels = _labels(table, located, names)
    if options.objects is not None:  # A row for every object would make each saving slow.
        entries = {name: entry for name, entry in labels.entries.items() if entry.how}
        own = {h: {n: c[n] for n in entries if n in c} for h, c in labels.columns.items()}
        labels = Labels(entries, labels.classes, {h: cells for h, cells in own.items() if cells})

    def as_csv(text: str) -> str:
        """A workbook's text must not become a formula."""
        return guarded(text.replace(UNCOMPUTED, "")) if table.sheets.is_workbook else text

    columns = {
        # The user's own column "label" must not rival the one that was chosen in its place.
        f"former {heading}" if _OUR_HEADINGS.fullmatch(heading) else as_csv(heading): {
            name: as_csv(text) for name, text in cells.items() if as_csv(text)
        }
        for heading, cells in labels.columns.items()
    }
    return replace(labels, columns=columns), table.separator


def _read(
    path: Path, folder: Path, options: TableOptions
) -> tuple[TableCells, LocatedRows, dict[int, str]]:
    """The last has the image's name for each row that has one."""
    options = _still_fitting(options, path)
    wanted = options.group_column
    if wanted and wanted.casefold() != NONE and is_outside_the_table(wanted):
        options = options._replace(group_column=GROUP)  # There the page keeps what the paths give.
    table = TableCells(path, options, need_labels=True, unfinished=True)
    if wanted and not table.heading_of(GROUP) and not is_outside_the_table(wanted):
        raise ValueError(
            f"{path} has no column {wanted}. Choose one of {', '.join(table.headings)} with "
            "`group_column`."
        )
    located = locate_rows(table, options)
    images = {n: row.image for n, row in located.rows.items() if row.image != located.folder}
    files = {image: name_in(folder, image) for image in set(images.values())}
    names = {number: files[image] for number, image in images.items()}
    if options.objects is None or not images:
        return table, located, names
    cells = list(map(table.other_cells, images))
    places = Places(
        path, {heading: [own[heading] for own in cells] for heading in cells[0]}, options.objects
    )
    ends = names_in_fields(list(images.values()), places, options.objects)
    return table, located, {n: f"{names[n]}, {end}" for n, end in zip(names, ends, strict=True)}


def _still_fitting(options: TableOptions, path: Path) -> TableOptions:
    """The same command must open the table again, also where the page has written it anew."""
    for image_column in dict.fromkeys([None, options.image_column]):
        with suppress(ValueError):
            table = TableCells(path, TableOptions(None, image_column), False, unfinished=True)
            if not table.is_of_the_page:
                break
            outdated = [
                f"{role}_column"
                for role, heading in options.headings.items()
                if heading.casefold() != NONE and not column_called(heading, table.headings)
            ]
            outdated += [] if table.sheets.guessed_encoding else ["encoding"]
            images = (record[IMAGE] for record in table.sound_records().values())
            if options.image_folder and any(map(Locator(path.parent).find, images)):
                outdated.append("image_folder")
            return options._replace(**dict.fromkeys(outdated))
    return options


def _labels(table: TableCells, located: LocatedRows, names: dict[int, str]) -> Labels:
    unsaid = ACCEPTED if table.is_predictions else EDITED if table.is_of_the_page else GIVEN
    columns = {heading: dict[str, str]() for heading in table.other_columns() if heading != HOW}
    entries, first_rows = dict[str, Entry](), dict[str, int]()
    for number, name in names.items():
        (_, label, group), cells = located.rows[number], table.other_cells(number)
        how = cells.pop(HOW, "")
        if label:
            how = unsaid if how in ("", SKIPPED) else how
        elif how != SKIPPED:
            how = ""
        entry = Entry(label, how, "" if group in (None, file_name(name)) else str(group))
        if entries.setdefault(name, entry).label != label:
            raise ValueError(
                f"{table.path}, rows {first_rows[name]} and {number}: {name} has two labels. "
                "Remove one."
            )
        first_rows.setdefault(name, number)
        for heading, text in cells.items():
            if text:
                columns[heading].setdefault(name, text)
    classes = dict.fromkeys(row.label for row in located.rows.values() if row.label)
    return Labels(entries, in_slots((name, Identity.new()) for name in classes), columns)


def name_in(folder: Path, image: Path) -> str:
    """A link inside the folder is a part of the name, and one on the way to it is not."""
    name = _relative(image, folder)
    return _relative(image.parent.resolve() / image.name, folder) if name[:3] == "../" else name


def _relative(path: Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:  # Windows has no way from one drive to another.
        return path.as_posix()
