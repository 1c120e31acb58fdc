"""CSV output in which users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from mahavec.runtime.text import printable

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def csv_bytes(rows: Iterable[Sequence[object]], path: Path | None) -> bytes:
    """UTF-8 for the file `path`, or for standard output."""
    on_screen = path is None and sys.stdout.isatty()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n" if path else "\n")
    for row in rows:
        writer.writerow(printable(cell) if on_screen else _inert(str(cell)) for cell in row)
    return text.getvalue().encode(errors="surrogateescape")


def _inert(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
