"""Label tables: rows of image, label and, optionally, group."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets.locating import Locator, folder_of_predictions
from mahavec.datasets.provenance import HOW
from mahavec.datasets.table_cells import Cells, TableOptions
from mahavec.exceptions import warn
from mahavec.io.formats.catalogue import images_in

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})
_FAULTS_NAMED = 20


class Row(NamedTuple):
    image: Path
    label: str
    group: str | None  # None where the table has no such column.


class Table(NamedTuple):
    rows: list[Row]
    unused_ids: list[str]  # The headings of other columns that may name each image's specimen.
    labelled_how: list[str] | None = None  # For each row, if the labelling page wrote the table.


class Located(NamedTuple):
    rows: dict[int, Row]  # The keys are the rows' numbers.
    missing: dict[int, str]  # It has a fault for each row whose file is absent.
    folder: Path  # The paths count from here.


def has_labels(path: Path, options: TableOptions) -> bool:
    """Whether the table has a column of labels, or one for each class."""
    try:
        Cells(path, options, need_labels=True)
    except ValueError:
        if options.label_column is not None:
            raise
        return False
    return True


def other_columns(path: Path, options: TableOptions) -> dict[str, list[str]]:
    """The cells, by heading, that a table without labels has beside its images and groups."""
    return Cells(path, options, need_labels=False).other_columns()


def read_table(
    path: Path, options: TableOptions, need_labels: bool = True, allow_missing: bool = False
) -> Table:
    """Every cell stays text, so `NA` and `007` are labels like any other."""
    table = Cells(path, options, need_labels)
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
    unused_ids = table.unused_ids([row.label for row in rows.values()])
    # A row that names a file of several scenes stands for them all.
    scenes = [[row._replace(image=each) for each in images_in(row.image)] for row in rows.values()]
    if how := table.other_columns().get(HOW):
        how = [cell for cell, own in zip(how, scenes, strict=True) for _ in own]
    return Table([row for own in scenes for row in own], unused_ids, how)


def locate_rows(table: Cells, options: TableOptions) -> Located:
    """Find each row's file. Any fault but a missing file is an error."""
    table.warn_of_guessed_text()
    records = table.sound_records()
    locator = Locator(_image_folder(table, options, [each["image"] for each in records.values()]))
    rows, missing = {}, {}
    for number, record in records.items():
        if len(found := locator.find(record["image"])) > 1:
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
    return Located(rows, missing, locator.folder)


def _image_folder(table: Cells, options: TableOptions, cells: Sequence[str]) -> Path:
    if options.image_folder is None:
        return (
            folder_of_predictions(table.path, cells) if table.is_predictions else table.path.parent
        )
    if not (folder := Path(options.image_folder)).is_dir():
        raise FileNotFoundError(f"`image_folder` is {folder}, which is no folder. Check the path.")
    return folder


def _listed(path: Path, faults: dict[int, str]) -> str:
    lines = [f"{path}, {text}" for text in faults.values()]
    if len(lines) > _FAULTS_NAMED:
        lines[_FAULTS_NAMED:] = [f"… and {len(lines) - _FAULTS_NAMED:,} more rows."]
    return "\n".join(lines)
