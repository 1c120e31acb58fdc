"""A labelled set of images, with its groups and all else that is known of them."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.core.checks import check_choice, check_ordered, names_array
from mahavec.datasets.class_names import flags_in
from mahavec.datasets.grouping import Grouping
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.provenance import HOW
from mahavec.datasets.targets import (
    CLASS,
    LABELS,
    NUMBER,
    as_flags,
    as_numbers,
    as_texts,
    label_names,
)
from mahavec.io.pixels import image_list, name_of


class Dataset:
    """Labelled images. `load_images` makes one from files, and arrays can be given here.

    Parameters
    ----------
    images : sequence of paths or arrays
        The images.
    labels : sequence
        Each image's class or number; or for several labels an image, N × L flags of 0 and 1.
    groups : sequence or None, default=None
        Each image's specimen, patient or photograph. None takes them from what the files' folders,
        names and headers say, as `load_images` does. An image of which they say nothing is a group
        of its own.
    target : {"class", "number", "labels"} or None, default=None
        What the labels are. None takes flags as labels, fractions as numbers, and all else as
        classes.

    Attributes
    ----------
    images, labels, groups : arrays of shape (n_images,)
        Several labels are a structured array, with a flag for each under its name.
    target : str
    has_groups : bool
        Whether groups were given, or were found for most images.
    metadata : dict of arrays of shape (n_images,)
        Text for each image, which is empty where nothing is known: a table's other columns, the
        folders as "folder1", "folder2" and so on, and what the files say of their origin.
    notes : list of str
        Where the labels and the groups came from, and what was ignored or left out.
    id_columns : list of str
        The unused columns of its table that look as if they named specimens.
    labelled_how : array of shape (n_images,) or None
        How each label was made, if its table comes from the labelling page or from `predict`.

    Examples
    --------
    >>> import mahavec as mv
    >>> mv.Dataset(["a1.png", "a2.png", "b.png"], ["oak", "oak", "ash"], ["a", "a", "b"])
    <Dataset: 3 images, 2 classes, 2 groups>
    """

    def __init__(
        self, images: Any, labels: Any, groups: Any = None, *, target: str | None = None
    ) -> None:
        check_ordered(images, "image")
        images = image_list(images)
        self.images: Array = np.fromiter(images, object, len(images))
        self.labels, self.target = self._with_target(labels, target)
        self.metadata: dict[str, Array] = {}
        self.notes: list[str] = []
        self.id_columns: list[str] = []
        self._grouping = Grouping()
        if groups is None:
            inventory = Inventory.of(images, as_texts(self.labels))
            describe(self, inventory, inventory.grouping())
        else:
            self.groups: Array = self._one_each(groups, "group")
            self.has_groups = True

    @property
    def labelled_how(self) -> Array | None:
        return self.metadata.get(HOW)

    def _with_target(self, labels: Any, target: str | None) -> tuple[Array, str]:
        if target is not None:
            check_choice("target", target, (CLASS, NUMBER, LABELS))
        if target in (None, LABELS) and (flags := as_flags(labels)) is not None:
            if len(flags) != len(self):
                raise ValueError(f"Give one row of flags for each of the {len(self)} images.")
            return flags, LABELS
        if target == LABELS:
            raise ValueError("Give a flag of 0 or 1 for each image and each of two or more labels.")
        found = self._one_each(labels, "label")
        if target == NUMBER or (target is None and found.dtype.kind == "f" and (found % 1).any()):
            return as_numbers(found), NUMBER
        return found, CLASS

    def _one_each(self, values: Any, noun: str) -> Array:
        if (found := names_array(values, noun)).shape != self.images.shape:
            raise ValueError(f"Give one {noun} for each of the {len(self)} images.")
        return found

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        kinds = {NUMBER: "a number each", LABELS: f"{len(label_names(self.labels))} labels"}
        kind = kinds.get(self.target) or f"{len(set(self.labels))} classes"
        return f"<Dataset: {len(self)} images, {kind}, {len(set(self.groups))} groups>"


def describe(data: Dataset, inventory: Inventory, grouping: Grouping) -> None:
    """Give a new `data` the groups, the metadata and the notes of its images."""
    set_grouping(data, grouping)
    data.metadata = {name: np.array(cells, object) for name, cells in inventory.metadata.items()}
    data.notes = [*inventory.notes, *grouping.notes(), *inventory.ignored(grouping)]
    data.id_columns = [name for name in inventory.id_columns() if name not in grouping.columns]


def set_grouping(data: Dataset, grouping: Grouping) -> None:
    data.groups = grouping.names([name_of(image, n) for n, image in enumerate(data.images)])
    data.has_groups = grouping.covers_most
    data._grouping = grouping._replace(cells=())  # noqa: SLF001 - it is no promised name.


def dataset_of(inventory: Inventory, grouping: Grouping, target: str = CLASS) -> Dataset:
    labels = flags_in(inventory) if target == LABELS else inventory.labels
    data = Dataset(inventory.images, labels, range(len(inventory.images)), target=target)
    describe(data, inventory, grouping)
    return data


def without_groups(images: Sequence[Any], labels: Sequence[Any]) -> Dataset:
    """Each image is a group of its own, whatever its file says."""
    data = Dataset(images, labels, range(len(images)))
    data.has_groups = False
    return data


def grouping_of(data: Dataset) -> Grouping:
    """Where its groups came from."""
    return data._grouping  # noqa: SLF001


def subset(data: Dataset, rows: Indices) -> Dataset:
    some = copy(data)
    some.images, some.labels, some.groups = data.images[rows], data.labels[rows], data.groups[rows]
    if not data.has_groups and data.groups.dtype.kind != "U":
        some.groups = np.arange(len(some))
    some.metadata = {name: cells[rows] for name, cells in data.metadata.items()}
    return some


def relabelled(data: Dataset, labels: Array) -> Dataset:
    other = copy(data)
    other.labels = labels
    return other


def with_numbers(data: Dataset) -> Dataset:
    """The same set, with its labels read as numbers."""
    if data.target == LABELS:
        raise ValueError("A regressor needs one number for each image, and these have labels.")
    (other := relabelled(data, as_numbers(data.labels))).target = NUMBER
    return other
