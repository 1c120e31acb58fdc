"""Which images of a set are the good ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.datasets import tables
from mahavec.datasets.dataset import Dataset, find_images, load_images, subset
from mahavec.datasets.table_cells import TableOptions
from mahavec.exceptions import warn
from mahavec.io.naming import is_folder
from mahavec.runtime.text import some_of

GOOD = "good"


def good_label_among(labels: Iterable[Any], wanted: Any) -> str:
    """The label as the data spell it, which may be in another case."""
    names = sorted(set(map(str, labels)))
    if len(found := _matching(names, wanted)) != 1:
        raise ValueError(
            f"no image has the label {str(wanted)!r}. Name the good images' label with "
            f"`good_label`: the labels are {some_of(names, 20)}."
        )
    return found[0]


def _matching(names: list[str], wanted: Any) -> list[str]:
    exact = [name for name in names if name == str(wanted)]
    return exact or [name for name in names if name.casefold() == str(wanted).casefold()]


def load_good_images(
    source: Path, good_label: str | None, group_pattern: str | None, skip_broken: bool, **table: Any
) -> tuple[Dataset, list[str]]:
    """All the images, or those with the good label if there are labels; and the other labels."""
    options = TableOptions(**table)
    is_table = source.is_file() and source.suffix.lower() in tables.SUFFIXES
    if is_table and tables.has_labels(source, options):
        data = load_images(source, group_pattern=group_pattern, allow_missing=skip_broken, **table)
    else:
        data = _by_subfolder(source, find_images([source], group_pattern, **table))
        if is_table:
            _check_other_columns(source, tables.other_columns(source, options), good_label)
        if is_table or (good_label is None and not _matching(data.labels.tolist(), GOOD)):
            _warn_of_several_folders(data)
            return data, []
    names = sorted(set(map(str, data.labels)))
    good = good_label_among(names, GOOD if good_label is None else good_label)
    return subset(data, np.flatnonzero(data.labels == good)), [n for n in names if n != good]


def _warn_of_several_folders(data: Dataset) -> None:
    """They may as well be batches as classes."""
    if len(names := np.unique(data.labels).tolist()) > 1:
        warn(
            f"the images in {some_of(names)} are all taken as good. If some of these folders hold "
            "defects, name the good one with `good_label`."
        )


def _check_other_columns(path: Path, others: dict[str, list[str]], good_label: str | None) -> None:
    """One of them may hold the labels, under a heading that does not say so."""
    remedy = "If one of them tells good images from defective ones, name it with `label_column`."
    for heading, cells in others.items():
        if len(set(cells)) > 1 and _matching(cells, good_label or GOOD):
            raise ValueError(
                f"{path} has no label column, but its column {heading} says which images are "
                "good. Name that with `label_column`."
            )
    if good_label is not None:
        raise ValueError(
            f"{path} has no label column. Name one with `label_column`, or leave out `good_label`."
        )
    if varying := [heading for heading, cells in others.items() if len(set(cells)) > 1]:
        warn(
            f"{path}: every image is taken as good, and the columns {some_of(varying)} are "
            f"ignored. {remedy}"
        )


def _by_subfolder(source: Path, rows: list[tables.Row]) -> Dataset:
    """Images that lie in no subfolder have the name of the source as their label."""
    images, _, groups = zip(*rows, strict=True)
    if any(groups) and not all(groups):
        raise ValueError(f"the group of {images[groups.index(None)]} is empty. Fill it in.")
    folders = [
        image.relative_to(source).parts[:-1] if is_folder(source) else () for image in images
    ]
    labels = [parts[0] if parts else source.resolve().name for parts in folders]
    return Dataset(images, labels, groups if any(groups) else None)
