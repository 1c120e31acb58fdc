"""What an image's own file says of where it came from: its header, its name and its neighbours."""

import re
from collections.abc import Sequence
from pathlib import Path

from mahavec.datasets.exports import raw_files_of
from mahavec.datasets.vocabulary import specimen_in
from mahavec.io.formats.catalogue import origin_of
from mahavec.io.naming import file_of, split_scene
from mahavec.io.objects import FieldObject, are_objects
from mahavec.io.pixels import ImageLike, is_path
from mahavec.io.regions import Region
from mahavec.io.scenes import PATIENT, SERIES, STUDY, WELL

FILE, SOURCE, NAMED = "raw_file", "source_image", "name_prefix"
# The columns that this gives, with words for them.
ORIGINS = {
    PATIENT: "DICOM's PatientID",
    STUDY: "DICOM's study",
    SERIES: "DICOM's series",
    WELL: "the plate's wells",
    FILE: "the file that each image is a part or an export of",
    SOURCE: "the source of each augmented copy",
    NAMED: "the specimen in each file's name",
}
# As ImageXpress, Yokogawa, Cellomics and Opera name a well's fields.
_WELL = re.compile(r"((?:.*_)?[A-P]\d\d)(?=_[sT]\d|f\d\d)|(r\d\dc\d\d)(?=f\d\d)")
_TCGA_PATIENT = re.compile(r"TCGA-\w\w-\w{4}")
# What Roboflow, Augmentor and people's own scripts add to the name of the source.
_AUGMENTED = re.compile(
    r"(_(jpe?g|png|bmp|tiff?))?\.rf\.\w+$|^.*?_original_(?=.*\.\w+_[\da-f-]{36}$)|\.\w+_[\da-f-]{36}$"
    r"|([ _-](aug(mented)?|rot(ated?)?|[hv]?flip(ped)?(_?(h|v|lr|ud))?|mirror(ed)?)[ _-]?\d*)+$",
    re.I,
)


def origins_of(images: Sequence[ImageLike]) -> dict[str, list[str]]:
    """Those columns of `ORIGINS` that say something. Empty text stands for what is not known."""
    paths = list(map(path_of, images))
    files = [path and file_of(path) for path in paths]
    stems = [file.stem if file else "" for file in files]
    known = {path: origin_of(path) if path else {} for path in set(paths)}
    headers = [known[path] for path in paths]
    found = {name: [each.get(name, "") for each in headers] for name in (PATIENT, STUDY, SERIES)}
    found[WELL] = [each.get(WELL) or _well_in(s) for each, s in zip(headers, stems, strict=True)]
    if are_objects(images):  # Every plate has a well A1, and each has its folder.
        placed = [
            f"{file.parent}/{w}" if w and file else w
            for w, file in zip(found[WELL], files, strict=True)
        ]
        found[WELL] = placed if len(set(placed)) > len(set(found[WELL])) else found[WELL]
    found[FILE] = _raw_files(images, files)
    found[SOURCE] = _sources(stems)
    found[NAMED] = list(map(_specimen_before_more, stems))
    return {name: cells for name, cells in found.items() if any(cells)}


def path_of(image: ImageLike) -> Path | None:
    """For a region or an object, its scan's. None for an image in memory."""
    if isinstance(image, Region | FieldObject):
        return image.scan
    return Path(image) if is_path(image) else None  # type: ignore[arg-type]


def whole_of(image: ImageLike) -> Path | None:
    """The file of which a region, an object or a scene is a part. None for any other image."""
    if (path := path_of(image)) is None:
        return None
    file, scene = split_scene(path)
    return file if scene is not None or isinstance(image, Region | FieldObject) else None


def are_of_one_file(images: Sequence[ImageLike]) -> bool:
    whole = whole_of(images[0]) if len(images) > 1 else None
    return whole is not None and all(whole_of(image) == whole for image in images)


def _raw_files(images: Sequence[ImageLike], files: Sequence[Path | None]) -> list[str]:
    if are_of_one_file(images):  # Otherwise nothing could be held out.
        return list(map(str, images))
    raw = raw_files_of({file for file in files if file})
    wholes = zip(map(whole_of, images), files, strict=True)
    return [str((raw.get(file) if file else None) or whole or "") for whole, file in wholes]


def _well_in(stem: str) -> str:
    return found[0] if (found := _WELL.match(stem)) else ""


def _sources(stems: Sequence[str]) -> list[str]:
    """An original that lies among its copies is its own source."""
    bare = [_AUGMENTED.sub("", stem) for stem in stems]
    copied = {name for name, stem in zip(bare, stems, strict=True) if name != stem}
    return [name if name in copied else "" for name in bare]


def _specimen_before_more(stem: str) -> str:
    """`mouse3_field2` is one of several images of its specimen, and `sample3` only a number."""
    found = specimen_in(stem) or _TCGA_PATIENT.match(stem)
    return stem[: found.end()] if found and re.match(r"[\W_]+\w", stem[found.end() :]) else ""
