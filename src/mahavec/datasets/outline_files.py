"""Where a scan's outlines lie, and in which form."""

import os
import re
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from mahavec.io.formats.catalogue import images_in, origin_of
from mahavec.io.naming import beside, channel_files, file_of, split_scene
from mahavec.io.scenes import NAME
from mahavec.runtime.text import some_of

GEOJSON, XML, IMAGEJ = "GeoJSON", "XML", "ImageJ's ROI"
# The folder in which the page keeps what is painted, and the file by which that is known.
STROKES, STROKE_HISTORY = "strokes", "stroke-history.jsonl"
FROM_QUPATH = "In QuPath, choose File, Export objects as GeoJSON."
_FORMS = {
    ".geojson": GEOJSON,
    ".json": GEOJSON,
    ".xml": XML,
    ".annotations": XML,
    ".zip": IMAGEJ,
    ".roi": IMAGEJ,
}
_CONVERT = "Convert it to GeoJSON, or to a label image."
_AS_LABEL_IMAGE = "Save its labels as PNG or TIFF."
# What each of these is, and the way to a form that can be read.
_OTHER_FORMS = {
    ".qpdata": ("QuPath's own data file", FROM_QUPATH),
    ".qpproj": ("a QuPath project", FROM_QUPATH),
    ".ndpa": ("from Hamamatsu's NDP.view", _CONVERT),
    ".gz": ("compressed", "Unpack it."),
    ".npy": ("a NumPy array", _AS_LABEL_IMAGE),
    ".h5": ("an HDF5 file", _AS_LABEL_IMAGE),
    ".csv": ("a table", _CONVERT),
    ".svg": ("a drawing", _CONVERT),
    ".shp": ("a shapefile", _CONVERT),
}
# Other programs' files have these endings too, so the content decides.
_SIGNS = {
    ".json": rb'"Feature(Collection)?"|"shapes"',
    ".xml": rb"<(ASAP_)?Annotations\b|<bndbox\b",
}
_SIGNS_WITHIN = 4096
_ADDED = r"[ _.-]?(?:rois?|roiset|annotations?)"  # What people put after a scan's name.
# QuPath calls a scene "plate.czi - Scene #1". Two kinds of name count from 0.
_SCENE_NUMBER = re.compile(r"(?:#|series )(\d+)\)?$|^(?:scanregion|image)(\d+)$")


def form_of(file: Path) -> str | None:
    """None stands for a label image. A form that cannot be read is refused by its name."""
    if other := _OTHER_FORMS.get(file.suffix.lower()):
        raise ValueError(f"{file} is {other[0]}, from which mahavec reads no outlines. {other[1]}")
    return _FORMS.get(file.suffix.lower())


def holds_outlines(file: Path) -> bool:
    suffix = file.suffix.lower()
    with suppress(OSError, zipfile.BadZipFile):
        if suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                return any(
                    name.lower().endswith((".roi", ".geojson")) for name in archive.namelist()
                )
        if suffix in _SIGNS:
            with file.open("rb") as stream:  # Without its zeros, UTF-16 reads as ASCII.
                return bool(
                    re.search(_SIGNS[suffix], stream.read(_SIGNS_WITHIN).replace(b"\0", b""))
                )
        return suffix in _FORMS or file.name.lower().endswith((".qpdata", ".ndpa", ".geojson.gz"))
    return False


def painted_on(image: Path, root: Path, strokes: Path) -> Path:
    """The file for the strokes of an image that lies under `root`. It may not exist."""
    return strokes / f"{os.path.relpath(image, root)}.geojson"


def annotations_of(scan: Path, pattern: str | None) -> Path:
    """The file that the pattern names, or that is called after the scan. It may not exist."""
    usual = beside(pattern or "{stem}.geojson", scan)
    without_ome = usual.with_name(usual.name.replace(".ome", "", 1))  # The scan may be an .ome.tif.
    exact = list(filter(Path.is_file, [usual, without_ome]))[:1]
    if pattern is not None and (exact or pattern not in ("{stem}" + suffix for suffix in _FORMS)):
        return exact[0] if exact else usual
    named = (each for one in channel_files(scan).values() or [scan] for each in _called_after(one))
    found = list(dict.fromkeys([*exact, *filter(holds_outlines, named)]))
    found = [each for each in found if pattern is None or each.suffix.lower() == usual.suffix]
    found = [each for each in found if each.suffix.lower() in _FORMS] or found
    if len(found) > 1:
        raise ValueError(
            f"The outlines of {scan} may be {some_of(each.name for each in found)}. Keep one, or "
            "choose with `annotations`."
        )
    return found[0] if found else usual


def _called_after(scan: Path) -> Iterator[Path]:
    file, scene = file_of(scan), split_scene(scan)[1]
    listing = _listing(file.absolute().parent, file.parent.stat().st_mtime_ns)
    stem = file.stem.casefold().removesuffix(".ome")
    ending = re.escape(file.name.casefold().removeprefix(stem))
    called = re.compile(rf"(?:\.ome|{ending})?(?:#(\d+)| - (.+?)|{_ADDED})?\.\w+(\.gz|\.zip)?")
    following = (listing[n] for n in range(bisect_left(listing, (stem, "")), len(listing)))
    for key, name in takewhile(lambda entry: entry[0].startswith(stem), following):
        if not (found := called.fullmatch(key.removeprefix(stem))) or name == file.name:
            continue
        other = file.with_name(name)
        if found[1]:
            if int(found[1]) == (scene or 0):
                yield other
        elif scene is None:
            if not (found[2] and _is_of_another_image(key, listing)):
                yield other
        elif holds_outlines(other) and _scene_called(found[2], file, other) == scene:
            yield other


def _is_of_another_image(key: str, listing: list[tuple[str, str]]) -> bool:
    """`a - copy.geojson` belongs to `a - copy.tif`, if there is one."""
    stem = key.rpartition(".")[0] + "."
    following = listing[(first := bisect_left(listing, (stem, ""))) : first + len(_FORMS)]
    return any(k.startswith(stem) and Path(k).suffix not in _FORMS for k, _ in following)


def _scene_called(name: str | None, file: Path, outlines: Path) -> int | None:
    scenes = images_in(file)
    for image in scenes if name else ():
        own = origin_of(image).get(NAME, "").casefold()
        if name in (own.rpartition("/")[2], own.replace("/", ""), own.replace("/", "_")):
            return split_scene(image)[1]
    if found := _SCENE_NUMBER.search(name or ""):
        return int(found[1]) - 1 if found[1] else int(found[2])
    raise ValueError(
        f"{outlines} does not say on which of the {len(scenes)} scenes of {file.name} it was "
        f"drawn. Call it {file.stem}#0{outlines.suffix} for the first, and so on."
    )


@lru_cache(maxsize=64)
def _listing(folder: Path, _version: int) -> list[tuple[str, str]]:
    """Each name after its form without case, in order."""
    return sorted((name.casefold(), name) for name in os.listdir(folder))  # noqa: PTH208
