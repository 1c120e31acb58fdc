"""An instrument's file beside the TIFF or PNG that was exported from it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mahavec.io.formats.catalogue import FORMATS

# What ZEN, NIS-Elements, LAS X and Fiji put before and after a name.
_BEFORE = re.compile(r"^((max|min|avg|sum)_|c\d-)+")
_AFTER = re.compile(
    r"([ _.-]*(ch|xy|series|image|position|scene|[cmstz])[ _-]?\d+(-\d+|\+\d+)*"
    r"|[ _.-]+((image )?export(ed)?(-\d+)?|converted|ome|org|raw|rgb|merged|overlay|mip|max)"
    r"| - .*| #\d+)$"
)
_RAW_SUFFIXES = frozenset(suffix for each in FORMATS for suffix in each.suffixes)
# Fiji keeps the raw file's whole name in an export's, and QuPath puts a tile's place after it.
_NAMED = re.compile(r".+?(\.(czi|nd2|lif|lsm|oib|oir|vsi|svs|ndpi)(?=[\W_])|(?= \[(d=|x=)))", re.I)


def exports_of(raw: Sequence[Path], common: Iterable[Path]) -> dict[Path, Path]:
    """For each raw file that has one, an export in its folder or in a folder beside it."""
    found: dict[Path, Path] = {}
    for export, file in _pairs(raw, common):
        found.setdefault(file, export)
    return found


def raw_files_of(files: Collection[Path]) -> dict[Path, Path]:
    """For each of these that is an export, the raw file that lies beside it or that it names."""
    folders = {folder for file in files for folder in (file.parent, file.parent.parent)}
    raw = [each for folder in sorted(folders) for each in _raw_files_in(folder)]
    named = {f: f.with_name(found[0]) for f in files if (found := _NAMED.match(f.stem))}
    return named | dict(_pairs(raw, (f for f in files if f.suffix.lower() not in _RAW_SUFFIXES)))


def _raw_files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(each for each in folder.iterdir() if each.suffix.lower() in _RAW_SUFFIXES)
    return []


def _pairs(raw: Sequence[Path], common: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each export, with its raw file."""
    by_name = defaultdict(list)
    for file in raw:
        for name in {file.name, file.stem, file.stem.removesuffix(".ome")}:
            by_name[file.parent, name.casefold()].append(file)
    for export in common if raw else ():
        for name in _sources(export.stem.casefold()):
            for folder in (export.parent, export.parent.parent):
                for file in by_name.get((folder, name), ()):
                    yield export, file


def _sources(name: str) -> Iterator[str]:
    """The names of the files that an export of this name may come from."""
    yield name
    yield (name := _BEFORE.sub("", name))
    while (shorter := _AFTER.sub("", name)) not in (name, ""):
        yield (name := shorter)
