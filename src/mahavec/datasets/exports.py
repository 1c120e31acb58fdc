"""An instrument's file beside the TIFF or PNG that was exported from it."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from mahavec.io.decoding import size_of
from mahavec.io.formats.catalogue import FORMATS, by_name, images_in
from mahavec.io.naming import split_scene

# What ZEN, NIS-Elements, LAS X and Fiji put before and after a name.
_BEFORE = re.compile(r"^((max|min|avg|sum)_|c\d-)+")
_AFTER = re.compile(
    r"([ _.-]*(ch|xy|series|image|position|scene|[cmstz])[ _-]?\d+(-\d+|\+\d+)*"
    r"|[ _.-]+((image )?export(ed)?(-\d+)?|converted|ome|org|raw|rgb|merged|overlay|mip|max)"
    r"| - .*| #\d+)$"
)
# These tell the exports of one scene apart.
_OF_ONE_SCENE = re.compile(
    r"^((max|min|avg|sum)_|c\d-)+|[ _.-]*(?<![a-z])(ch|[ctz])[ _-]?\d+(-\d+|\+\d+)*"
    r"|[ _.-]+(ome|org|raw|rgb|merged|overlay|mip|max)\b"
)
_WHOLE = 0.9  # Exports with this share of their raw file's pixels stand for it.
_RAW_SUFFIXES = frozenset(suffix for each in FORMATS for suffix in each.suffixes)
# Fiji keeps the raw file's whole name in an export's, and QuPath puts a tile's place after it.
_NAMED = re.compile(r".+?(\.(czi|nd2|lif|lsm|oib|oir|vsi|svs|ndpi)(?=[\W_])|(?= \[(d=|x=)))", re.I)


def duplicate_exports(files: Sequence[Path]) -> dict[Path, Path]:
    """For each file that would count a picture twice, the one that is used in its place.

    Exports are used if they show every scene at full size, and otherwise their raw file is.
    """
    raw = dict.fromkeys(filter(by_name, files))
    exports = defaultdict[Path, dict[Path, None]](dict)
    for export, file in _pairs(list(raw), (file for file in files if file not in raw)):
        exports[file][export] = None
    twins: dict[Path, Path] = {}
    for file, own in exports.items():
        twins |= {file: next(iter(own))} if _stand_for(own, file) else dict.fromkeys(own, file)
    return twins


def _stand_for(exports: Iterable[Path], raw: Path) -> bool:
    """A raw file that cannot be read, for lack of its library or otherwise, is not a duplicate."""
    try:
        with ExitStack() as closing:
            scenes = kind.open_scenes(raw, closing) if (kind := by_name(raw)) else []
            numbers = [split_scene(image)[1] or 0 for image in images_in(raw)]
            wanted = [math.prod(scenes[n]().grids[0].shape[:2]) for n in numbers]
    except Exception:  # The libraries raise every kind of error.
        return True
    shown = defaultdict[str, int](int)
    for export in exports:
        scene = _OF_ONE_SCENE.sub("", export.stem.casefold())
        shown[scene] = max(shown[scene], size_of(export))
    return len(shown) >= len(wanted) and sum(shown.values()) >= _WHOLE * sum(wanted)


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
