"""From a table's cell to the image file that it means."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from mahavec.datasets.exports import duplicate_exports
from mahavec.io.decoding import SUFFIXES
from mahavec.io.formats.catalogue import by_name
from mahavec.io.naming import has_file

_CELLS_TRIED = 200


class Locator:
    """Finds files from one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, cell: str) -> list[Path]:
        """The file of that name; or else every image that has it, less the extension.

        Of a raw file and its export, it is the one that their folder would give.
        """
        # macOS stores é as two characters, and other systems as one.
        paths = [
            self.folder / os.fsdecode(spelling.encode())
            for name in dict.fromkeys([cell, cell.replace("\\", "/")])
            for spelling in dict.fromkeys([name, normalize("NFC", name), normalize("NFD", name)])
        ]
        for path in paths:
            if has_file(path):
                return [path]
        return next(filter(None, map(self._with_extensions, paths)), [])

    def _with_extensions(self, path: Path) -> list[Path]:
        if path.parent not in self._listings:
            by_stem = self._listings[path.parent] = defaultdict(list)
            with suppress(OSError, ValueError):
                for file in sorted(path.parent.iterdir()):
                    if file.suffix.lower() in SUFFIXES or by_name(file):
                        by_stem[file.stem].append(file)
        found = self._listings[path.parent].get(path.name, [])
        twins = duplicate_exports(found) if len(found) > 1 else {}
        return [file for file in found if file not in twins]


def folder_of_predictions(table: Path, cells: Sequence[str]) -> Path:
    """Where `mahavec predict` was run, from which the paths in its table count.

    That is the table's own folder, the current one, or one above the table.
    """
    some = [cell for cell in cells[:_CELLS_TRIED] if not Path(cell).is_absolute()]
    folders = [table.parent, Path(), *table.absolute().parent.parents]
    found = {
        folder: [file.resolve() for cell in some for file in locator.find(cell)]
        for folder, locator in zip(folders, map(Locator, folders), strict=True)
    }
    best = max(found, key=lambda folder: len(found[folder]))
    for other, files in found.items():
        if len(files) == len(found[best]) and files != found[best]:
            raise ValueError(
                f"The paths in {table} lead to images from {best.resolve()}, and to others from "
                f"{other.resolve()}. Choose with `image_folder`."
            )
    return best


def folder_of_labels(table: Path, cells: Sequence[str]) -> Path:
    """The table's own folder; or the one above, if the paths count from there, as in VisA."""
    own, above = table.parent, Path(os.path.normpath(table.parent / ".."))
    some = [cell for cell in cells[:_CELLS_TRIED] if re.search(r"[/\\]", cell)]
    lie_above = (
        some and not any(map(Locator(own).find, some)) and any(map(Locator(above).find, some))
    )
    return above if lie_above else own
