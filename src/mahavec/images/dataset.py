"""Labelled sets of images, from class folders or a label table."""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from mahavec.core.arrays import Array
from mahavec.core.checks import names_array
from mahavec.images import decoding, tables
from mahavec.images.pixels import image_list, is_path
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import some_of

_TRAINING_FOLDERS = {"train", "training"}
_TEST_FOLDERS = {"test", "testing", "val", "valid", "validation"}


class Dataset:
    """Labelled images. `load_images` makes one from files; arrays can be given here.

    Attributes
    ----------
    images : an array of the images, each a `pathlib.Path` or an array of pixels
    labels : an array of each image's class
    groups : an array of each image's specimen, patient or photograph; by default, each its own
    """

    def __init__(self, images: Any, labels: Any, groups: Any = None) -> None:
        images = image_list(images)
        self.images: Array = np.fromiter(images, object, len(images))
        self.labels: Array = names_array(labels, "label")
        self.groups: Array = (
            np.arange(len(images)) if groups is None else names_array(groups, "group")
        )
        self._groups_given = groups is not None
        if not self.images.shape == self.labels.shape == self.groups.shape:
            raise ValueError(
                f"give one label, and one group, for each of the {len(images)} images."
            )

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self)} images, {len(set(self.labels))} classes, "
            f"{len(set(self.groups))} groups>"
        )


def load_images(source: PathLike, *, group_pattern: str | None = None) -> Dataset:
    """List the images of a folder of class folders, or of a label table. No image is read yet.

    A table has the columns `image` and `label`, and optionally `group`. Its paths count from the
    table's own folder. Labels and groups are text.

    `group_pattern` is a regular expression that finds the group in each file's name: what its
    parentheses capture, or without any, all that it matches. `^[^_]+` takes `p07` from `p07_3.png`.
    """
    source = _existing(source)
    if _is_image(source):
        raise ValueError(f"{source} is one image. Give a folder of class folders, or a table.")
    rows = _class_folders(source) if source.is_dir() else tables.read_table(source)
    images, labels, groups = zip(*rows, strict=True)
    if group_pattern is None:
        return Dataset(images, labels, None if groups[0] is None else groups)
    if groups[0] is not None:
        raise ValueError(f"{source} has a group column already. Leave out the group pattern.")
    return Dataset(images, labels, _groups_in_names(images, group_pattern))


def as_dataset(data: Dataset | PathLike) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if not is_path(data):
        raise ValueError("data must be a folder, a table, or mahavec.Dataset(images, labels).")
    return load_images(data)


def _groups_in_names(images: Iterable[Path], pattern: str) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ValueError(
            f"the group pattern {pattern} is no regular expression: {error}."
        ) from None
    groups = []
    for image in images:
        found = search(image.name)
        if not (group := found and "/".join(filter(None, found.groups() or [found[0]]))):
            raise ValueError(
                f"the group pattern {pattern} finds nothing in the name of {image}.\n"
                "It must find a group in every name, as ^[^_]+ finds p07 in p07_3.png."
            )
        groups.append(group)
    return groups


def find_images(sources: Iterable[PathLike], group_pattern: str | None = None) -> list[tables.Row]:
    """The images that files, folders and tables name, in the order given, and any groups."""
    rows: list[tables.Row] = []
    for source in map(_existing, sources):
        if source.is_dir():
            if not (found := list(_walk(source))):
                raise ValueError(f"there are no images in {source}. Check the path.")
            rows += [tables.Row(image, "", None) for image in found]
        elif source.suffix.lower() in tables.SUFFIXES:
            rows += tables.read_table(source, need_labels=False)
        else:
            rows.append(tables.Row(source, "", None))
    if group_pattern is None:
        return rows
    groups = _groups_in_names([row.image for row in rows], group_pattern)
    return [row._replace(group=group) for row, group in zip(rows, groups, strict=True)]


def _existing(source: PathLike) -> Path:
    if not (path := Path(source)).exists():
        raise FileNotFoundError(f"there is no file or folder {path}. Check the path.")
    return path


def _class_folders(root: Path) -> list[tables.Row]:
    classes = [folder for folder in _entries(root) if folder.is_dir()]
    names = {folder.name.lower() for folder in classes}
    if names & _TRAINING_FOLDERS and names & _TEST_FOLDERS:
        raise ValueError(
            f"{root} holds the folders {some_of(sorted(names))}, which are not classes. "
            "Give the training folder itself."
        )
    rows = [
        tables.Row(image, normalize("NFC", folder.name), None)
        for folder in classes
        for image in _walk(folder)
    ]
    if not rows:
        raise ValueError(
            f"{root} has no class folders with images. Put each class's images in a folder of its "
            f"own, such as {root / 'healthy'} and {root / 'damaged'}, or give a label table."
        )
    labels = {row.label for row in rows}
    if empty := [f.name for f in classes if normalize("NFC", f.name) not in labels]:
        message = (
            f"these folders hold no image of a known format, and are no classes: {some_of(empty)}."
        )
        warnings.warn(message, stacklevel=3)
    if loose := [entry.name for entry in _entries(root) if _is_image(entry)]:
        message = f"these images lie in no class folder, and are left out: {some_of(loose)}."
        warnings.warn(message, stacklevel=3)
    return rows


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in decoding.SUFFIXES and not path.is_dir()


def _entries(folder: Path) -> list[Path]:
    """Sorted by name, without what file managers and archivers leave behind."""
    kept = (e for e in folder.iterdir() if not e.name.startswith(".") and e.name != "__MACOSX")
    return sorted(kept, key=lambda entry: entry.name)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link that leads back up.
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(entry, above | {real})
        elif _is_image(entry):
            yield entry
