"""CSV output in which users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from mahavec.runtime.files import atomic_write
from mahavec.runtime.text import guarded, printable

# The other surrogates stand for the bytes of a file's name, which are written as they were.
_HALF_A_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def csv_bytes(rows: Iterable[Sequence[object]], path: Path | None) -> bytes:
    """UTF-8 for the file `path`, or for standard output."""
    on_screen = path is None and sys.stdout.isatty()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n" if path else "\n")
    for row in rows:
        writer.writerow(printable(cell) if on_screen else guarded(str(cell)) for cell in row)
    whole = _HALF_A_CHARACTER.sub(lambda found: printable(found[0]), text.getvalue())
    return whole.encode(errors="surrogateescape")


def write_csv(rows: Iterable[Sequence[object]], path: Path) -> None:
    with atomic_write(path) as stream:
        stream.write(csv_bytes(rows, path))
