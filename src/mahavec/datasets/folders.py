"""The images that lie in a folder, at any depth."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets.companions import MASK, companions_among, omissions_of
from mahavec.datasets.exports import duplicate_exports
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.layout import columns_of_a_tree, folders_of
from mahavec.datasets.outline_files import STROKE_HISTORY, annotations_of, holds_outlines
from mahavec.exceptions import warn
from mahavec.io import decoding
from mahavec.io.formats.catalogue import INSTALL, by_name, images_in, origin_of
from mahavec.io.naming import is_folder
from mahavec.io.scenes import SIDE_PICTURE
from mahavec.runtime.results import name_as_written, results_in
from mahavec.runtime.text import counted, some_of

_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
# These are images too, and to pass over them in silence would lose data.
_OTHER_FORMATS = {
    "pictures": ".apng .avif .exr .j2k .jp2 .jpf .jpx .jxl .jxr .pcx .pfm .psd .tga",
    "cameras": ".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .raw .rw2 .srw .x3f",
    "microscopes": ".flex .ics .ims .lof .lsm .oib .oif .oir .stk .tf2 .zvi",
    "slide scanners": ".bif .isyntax .mrxs .scn .svslide .vms .vmu .vsi",
    "other instruments": ".emd .fits .nii .nrrd .ser",
}
_OTHER_SUFFIXES = frozenset(" ".join(_OTHER_FORMATS.values()).split())


def is_image(path: Path) -> bool:
    """Whether it is in a format that mahavec knows, if only with its extra."""
    is_known = path.suffix.lower() in decoding.SUFFIXES or by_name(path) is not None
    return is_known and not is_folder(path)


def _is_other_image(path: Path) -> bool:
    return path.suffix.lower() in _OTHER_SUFFIXES and not path.is_dir()


def read_folder(root: Path, keep_masks: bool = False) -> Inventory:
    """Its images, as yet without labels. Masks and thumbnails are left out."""
    images = _images(list(_walk(root)))
    companions = {} if keep_masks else companions_among(images, _paths_from(root, images))
    found = inventory_under(root, [image for image in images if image not in companions])
    masks = tuple(file for file, kind in companions.items() if kind == MASK)
    return replace(found, masks=masks).omitting(*omissions_of(companions))


def inventory_under(root: Path, images: list[Path]) -> Inventory:
    paths = _paths_from(root, images)
    folders = columns_of_a_tree(list(map(folders_of, paths)))
    return Inventory(list(images), [""] * len(images), paths, folders=folders)


def _paths_from(root: Path, images: list[Path]) -> list[Path]:
    return [Path(*image.parts[len(root.parts) :]) for image in images]


def files_under(folder: Path) -> tuple[list[Path], dict[Path, str]]:
    """The images that mahavec can read, and for each of the other images why it is left out."""
    images, unknown, lacking, twins, side_pictures = _sorted(list(_walk(folder)))
    companions = companions_among(images, _paths_from(folder, images))
    return [image for image in images if image not in companions], {
        **dict.fromkeys(unknown, "its format cannot be read. Export it as TIFF or PNG."),
        **{file: f"it is in the format {name}. {INSTALL}" for file, name in lacking.items()},
        **{file: f"{used.name} shows the same, and is used." for file, used in twins.items()},
        **dict.fromkeys(side_pictures, "it is a slide's label, overview or thumbnail."),
        **{file: f"it is a {kind}." for file, kind in companions.items()},
    }


def has_annotated_scans(root: Path) -> bool:
    """Whether its scans lie in it with outlines beside them, and not in class folders."""
    entries = _entries(root)
    if not any(map(holds_outlines, entries)):
        return False
    scans = (scan for entry in entries if is_image(entry) for scan in images_in(entry))
    return any(annotations_of(scan, None).is_file() for scan in scans)


def loose_images(root: Path) -> list[Path]:
    return _images([entry for entry in _entries(root) if not is_folder(entry)])


def warn_of_unused(root: Path, images: Sequence[Path]) -> None:
    """What lies in or beside the class folders, and may have been meant to count."""
    filled = {image.parts[len(root.parts)] for image in images}
    empty = []
    for folder in filter(is_folder, _entries(root)):
        files = list(_walk(folder))
        if folder.name not in filled and not any(map(is_image, files)):
            empty.append(folder.name)
        elif drawn := next(filter(holds_outlines, files), None):
            warn(
                f"The folders are taken as the classes, and annotations such as {drawn} are "
                f"not used. To train on those, set `annotations` to '{{stem}}{drawn.suffix}'."
            )
    if empty:
        warn(
            f"These folders hold no image of a known format, and are no classes: {some_of(empty)}."
        )


class _FolderContents(NamedTuple):
    images: list[Path]  # A file with several scenes has a name for each.
    unknown: list[Path]
    lacking: dict[Path, str]  # The format of each file whose reader is not installed.
    twins: dict[Path, Path]  # For a raw file or an export, the one that is used in its place.
    side_pictures: list[Path]  # Each slide in DICOM has files for its label and its overview.


def _sorted(files: list[Path]) -> _FolderContents:
    twins = duplicate_exports(known := list(filter(is_image, files)))
    raw = {file: kind for file in known if file not in twins and (kind := by_name(file))}
    lacking = {file: kind.name for file, kind in raw.items() if not kind.is_installed}
    side_pictures = [
        f for f, k in raw.items() if not k.has_scenes and origin_of(f).get(SIDE_PICTURE)
    ]
    unused = {*twins, *lacking, *side_pictures}
    images = [image for file in known if file not in unused for image in images_in(file)]
    return _FolderContents(
        images, list(filter(_is_other_image, files)), lacking, twins, side_pictures
    )


def _images(files: list[Path]) -> list[Path]:
    images, unknown, lacking, twins, side_pictures = _sorted(files)
    if unknown:
        warn(
            f"{counted(len(unknown), 'image')} in a format that mahavec cannot read left out: "
            f"{some_of(map(str, unknown))}. Export them as TIFF or PNG."
        )
    if lacking:
        warn(
            f"{counted(len(lacking), 'image')} in {', '.join(dict.fromkeys(lacking.values()))} "
            f"left out, for lack of a reader: {some_of(map(str, lacking))}. {INSTALL}"
        )
    if exported := [f"{raw} ({export.name})" for raw, export in twins.items() if by_name(raw)]:
        warn(
            f"{counted(len(exported), 'raw file')} left out, since each lies beside its export and "
            f"would count twice: {some_of(exported)}. To use the raw files, move the exports away."
        )
    if partial := [f"{export} ({raw.name})" for export, raw in twins.items() if by_name(raw)]:
        warn(
            f"{counted(len(partial), 'export')} left out, since the raw file has more scenes or "
            f"more pixels, and is used: {some_of(partial)}."
        )
    if side_pictures:
        warn(
            f"{counted(len(side_pictures), 'picture')} of a slide's label or overview left out: "
            f"{some_of(map(str, side_pictures))}."
        )
    return images


def _name(path: Path) -> str:
    return normalize("NFC", path.name)


def _entries(folder: Path) -> list[Path]:
    """Sorted by name, without strokes, maps and what other programs leave behind."""
    results = results_in(folder)
    kept = (e for e in folder.iterdir() if not e.name.startswith(".") and e.name not in _CLUTTER)
    kept = (e for e in kept if is_image(e) or not os.path.lexists(e / STROKE_HISTORY))
    kept = (e for e in kept if not results or name_as_written(e) not in results)
    return sorted(kept, key=lambda entry: (_name(entry), entry.name))


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):  # A link that leads back up.
        return
    for entry in _entries(folder):
        if is_folder(entry):
            yield from _walk(entry, above | {real})
        else:
            yield entry
