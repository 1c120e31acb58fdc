"""Table files as numbered rows of text, the way a spreadsheet would show them."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from mahavec.runtime.limits import ROWS, TABLE_BYTES, LimitError

Rows = Iterator[tuple[int, list[str]]]
DELIMITERS = ",;\t"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MOST_NULS = 0.1  # With a greater share of them, a file is no text.
# Formatting a whole row or column leaves up to millions of these, and openpyxl visits each.
_EMPTY_CELL = re.compile(rb'<c r="\w+"[^<>]*(/>|></c>)')
_EMPTY_ROW = re.compile(rb'<row r="\d+"[^<>]*(/>|></row>)')
_END = "\ue000"  # A private character, as a last line. A quote left open swallows it.
UNCOMPUTED = "\ue001"  # Stands for a formula that a program wrote and no spreadsheet has computed.


class Number(str):
    """A workbook's number, as its cell shows it."""

    value: float


class Sheets:
    """A table file. Unless it is Unicode, or `encoding` is given, its encoding is a guess."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        TABLE_BYTES.check(path.stat().st_size, path)
        self._path, content = path, path.read_bytes()
        self.content = content
        self._workbook, self.text = list[list[list[str]]](), ""
        self.guessed_encoding: str | None = None
        if content.startswith(b"PK\x03\x04"):
            self._workbook = _sheets(content, path)
        elif content.startswith(_OLD_EXCEL):
            raise ValueError(
                f"{path} is an old or a locked Excel file. Save it as xlsx or CSV, with no "
                "password."
            )
        elif content:
            self.text = self._decoded(content, encoding)
            ROWS.check(max(self.text.count("\n"), self.text.count("\r")), path)

    @property
    def is_workbook(self) -> bool:
        return bool(self._workbook)

    def readings(self) -> Iterator[Rows]:
        """Each way to read the file: under each separator, or each of a workbook's sheets.

        Empty rows are left out, and cells are stripped.
        """
        if self._workbook:
            return map(_numbered, self._workbook)
        return (_numbered(_records(self.text, mark, self._path)) for mark in DELIMITERS)

    def _decoded(self, content: bytes, encoding: str | None) -> str:
        from bs4 import UnicodeDammit

        if encoding is None:
            # As `known_definite_encodings`, these would overrule a big-endian byte order mark.
            found = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), "cp1252"])
            text, used = found.unicode_markup or "", str(found.original_encoding)
            if not used.startswith("utf") or found.contains_replacement_characters:
                self.guessed_encoding = used
        else:
            try:
                text = content.decode(encoding).removeprefix("\ufeff")
            except (LookupError, UnicodeError) as error:
                raise ValueError(
                    f"Cannot read {self._path} as {encoding} ({error}). Correct the table's "
                    "`encoding`, or save the table as 'CSV UTF-8'."
                ) from None
        if 0 < text.count("\0") < _MOST_NULS * len(text) and "\n" in text.partition("\0")[0]:
            line = text.partition("\0")[0].count("\n") + 1
            raise ValueError(
                f"{self._path}, line {line}: there is a NUL character, which a table cannot hold. "
                "Delete it in a text editor, or export the table again."
            )
        if "\0" in text:
            raise ValueError(
                f"{self._path} is not a table in text or xlsx. Save it as 'CSV UTF-8' or xlsx, "
                "or give a folder of class folders."
            )
        return text


def _records(text: str, delimiter: str, path: Path) -> Iterator[list[str]]:
    lines = chain(io.StringIO(text, newline=None), [_END])
    number = 0
    try:
        for number, cells in enumerate(
            csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        ):
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                number -= 1
                break
            yield cells
    except csv.Error:  # A cell of over 131,072 characters.
        pass
    raise ValueError(
        f"{path}, row {number + 1}: a quotation mark is never closed. Close or remove it."
    )


def _sheets(content: bytes, path: Path) -> list[list[list[str]]]:
    import openpyxl

    try:
        content = _without_empty_cells(content, path)
        # openpyxl warns of the styles and extensions that it skips.
        with warnings.catch_warnings(action="ignore"):
            # One reading has the formulas' values, and only the other says that they are formulas.
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            with closing(values), closing(formulas):
                shown = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
                return [_sheet_rows(sheet, formulas[sheet.title], path) for sheet in shown]
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # Zip, XML and openpyxl each have their own.
        raise ValueError(
            f"{path} is damaged, or is no xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error


def _without_empty_cells(content: bytes, path: Path) -> bytes:
    slim = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(slim, "w") as copy:
        TABLE_BYTES.check(sum(entry.file_size for entry in archive.infolist()), path)
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if "worksheets/" in name:
                part = _EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", part))
            copy.writestr(name, part)
    return slim.getvalue()


def _sheet_rows(values: Any, formulas: Any, path: Path) -> list[list[str]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs record a wrong size.
    rows, n_cells, most_rows, most_bytes = [], 0, ROWS.value, TABLE_BYTES.value
    for cells, sources in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        rows.append(list(map(_as_shown, cells, sources)))
        n_cells += len(cells)
        if len(rows) > most_rows or 8 * n_cells > most_bytes:
            break
    ROWS.check(len(rows), path)
    # One far cell brings all the empty ones before it.
    TABLE_BYTES.check(8 * n_cells, f"{path}, which has {max(map(len, rows), default=0):,} columns,")
    return rows


def _as_shown(cell: Any, source: Any) -> str:
    value = cell.value
    # A formula that gave empty text has another type.
    if value is None and source.data_type == "f" and cell.data_type == "n":
        return UNCOMPUTED
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        number = Number(_formatted(value, cell.number_format or ""))
        number.value = value
        return number
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _formatted(value: float, number_format: str) -> str:
    if shape := re.fullmatch(r"0+(?:\.(0+))?", number_format):
        padded = f"{value:0{len(shape[0])}.{len(shape[1] or '')}f}"
        if float(padded) == value:  # 007 and 1.50, but no rounding of two labels into one.
            return padded
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _numbered(records: Iterable[list[str]]) -> Rows:
    for number, cells in enumerate(records, 1):
        if any(stripped := list(map(_stripped, cells))):
            yield number, stripped


def _stripped(cell: str) -> str:
    return cell if isinstance(cell, Number) else cell.strip().strip("\ufeff\u200b").strip()
