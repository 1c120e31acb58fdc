"""An instrument's file beside the TIFF or PNG that was exported from it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

# What ZEN, NIS-Elements, LAS X and Fiji put before and after a name.
_BEFORE = re.compile(r"^((max|min|avg|sum)_|c\d-)+")
_AFTER = re.compile(
    r"([ _.-]*(ch|xy|series|image|position|scene|[cmstz])[ _-]?\d+(-\d+|\+\d+)*"
    r"|[ _.-]+((image )?export(ed)?(-\d+)?|converted|ome|org|raw|rgb|merged|overlay|mip|max)"
    r"| - .*| #\d+)$"
)


def exports_of(raw: Sequence[Path], common: Sequence[Path]) -> dict[Path, Path]:
    """For each raw file that has one, an export in its folder or in a folder beside it."""
    by_name = defaultdict(list)
    for file in raw:
        for name in {file.name, file.stem, file.stem.removesuffix(".ome")}:
            by_name[file.parent, name.casefold()].append(file)
    found: dict[Path, Path] = {}
    for export in common if raw else ():
        for name in _sources(export.stem.casefold()):
            for folder in (export.parent, export.parent.parent):
                for file in by_name.get((folder, name), ()):
                    found.setdefault(file, export)
    return found


def _sources(name: str) -> Iterator[str]:
    """The names of the files that an export of this name may come from."""
    yield name
    yield (name := _BEFORE.sub("", name))
    while (shorter := _AFTER.sub("", name)) not in (name, ""):
        yield (name := shorter)
