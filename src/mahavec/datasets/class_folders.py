"""The labels of a folder's images: from the class folders, or from a table that lies in it."""

import os
from dataclasses import replace
from pathlib import Path

from mahavec.datasets import folders, tables
from mahavec.datasets.columns import NONE
from mahavec.datasets.fields import as_fields
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.layout import class_level, is_level
from mahavec.datasets.table_cells import TableOptions
from mahavec.io.naming import channel_files
from mahavec.runtime.text import counted, some_of

_TABLES = ("labels.csv", "metadata.csv")


def table_in(root: Path) -> Path | None:
    return next(filter(Path.is_file, (root / name for name in _TABLES)), None)


def labelled_folder(root: Path, options: TableOptions, allow_missing: bool) -> Inventory:
    """An image that has no label has empty text."""
    if (table := table_in(root)) is None:
        options.refuse_without_a_table()
    elif (options.label_column, options.objects) != (None, None) and not options.labels_by_folders:
        return tables.read_table(table, options, True, allow_missing)
    found = folders.read_folder(root)
    if table is not None and "folder1" not in found.folders:
        return tables.read_table(table, options, tables.has_labels(table, options), allow_missing)
    found = as_fields(found, options.objects, options.channel_pattern)
    found = with_folders_as_labels(found, root, options.label_column)
    if any(found.labels):
        folders.warn_of_unused(root, found.images)
    return found if table is None else _with_columns_of(table, found, options)


def with_folders_as_labels(found: Inventory, root: Path, level: str | None) -> Inventory:
    levels = list(filter(is_level, found.folders))
    if level == NONE or not (levels or level):
        return found
    if (level := level or class_level(found.folders, root)) not in levels:
        raise ValueError(
            f"{root} has no {level}. Set `label_column` to one of its levels: "
            f"{', '.join(levels) or NONE}."
        )
    classes = some_of(sorted(set(found.folders[level]) - {""}))
    note = f"The labels are the folders {classes} (the level {level})."
    return replace(found, labels=found.folders[level], notes=(note, *found.notes))


def _with_columns_of(path: Path, found: Inventory, options: TableOptions) -> Inventory:
    """The table adds what it knows. Where it disagrees, the user must choose."""
    is_chosen = options.labels_by_folders
    options = options._replace(label_column=None, channel_pattern=NONE, objects=None)
    remedy = (
        f"To use the table, give {path} itself. To take the folders as the classes, set "
        "`label_column` to folder1."
    )
    if not tables.lists_images(path, options):
        return found.noting(f"{path} is ignored, since it has no column of images.")
    try:
        has_labels = not is_chosen and tables.has_labels(path, options)
        listed = tables.read_table(path, options, has_labels, allow_missing=True)
    except ValueError as error:
        if is_chosen:
            return found.noting(f"{path} is ignored, since some of its rows have faults.")
        raise ValueError(f"{error}\n{remedy}") from None
    places = {os.path.normpath(image): row for row, image in enumerate(listed.images)}
    names = (map(os.path.normpath, [each, *channel_files(each).values()]) for each in found.images)
    rows = [next((places[name] for name in own if name in places), None) for own in names]
    pairs = {
        (label, listed.labels[row])
        for label, row in zip(found.labels, rows, strict=True)
        if row is not None
    }
    if has_labels and any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise ValueError(f"{path} and the folders beside it give different labels.\n{remedy}")
    if (n_absent := rows.count(None)) and listed.id_columns() and not is_chosen:
        raise ValueError(
            f"{path} has the groups, but lacks {counted(n_absent, 'image')} of the folders, such "
            f"as {found.images[rows.index(None)]}.\n{remedy}"
        )
    columns = {
        name: ["" if row is None else cells[row] for row in rows]
        for name, cells in listed.table.items()
    }
    return replace(found, table=columns).noting(f"The other columns come from {path}.")
