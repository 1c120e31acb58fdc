"""Label tables: rows of image, label and, optionally, group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets import objects
from mahavec.datasets.channels import with_channels_joined
from mahavec.datasets.columns import NONE, rival_labels
from mahavec.datasets.companions import companions_among, omissions_of
from mahavec.datasets.fields import joined_fields
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.layout import Columns
from mahavec.datasets.locating import Locator, folder_of_labels, folder_of_predictions
from mahavec.datasets.places import place_headings
from mahavec.datasets.provenance import ACCEPTED, HOW
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.exceptions import warn
from mahavec.io.formats.catalogue import images_in
from mahavec.runtime.text import first_lines, some_of

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})


class Row(NamedTuple):
    image: Path
    label: str
    group: str | None  # None where the table has no such column.


class LocatedRows(NamedTuple):
    rows: dict[int, Row]  # The keys are the rows' numbers.
    missing: dict[int, str]  # It has a fault for each row whose file is absent.
    folder: Path  # The paths count from here.


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def lists_images(path: Path, options: TableOptions) -> bool:
    try:
        TableCells(path, options._replace(label_column=None), need_labels=False)
    except ValueError:
        return False
    return True


def has_labels(path: Path, options: TableOptions) -> bool:
    """Whether the table has a column of labels, or one for each class."""
    if options.label_column == NONE:
        return False
    try:
        TableCells(path, options, need_labels=True)
    except ValueError:
        if options.label_column is not None:
            raise
        return False
    return True


def read_table(
    path: Path,
    options: TableOptions,
    need_labels: bool = True,
    allow_missing: bool = False,
    only_fields: bool = False,
) -> Inventory:
    """Every cell stays text, so `NA` and `007` are labels like any other.

    With `only_fields`, a row of objects gives their field, and no mask is read.
    """
    options = options if need_labels else options._replace(label_column=None)
    table = TableCells(path, options, need_labels)
    rows, missing, folder = locate_rows(table, options)
    if missing:
        start = "the table's folder" if folder == path.parent else folder.resolve()
        text = (
            f"{_listed(path, missing)}\nCorrect the row; its path counts from {start}. "
            "If the images lie elsewhere, set `image_folder`."
        )
        if not allow_missing:
            raise FileNotFoundError(text)
        warn(text)
    if not rows and table.is_of_the_page:
        raise ValueError(f"{path} has no labels yet. Make some with 'mahavec label'.")
    if not rows:
        raise ValueError(f"{path} has no rows under its header. Add a row for each image.")
    others = other_columns(table, rows)
    places = place_headings(others).values() if options.objects is not None else ()
    if need_labels and options.label_column is None:
        rivals = {name: cells for name, cells in others.items() if name not in places}
        _refuse_rivals(table, rivals, [row.label for row in rows.values()])
    found = Inventory.of(
        [row.image for row in rows.values()],
        [row.label for row in rows.values()],
        table=others,
        notes=(_columns_in_words(table, folder),),
    )
    if need_labels and not (table.is_of_the_page or places):
        companions = companions_among(found.images, found.paths)
        found = found.only((i not in companions for i in found.images), *omissions_of(companions))
    found = replace(found, paths=[_from(folder, image) for image in found.images])
    # On the page each row was seen as an image.
    if options.objects is None and (not table.is_of_the_page or options.channel_pattern):
        found = with_channels_joined(found, options.channel_pattern)
    # A row that names a file of several scenes stands for them all.
    scenes = [(row, each) for row, image in enumerate(found.images) for each in images_in(image)]
    if places and len(scenes) > len(found.images):
        raise ValueError(
            f"{path} has objects in a file of several scenes. Name each one's scene, as in "
            "plate.czi#2."
        )
    found = replace(found.take(row for row, _ in scenes), images=[each for _, each in scenes])
    if options.objects is None or only_fields:
        return found
    return objects.of_rows(found, path, options.objects, allow_missing)


def other_columns(table: TableCells, rows: dict[int, Row]) -> Columns:
    """All but the images and the labels. The labels that `predict` wrote count as accepted."""
    cells = list(map(table.other_cells, rows))
    found = {heading: [own[heading] for own in cells] for heading in next(iter(cells), ())}
    if heading := table.heading_of("group"):
        found = {heading: [row.group or "" for row in rows.values()], **found}
    return {HOW: [ACCEPTED] * len(rows), **found} if table.is_predictions else found


def _from(folder: Path, image: Path) -> Path:
    return image.relative_to(folder) if image.is_relative_to(folder) else image


def _refuse_rivals(table: TableCells, others: Columns, labels: list[str]) -> None:
    heading = table.heading_of("label")
    if not (rivals := rival_labels(heading, others, labels)):
        return
    if heading is None:
        raise ValueError(
            f"{table.path} has no label column. Its columns {some_of(table.class_headings)} may "
            f"mark the classes, or the label may be {' or '.join(rivals)}.\nChoose that with "
            "`label_column`, or remove it from the table."
        )
    raise ValueError(
        f"In {table.path}, the label may be the column {' or '.join([heading, *rivals])}. Choose "
        "one with `label_column`."
    )


def _columns_in_words(table: TableCells, folder: Path) -> str:
    start = "" if folder == table.path.parent else f" (from {folder.resolve()})"
    images = f"In {table.path}, the images are the column {table.heading_of('image')}{start}"
    if table.class_headings:
        return f"{images}, and the classes the columns {some_of(table.class_headings)}."
    heading = table.heading_of("label")
    return f"{images}, and the labels the column {heading}." if heading else f"{images}."


def locate_rows(table: TableCells, options: TableOptions) -> LocatedRows:
    """Find each row's file. Any fault but a missing file is an error."""
    table.warn_of_guessed_text()
    records = table.sound_records()
    locator = Locator(_image_folder(table, options, [each["image"] for each in records.values()]))
    rows, missing, find = {}, {}, cache(locator.find)
    for number, record in records.items():
        if len(found := find(record["image"])) > 1:
            table.faults[number] = (
                f"row {number}: {record['image']} could be "
                f"{' or '.join(file.name for file in found)}. Add the extension."
            )
        image = found[0] if found else locator.folder / record["image"]
        if not found and record["image"]:
            missing[number] = f"row {number}: there is no file {image}."
        label, group = normalize("NFC", record.get("label", "")), record.get("group")
        rows[number] = Row(image, label, group and normalize("NFC", group))
    if table.faults:
        raise ValueError(_listed(table.path, table.faults | missing) + table.advice)
    if options.objects is None and table.heading_of("label") and place_headings(table.headings):
        _refuse_objects(table, [row for number, row in rows.items() if records[number]["image"]])
    if options.objects is not None:  # A row may name a field by any one of its channels' files.
        files = {row.image for row in rows.values()}
        joined = joined_fields(files, options.objects, options.channel_pattern)
        rows = {n: row._replace(image=joined.get(row.image, row.image)) for n, row in rows.items()}
    return LocatedRows(rows, missing, locator.folder)


def _refuse_objects(table: TableCells, rows: Sequence[Row]) -> None:
    """Each object's label would pass for one of its whole field."""
    n_images, n_pairs = len({row.image for row in rows}), len({row[:2] for row in rows})
    if n_images < (len(rows) if table.is_of_the_page else n_pairs):
        raise ValueError(
            f"{table.path} has rows for the objects in each image. Set `objects` to the path of "
            "their masks, such as '{stem}_cp_masks.png'; or for points and boxes, to table."
        )


def _image_folder(table: TableCells, options: TableOptions, cells: Sequence[str]) -> Path:
    if options.image_folder is None:
        find = folder_of_predictions if table.is_predictions else folder_of_labels
        return find(table.path, cells)
    if not (folder := Path(options.image_folder)).is_dir():
        raise FileNotFoundError(f"`image_folder` is {folder}, which is no folder. Check the path.")
    return folder


def _listed(path: Path, faults: dict[int, str]) -> str:
    return "\n".join(first_lines([f"{path}, {text}" for text in faults.values()], "more rows"))
