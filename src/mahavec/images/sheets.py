"""Table files as numbered rows of text, the way a spreadsheet would show them."""

import codecs
import csv
import datetime
import io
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
_DELIMITERS = ",;\t"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_END = "\ue000"  # A private character, as a last line. A quote left open swallows it.


def readings(path: Path) -> Iterator[Rows]:
    """Each way to read the file: under each separator, or each of a workbook's sheets.

    Empty rows are left out, and cells are stripped.
    """
    TABLE_BYTES.check(path.stat().st_size, path)
    content = path.read_bytes()
    if content.startswith(b"PK\x03\x04"):
        return (_numbered(sheet) for sheet in _sheets(content, path))
    if content.startswith(_OLD_EXCEL):
        raise ValueError(
            f"{path} is an old or a locked Excel file. Save it as xlsx or CSV, with no password."
        )
    text = _decoded(content, path)
    ROWS.check(max(text.count("\n"), text.count("\r")), path)
    return (_numbered(_records(text, delimiter, path)) for delimiter in _DELIMITERS)


def _decoded(content: bytes, path: Path) -> str:
    """Spreadsheets mark UTF-16, but save Windows-1252 and UTF-8 under one name."""
    encodings = ["utf-8-sig", "cp1252"]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in content[:2]:
        encodings = ["utf-16-le" if content[0] else "utf-16-be"]
    elif content.startswith(codecs.BOM_UTF8):
        encodings = ["utf-8-sig"]
    for encoding in encodings:
        try:
            if "\0" not in (text := content.decode(encoding)):
                return text
        except UnicodeDecodeError:
            continue
    raise ValueError(
        f"{path} is not a table in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8' or "
        "xlsx, or give a folder of class folders."
    )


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
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            TABLE_BYTES.check(sum(entry.file_size for entry in archive.infolist()), path)
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it skips.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with closing(book):
                shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                return [_sheet_rows(sheet, path) for sheet in shown]
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # Zip, XML and openpyxl each have their own.
        raise ValueError(
            f"{path} is damaged, or is no xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error


def _sheet_rows(sheet: Any, path: Path) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows, n_cells, most_rows, most_bytes = [], 0, ROWS.value, TABLE_BYTES.value
    for cells in sheet.iter_rows():
        rows.append([_as_shown(cell) for cell in cells])
        n_cells += len(cells)
        if len(rows) > most_rows or 8 * n_cells > most_bytes:
            break
    ROWS.check(len(rows), path)
    TABLE_BYTES.check(8 * n_cells, path)  # One far cell brings all the empty ones before it.
    return rows


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if shape := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format or ""):
            padded = f"{value:0{len(shape[0])}.{len(shape[1] or '')}f}"
            if float(padded) == value:  # 007 and 1.50, but no rounding of two labels into one.
                return padded
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _numbered(records: Iterable[list[str]]) -> Rows:
    for number, cells in enumerate(records, 1):
        if any(stripped := [cell.strip().strip("\ufeff\u200b").strip() for cell in cells]):
            yield number, stripped
