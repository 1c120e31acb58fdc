"""Labelled sets of images, from class folders or a label table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array
from mahavec.images import decoding, tables
from mahavec.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Three arrays of one length.

    Attributes
    ----------
    images : the files, as `pathlib.Path`s
    labels : each image's class, as text
    groups : each image's specimen, patient or photograph; without any, a number of its own
    """

    images: Array
    labels: Array
    groups: Array

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self)} images, {len(set(self.labels))} classes, "
            f"{len(set(self.groups))} groups>"
        )


def load_images(source: PathLike) -> Dataset:
    """List the images of a folder of class folders, or of a label table. No image is read yet.

    A table has the columns `image` and `label`, and optionally `group`. Its paths count from the
    table's own folder.
    """
    source = _existing(source)
    if source.suffix.lower() in decoding.SUFFIXES and not source.is_dir():
        raise ValueError(f"{source} is one image. Give a folder of class folders, or a table.")
    rows = _class_folders(source) if source.is_dir() else tables.read_table(source)
    images, labels, groups = zip(*rows, strict=True)
    return Dataset(
        images=np.array(images, dtype=object),
        labels=np.array(labels),
        groups=np.arange(len(rows)) if groups[0] is None else np.array(groups),
    )


def find_images(sources: Iterable[PathLike]) -> list[Path]:
    """The images that files, folders and tables name, in the order given."""
    images: list[Path] = []
    for source in map(_existing, sources):
        if source.is_dir():
            if not (found := list(_walk(source))):
                raise ValueError(f"there are no images in {source}. Check the path.")
            images += found
        elif source.suffix.lower() in tables.SUFFIXES:
            images += [row.image for row in tables.read_table(source, need_labels=False)]
        else:
            images.append(source)
    return images


def _existing(source: PathLike) -> Path:
    if not (path := Path(source)).exists():
        raise FileNotFoundError(f"there is no file or folder {path}. Check the path.")
    return path


def _class_folders(root: Path) -> list[tables.Row]:
    classes = [folder for folder in _entries(root) if folder.is_dir()]
    if {"train", "test"} <= {folder.name.lower() for folder in classes}:
        raise ValueError(
            f"{root} holds the folders train and test, which are not classes. "
            "Give the training folder itself."
        )
    rows = [tables.Row(image, folder.name, None) for folder in classes for image in _walk(folder)]
    if not rows:
        raise ValueError(
            f"{root} has no class folders with images. Put each class's images in a folder of its "
            f"own, such as {root / 'healthy'} and {root / 'damaged'}, or give a label table."
        )
    return rows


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
        elif entry.suffix.lower() in decoding.SUFFIXES:
            yield entry
