"""Label tables: rows of image, label and, optionally, group."""

import os
import re
import warnings
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mahavec.images.sheets import Rows, readings
from mahavec.runtime.text import some_of

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})
# For each column: its own name, then its synonyms, the surer ones first. In a heading, case,
# spaces and punctuation do not count.
_NAMES = {
    "image": [
        "images?",
        "(image|img|file|full|relative)?paths?",
        "(image|img)?file(name)?s?|(image|img)name|fname",
        "img|(image|img)id|photo(graph)?|picture|micrograph|scan",
    ],
    "label": [
        "labels?",
        "(class|label|category)(name|label)|class(es)?|category",
        "(class|label|category)id|target|(ground)?truth|species|diagnosis|type",
    ],
    "group": [
        "groups?",
        "group(id|name)",
        "(specimen|patient|subject|sample|slide|case|donor|animal|mouse)(id|name|no|number)?",
    ],
}
_ROWS_ABOVE_HEADER = 100
_FAULTS_NAMED = 20


class Row(NamedTuple):
    image: Path
    label: str
    group: str | None  # None where the table has no such column.


class _Header(NamedTuple):
    cells: list[str]
    columns: dict[str, list[int]]  # Those with each role's surest name.
    below: Rows


def read_table(path: Path, need_labels: bool = True, allow_missing: bool = False) -> list[Row]:
    """Every cell stays text, so `NA` and `007` are labels like any other."""
    required = list(_NAMES)[: 1 + need_labels]
    header = _find_header(path, required)
    columns = {role: _only(role, header, path, need_labels) for role in header.columns}
    _warn_of_other_groups(header, path)
    rows, faults, missing = [], [], []
    for number, cells in header.below:
        where = f"{path}, row {number}"
        record = {role: cells[i] if i < len(cells) else "" for role, i in columns.items()}
        if any(cells[len(header.cells) :]):
            faults.append(
                f"{where} has more cells than the header. Put quotes around any cell that "
                "contains the separator."
            )
        elif empty := [role for role in (record if need_labels else required) if not record[role]]:
            faults.append(f"{where}: the {empty[0]} is empty. Fill it in, or remove the row.")
        elif broken := [role for role, text in record.items() if "\n" in text]:
            faults.append(
                f"{where}: the {broken[0]} runs over several lines. Look for a stray quote."
            )
        else:
            if (image := _locate(record["image"], path.parent)) is None:
                image = path.parent / record["image"]
                missing.append(f"{where}: there is no file {image}.")
            label, group = normalize("NFC", record.get("label", "")), record.get("group")
            rows.append(Row(image, label, group and normalize("NFC", group)))
    if faults:
        raise ValueError(_listed(faults + missing))
    if missing:
        text = f"{_listed(missing)}\nCorrect the row; its path counts from the table's folder."
        if not allow_missing:
            raise FileNotFoundError(text)
        warnings.warn(text, stacklevel=3)
    if not rows:
        raise ValueError(f"{path} has no rows under its header. Add a row for each image.")
    return rows


def _warn_of_other_groups(header: _Header, path: Path) -> None:
    """A `group` may be a treatment, beside the patient that must not be split."""
    for taken in header.columns.get("group", []):
        rest = header.cells[:taken] + header.cells[taken + 1 :]
        if rivals := [cell for cell in rest if "group" in _columns([cell])]:
            warnings.warn(
                f"{path}: the column {header.cells[taken]} keeps images together, and "
                f"{some_of(rivals)} is ignored. If that is the specimen or patient, name it group.",
                stacklevel=4,
            )


def _listed(faults: Sequence[str]) -> str:
    more = [f"… and {len(faults) - _FAULTS_NAMED:,} more rows."] * (len(faults) > _FAULTS_NAMED)
    return "\n".join([*faults[:_FAULTS_NAMED], *more])


def _find_header(path: Path, required: Sequence[str]) -> _Header:
    """Under whichever separator, or on whichever sheet, names the most columns."""
    found, failure = [], None
    for rows in readings(path):
        try:
            found += _header_in(rows, required)
        except ValueError as error:  # Perhaps only under this separator.
            failure = failure or error
    if not found:
        raise failure or ValueError(
            f"{path} has no header with the column{'s' * (len(required) > 1)} "
            f"{' and '.join(required)}. Start the table with the row: image,label,group "
            "(group is optional)."
        )
    if path.suffix.lower().startswith(".xls") and len(found) > 1:
        raise ValueError(
            f"{path} has a table of images on {len(found)} sheets. Put the one that you mean in "
            "a file of its own, or hide the others."
        )
    return max(found, key=lambda header: len(header.columns))


def _header_in(rows: Rows, required: Sequence[str]) -> list[_Header]:
    found: list[_Header] = []
    passed = []
    for number, cells in islice(rows, _ROWS_ABOVE_HEADER):
        passed.append((number, cells))
        columns = _columns(cells)
        if set(required) <= set(columns):
            found, passed = [_Header(cells, columns, rows)], []
            if len(columns) > 1:
                return found
        elif found:  # A lone "Images" is a title only if another header follows at once.
            break
    return [header._replace(below=chain(passed, rows)) for header in found]


def _columns(cells: Sequence[str]) -> dict[str, list[int]]:
    keys = [
        re.sub(r"[\s_#:*-]", "", normalize("NFKC", cell).casefold()).rstrip(".") for cell in cells
    ]
    found = {}
    for role, patterns in _NAMES.items():
        matches = ([i for i, key in enumerate(keys) if re.fullmatch(p, key)] for p in patterns)
        if columns := next(filter(None, matches), None):
            found[role] = columns
    return found


def _only(role: str, header: _Header, path: Path, need_labels: bool) -> int:
    first, *others = columns = header.columns[role]
    if others and (need_labels or role != "label"):
        raise ValueError(
            f"{path} has {len(columns)} columns that could be the {role}: "
            f"{some_of(header.cells[index] for index in columns)}. Name just one of them {role}."
        )
    return first


def _locate(cell: str, folder: Path) -> Path | None:
    # macOS stores é as two characters, and other systems as one.
    for name in (cell, cell.replace("\\", "/")):
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if os.path.isfile(path := folder / os.fsdecode(spelling.encode())):  # noqa: PTH113
                return path
    return None
