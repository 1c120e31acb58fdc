"""The images of the folder that is being labelled, or their objects."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.datasets.class_folders import with_folders_as_labels
from mahavec.datasets.columns import NONE, column_called
from mahavec.datasets.companions import MASK
from mahavec.datasets.fields import as_fields
from mahavec.datasets.folders import files_under, inventory_under
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.places import TO_CHECK
from mahavec.datasets.vocabulary import non_classes, specimen_in
from mahavec.io.naming import files_of
from mahavec.io.objects import FieldObject
from mahavec.labelling.labels import Labels
from mahavec.labelling.object_listing import fields_of_table, with_objects
from mahavec.labelling.object_names import file_name, unplaced, with_places
from mahavec.labelling.table_reading import name_in
from mahavec.preprocessing.masks import masks_among
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.resuming import stamp
from mahavec.runtime.text import printable


def key_of(name: str) -> str:
    """What the page calls an image. Keys also serve as a random order that no restart changes."""
    return hashlib.sha256(normalize("NFC", name).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Listing:
    """It has a row for each image; or for each object, and the files are then their fields.

    A file's name is its path from the folder, with forward slashes.
    """

    folder: Path
    files: list[str]
    groups: dict[str, str] = field(default_factory=dict)  # By what the files say, or by an option.
    labels: dict[str, str] = field(default_factory=dict)  # By the class folders.
    notes: tuple[str, ...] = ()  # They say where the groups come from.
    options: DataOptions = DataOptions()
    left_out: dict[str, str] = field(default_factory=dict)  # It has the reason for each file.
    stamp: str = ""  # It changes with any of the files.
    metadata: dict[str, list[str]] = field(default_factory=dict)  # Of the files, as their folders.
    objects: Sequence[Sequence[FieldObject]] = ()  # Of each file.
    window: int = 0  # The side of the square that suits them, in pixels.
    table: Path | None = None  # It names the objects or their fields, in place of the folder.
    is_a_sample: bool = False  # Whether all are to be labelled blind, to check a count.

    @cached_property
    def names(self) -> list[str]:
        if not self.objects:
            return self.files
        pairs = zip(self.files, self.objects, strict=True)
        return [f"{file}, {each.name}" for file, own in pairs for each in own]

    @cached_property
    def owners(self) -> Indices:
        """Each row's file."""
        return np.repeat(np.arange(len(self.files)), list(map(len, self.objects)) or 1)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(key_of, self.names))

    @cached_property
    def by_lot(self) -> Indices:
        """The rows in the order of their keys."""
        return np.argsort(np.array(self.keys, str))

    @cached_property
    def rows(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}

    @cached_property
    def named(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _objects(self) -> list[FieldObject]:
        return list(chain.from_iterable(self.objects))

    def image(self, row: int) -> Any:
        return self._objects[row] if self.objects else self.path(row)

    def path(self, row: int) -> Path:
        return self.folder / self.files[int(self.owners[row])]

    def files_of(self, row: int) -> list[Path]:
        return [*files_of(self.path(row)), *([self.image(row).among.file] if self.objects else [])]

    def described(self, labels: Labels, judged: Sequence[str]) -> Labels:
        """With what other commands need to know: each row's group, and where its object is."""
        if not self.objects:
            return labels.with_groups(self.groups)
        groups = {
            n: self.groups[file] for n in labels.entries if (file := file_name(n)) in self.groups
        }
        due = [name for name in (*judged, *unplaced(labels)) if name in labels.entries]
        places = ((n, self.image(self.named[n]).place if n in self.named else None) for n in due)
        return with_places(labels.with_groups(groups), places)


def list_folder(
    folder: Path,
    reading: Preprocessor,
    options: DataOptions,
    table: Path | None = None,
    earlier: Listing | None = None,
) -> Listing:
    """It gives the `earlier` one if no file has changed."""

    def name_of(file: Path) -> str:
        if file.is_relative_to(folder) and table is None:
            return "/".join(file.parts[len(folder.parts) :])
        return name_in(folder, file)

    pattern, of_table = options.table.objects, None
    if table and earlier and earlier.stamp == _stamp(earlier.objects, [table]):
        return earlier
    if table:
        found, of_table = fields_of_table(table, options.for_a_table)
        left_out, others = {}, dict[Path, str]()
    else:
        files, others = files_under(folder)
        left_out, usable = {name_of(file): reason for file, reason in others.items()}, []
        for file, is_mask in zip(files, masks_among(files, reading.mask), strict=True):
            if printable(name := name_of(file)) != name:
                left_out[name] = "its name has a character that a table cannot hold. Rename it."
            elif not is_mask:
                usable.append(file)
        found = as_fields(inventory_under(folder, usable), pattern, options.table.channel_pattern)
    joining, objects = () if table else found.notes, list[list[FieldObject]]()
    version = stamp([*(file for image in found.images for file in files_of(image)), *others])
    if pattern is not None and found.images:
        found, objects, faults = with_objects(found, pattern, of_table)
        left_out = {n: text for n, text in left_out.items() if text != f"it is a {MASK}."}
        left_out |= {name_of(file): fault for file, fault in faults.items()}
        version = _stamp(objects, [table] if table else [*faults, *others])
    if earlier and earlier.stamp == version:
        return earlier
    images = list(map(name_of, found.images))
    found = _with_classes(found, folder, options)
    column = options.table.group_column
    if column is not None and not column_called(column, found.metadata):
        column = NONE  # It is one of the table's.
    grouping, aside = found.grouping(column, options.group_pattern), non_classes(found.labels)
    labels = {} if objects else dict(zip(images, found.labels, strict=True))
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
        version,
        found.metadata,
        objects,
        reading.for_objects([own[0] for own in objects]).conditions.object_side or 0,
        table,
        is_a_sample=TO_CHECK in found.table,
    )


def _stamp(objects: Sequence[Sequence[FieldObject]], others: Sequence[Path]) -> str:
    return stamp(
        [*others, *(f for own in objects for f in (*files_of(own[0].scan), own[0].among.file))]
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
