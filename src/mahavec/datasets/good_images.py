"""Which images of a set are known to be good."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mahavec.datasets import objects, tables
from mahavec.datasets.class_folders import labelled_folder, table_in
from mahavec.datasets.columns import NONE, categories_among
from mahavec.datasets.companions import is_blank
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import (
    FOR_TRAINING,
    DataOptions,
    existing,
    find_images,
    of_split,
    with_groups,
)
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.vocabulary import TEST, VALIDATION, means_good, mentions_defect, split_named
from mahavec.io.naming import is_folder
from mahavec.runtime.text import some_of

GOOD = "good"
_IF_ALL_ARE_GOOD = "If every image is good, set `label_column` to none."


def good_label_among(labels: Iterable[Any], wanted: Any, remedy: str = "") -> str:
    """The label as the data spell it. Unless one is wanted, it is `good`, `OK` or the like."""
    names = sorted(set(map(str, labels)))
    text = GOOD if wanted is None else str(wanted)
    found = [name for name in names if name == text]
    found = found or [name for name in names if name.casefold() == text.casefold()]
    if wanted is None:
        found = found or list(filter(means_good, names))
    if len(found) != 1:
        lack = (
            "It is not clear which images are good"
            if wanted is None
            else f"No image has the label {text!r}"
        )
        raise ValueError(
            f"{lack}. Name the good images' label with `good_label`: the labels are "
            f"{some_of(names, 20)}. {remedy}".strip()
        )
    return found[0]


def load_good_images(source: Path, good_label: str | None, options: DataOptions) -> Dataset:
    """The images with the good label; or all of them, if nothing tells them apart."""
    found = _inventory(existing(source), good_label, options)
    if options.table.objects is not None:
        found = objects.of_fields(found, options.table.objects, options.allow_missing)
        found = objects.with_labels_only(found) if any(found.labels) else found
    found = of_split(found, options.split, FOR_TRAINING)
    if not any(found.labels):
        if options.table.label_column != NONE:
            _refuse_hidden_labels(source, found, good_label)
            _refuse_labels_beside(source, found)
        return with_groups(replace(found, labels=[GOOD] * len(found.images)), options)
    labels = [label or source.resolve().name for label in found.labels]
    good = good_label_among(labels, good_label, _IF_ALL_ARE_GOOD)
    found = replace(found, labels=labels)
    if others := sorted(set(labels) - {good}):
        omission = f"Only the label {good} is used, and not {some_of(others)}."
        found = found.only((label == good for label in labels), omission)
    if options.table.label_column is None and is_folder(source):
        _refuse_defects_inside(found)
    return with_groups(found, options)


def _inventory(source: Path, good_label: str | None, options: DataOptions) -> Inventory:
    table = options.for_a_table
    if tables.is_table(source):
        has_labels = tables.has_labels(source, table)
        return tables.read_table(source, table, has_labels, options.allow_missing)
    if not is_folder(source):
        return find_images([source], table)
    if table.label_column is None and _is_the_good_folder(source, good_label):
        table = table._replace(label_column=NONE)
    if not (found := labelled_folder(source, table, options.allow_missing)).images:
        raise ValueError(f"There are no images in {source}. Check the path.")
    return found


def _is_the_good_folder(folder: Path, good_label: str | None) -> bool:
    """Its subfolders are then parts or batches, unless their names or a table say otherwise."""
    if table_in(folder):
        return False
    name, names = folder.resolve().name, (e.name for e in folder.rglob("*") if e.is_dir())
    is_good = means_good(name) if good_label is None else name.casefold() == good_label.casefold()
    return is_good and not any(means_good(each) or mentions_defect(each) for each in names)


def _refuse_hidden_labels(source: Path, found: Inventory, good_label: str | None) -> None:
    """A column under any heading, or the files' names, may tell good images from defective ones."""
    if columns := categories_among({h: found.table[h] for h in found.other_headings}, found.labels):
        raise ValueError(
            f"{source} has no label column, but {' or '.join(columns)} may say which images are "
            f"good. Name that with `label_column`, and write good in any of its cells that are "
            f"empty for good images. {_IF_ALL_ARE_GOOD}"
        )
    marked = [
        str(i)
        for i, path in zip(found.images, found.paths, strict=True)
        if mentions_defect(path.stem)
    ]
    if 0 < len(marked) < len(found.images):
        raise ValueError(
            f"By their names, some images show defects: {some_of(marked, 3)}. Move them out of "
            f"{source}. {_IF_ALL_ARE_GOOD}"
        )
    if good_label is not None and good_label.casefold() != source.resolve().name.casefold():
        raise ValueError(
            f"{source} has no labels. Name their column with `label_column`, or leave out "
            "`good_label`."
        )


def _refuse_labels_beside(source: Path, found: Inventory) -> None:
    """A table in the folder, or masks of which only some mark anything, may show defects."""
    for path in filter(tables.is_table, sorted(source.glob("[!.]*"))):
        if path != table_in(source) and tables.lists_images(path, TableOptions()):
            columns = TableCells(path, TableOptions(), need_labels=False).other_columns()
            if categories_among(columns, found.labels):
                raise ValueError(
                    f"{path} may say which images are good. If so, give that table itself. "
                    f"{_IF_ALL_ARE_GOOD}"
                )
    masks = [
        mask
        for mask in found.masks
        if {TEST, VALIDATION}.isdisjoint(map(split_named, mask.relative_to(source).parts))
    ]
    if 0 < len(marked := [str(mask) for mask in masks if not is_blank(mask)]) < len(masks):
        raise ValueError(
            f"Some masks are blank, and others seem to mark defects: {some_of(marked, 3)}. Move "
            f"their images out of {source}. {_IF_ALL_ARE_GOOD}"
        )


def _refuse_defects_inside(found: Inventory) -> None:
    """Such as `good/rejected`."""
    folders = dict.fromkeys(path.parent for path in found.paths)
    marked = [folder.as_posix() for folder in folders if any(map(mentions_defect, folder.parts))]
    if 0 < len(marked) < len(folders):
        raise ValueError(
            f"By their names, some folders of good images hold defects: {some_of(marked, 3)}. Move "
            "them out, or confirm the labels by setting `label_column` to folder1."
        )
