"""The images of the folder that is being labelled."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from mahavec.datasets.channels import with_channels_joined
from mahavec.datasets.class_folders import with_folders_as_labels
from mahavec.datasets.columns import NONE, column_called
from mahavec.datasets.folders import files_under, inventory_under
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.vocabulary import non_classes, specimen_in
from mahavec.io.naming import files_of
from mahavec.preprocessing.masks import masks_among
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.resuming import stamp
from mahavec.runtime.text import printable


def key_of(name: str) -> str:
    """What the page calls an image. Keys also serve as a random order that no restart changes."""
    return hashlib.sha256(normalize("NFC", name).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Listing:
    """An image's name is its path from the folder, with forward slashes."""

    folder: Path
    names: list[str]
    groups: dict[str, str] = field(default_factory=dict)  # By what the files say, or by an option.
    labels: dict[str, str] = field(default_factory=dict)  # By the class folders.
    notes: tuple[str, ...] = ()  # They say where the groups come from.
    options: DataOptions = DataOptions()
    left_out: dict[str, str] = field(default_factory=dict)  # It has the reason for each file.
    stamp: str = ""  # It changes with any of the files.
    metadata: dict[str, list[str]] = field(default_factory=dict)  # Such as the folders.

    @cached_property
    def keys(self) -> list[str]:
        return list(map(key_of, self.names))

    @cached_property
    def rows(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def path(self, row: int) -> Path:
        return self.folder / self.names[row]


def list_folder(folder: Path, reading: Preprocessor, options: DataOptions) -> Listing:
    def name_of(file: Path) -> str:
        return "/".join(file.parts[len(folder.parts) :])

    files, others = files_under(folder)
    left_out = {name_of(file): reason for file, reason in others.items()}
    usable = []
    for file, is_mask in zip(files, masks_among(files, reading.mask), strict=True):
        if printable(name := name_of(file)) != name:
            left_out[name] = "its name has a character that a table cannot hold. Rename it."
        elif not is_mask:
            usable.append(file)
    found = with_channels_joined(inventory_under(folder, usable), options.table.channel_pattern)
    joining, images = found.notes, list(map(name_of, found.images))
    found = _with_classes(found, folder, options)
    column = options.table.group_column
    if column is not None and not column_called(column, found.metadata):
        column = NONE  # It is one of the table's.
    grouping, aside = found.grouping(column, options.group_pattern), non_classes(found.labels)
    labels = dict(zip(images, found.labels, strict=True))
    return Listing(
        folder,
        images,
        # A file is named from the folder, which may move.
        {
            n: cell.removeprefix(f"{folder}{os.sep}")
            for n, cell in zip(images, grouping.cells, strict=False)
            if cell
        },
        {name: label for name, label in labels.items() if label and label not in aside},
        (*joining, *grouping.notes()),
        options,
        left_out,
        stamp([*(file for image in files for file in files_of(image)), *others]),
        found.metadata,
    )


def _with_classes(found: Inventory, folder: Path, options: DataOptions) -> Inventory:
    """One folder that holds everything is no class, nor is one called `mouse3`."""
    level = options.table.label_column if options.table.labels_by_folders else None
    with suppress(ValueError):  # Where it is unclear, the user names the classes on the page.
        labelled = with_folders_as_labels(found, folder, level)
        names = set(labelled.labels)
        if level or not all(map(specimen_in, names - {""})):
            return labelled if len(names) > 1 else found
    return found
