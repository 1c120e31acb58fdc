"""Label tables: rows of image, label and, optionally, group."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
_COLUMNS = ("image", "label", "group")
_DELIMITERS = ",;\t"


class Row(NamedTuple):
    image: Path
    label: str
    group: str | None  # None where the table has no such column.


def read_table(path: Path, need_labels: bool = True) -> list[Row]:
    """Every cell stays text, so `NA` and `007` are labels like any other."""
    required = _COLUMNS[: 1 + need_labels]
    header, records = _find_header(path, required)
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise ValueError(f"{path} has two columns named {name}. Rename or remove one.")
    rows = []
    for number, cells in records:
        where = f"{path}, row {number}"
        if any(cells[len(header) :]):
            raise ValueError(
                f"{where} has more cells than the header. Put quotes around any cell that "
                "contains the separator."
            )
        record = dict(zip(header, cells + [""] * len(header), strict=False))
        for name in _COLUMNS if need_labels else required:
            if record.get(name) == "":
                raise ValueError(f"{where}: the {name} is empty. Fill it in, or remove the row.")
        image = _locate(record["image"], path.parent, where)
        label, group = normalize("NFC", record.get("label", "")), record.get("group")
        rows.append(Row(image, label, group and normalize("NFC", group)))
    if not rows:
        raise ValueError(f"{path} has no rows under its header. Add a row for each image.")
    return rows


def _find_header(
    path: Path, required: Sequence[str]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The first row that names the columns, under whichever separator, and the rows below it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not a table in UTF-8 text. Save it as 'CSV UTF-8', "
            "or give a folder of class folders."
        ) from None
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(n, [cell.strip() for cell in cells]) for n, cells in enumerate(reader, 1)]
        except csv.Error:
            continue
        for index, (_, cells) in enumerate(rows):
            header = [cell.casefold() for cell in cells]
            if set(required) <= set(header):
                return header, [row for row in rows[index + 1 :] if any(row[1])]
    raise ValueError(
        f"{path} has no header with the column{'s' * (len(required) > 1)} "
        f"{' and '.join(required)}. Start the table with the row: image,label,group "
        "(group is optional)."
    )


def _locate(cell: str, folder: Path, where: str) -> Path:
    # macOS stores é as two characters, and other systems as one.
    for name in (cell, cell.replace("\\", "/")):
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if (folder / spelling).is_file():
                return folder / spelling
    raise FileNotFoundError(
        f"{where}: there is no file {folder / cell}.\n"
        "Correct the row; its path counts from the table's folder."
    )
