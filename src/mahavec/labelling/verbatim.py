"""The cells of a CSV file as they are spelled, quotes and spaces included.

The module csv would spell them anew, and a spreadsheet may read 007 and "007" differently.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]|^\s|\s$')
_LINE_END = re.compile(r"\r\n|\r|\n")


class Dialect(NamedTuple):
    separator: str = ","
    line_end: str = "\r\n"
    has_mark: bool = False  # Without a byte order mark, Excel does not take a file for UTF-8.

    @classmethod
    def of(cls, content: bytes, text: str, separator: str) -> "Dialect":
        """`text` is the decoded `content`. Any other encoding gives way to UTF-8 with a mark."""
        line_end = _LINE_END.search(text)
        return cls(separator, line_end[0] if line_end else "\r\n", content != _encoded(text))

    def rows(self, text: str) -> Iterator[list[str]]:
        cell = rf'((?: *"[^"]*(?:""[^"]*)*")?[^{self.separator}\r\n]*)'
        row = []
        for found in re.finditer(rf"{cell}({self.separator}|{_LINE_END.pattern}|\Z)", text):
            row.append(found[1])
            if found[2] != self.separator:
                if found[2] or row != [""]:
                    yield row
                row = []

    def content(self, rows: Iterable[Sequence[str]]) -> bytes:
        text = "".join(self.separator.join(row) + self.line_end for row in rows)
        return codecs.BOM_UTF8 * self.has_mark + _encoded(text)


def spelled(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
