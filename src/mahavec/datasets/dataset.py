"""Labelled sets of images, from class folders or a label table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.core.checks import check_ordered, names_array
from mahavec.datasets import folders, tables
from mahavec.datasets.table_cells import TableOptions
from mahavec.exceptions import warn
from mahavec.io.formats.catalogue import images_in
from mahavec.io.naming import annotations_of, file_of, is_folder, split_scene
from mahavec.io.pixels import ImageLike, image_list, is_path, name_of
from mahavec.io.regions import Region
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import some_of


class Dataset:
    """Labelled images. `load_images` makes one from files, and arrays can be given here.

    Parameters
    ----------
    images : sequence of paths or arrays
        The images.
    labels : sequence
        Each image's class.
    groups : sequence or None, default=None
        Each image's specimen, patient or photograph. None makes every image a group of its own,
        except that the scenes or the regions of one file are one group, if there are other files.

    Attributes
    ----------
    images, labels, groups : arrays of shape (n_images,)
    has_groups : bool
        Whether groups were given, or every image is a part of a file.
    id_columns : list of str
        The unused columns of its table that look as if they named specimens.
    labelled_how : array of shape (n_images,) or None
        How each label was made, if its table comes from the labelling page.

    Examples
    --------
    >>> import mahavec as mv
    >>> mv.Dataset(["a1.png", "a2.png", "b.png"], ["oak", "oak", "ash"], ["a", "a", "b"])
    <Dataset: 3 images, 2 classes, 2 groups>
    """

    def __init__(self, images: Any, labels: Any, groups: Any = None) -> None:
        check_ordered(images, "image")
        images = image_list(images)
        self.images: Array = np.fromiter(images, object, len(images))
        self.labels: Array = names_array(labels, "label")
        self.has_groups = groups is not None or (bool(images) and all(map(whole_of, images)))
        self.groups: Array = (
            _groups_by_file(images) if groups is None else names_array(groups, "group")
        )
        self.id_columns: list[str] = []
        self.labelled_how: Array | None = None
        for noun, values in (("label", self.labels), ("group", self.groups)):
            if values.shape != self.images.shape:
                raise ValueError(f"give one {noun} for each of the {len(images)} images.")

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self)} images, {len(set(self.labels))} classes, "
            f"{len(set(self.groups))} groups>"
        )


def whole_of(image: ImageLike) -> Path | None:
    """The file of which a region or a scene is a part. None for any other image."""
    if isinstance(image, Region):
        return file_of(image.scan)
    file, scene = split_scene(image) if isinstance(image, str | os.PathLike) else (None, None)
    return None if scene is None else file


def are_of_one_file(images: Sequence[ImageLike]) -> bool:
    whole = whole_of(images[0]) if len(images) > 1 else None
    return whole is not None and all(whole_of(image) == whole for image in images)


def _groups_by_file(images: Sequence[ImageLike]) -> Array:
    if not any(wholes := list(map(whole_of, images))):
        return np.arange(len(images))
    if are_of_one_file(images):  # Otherwise nothing could be held out.
        return np.array(list(map(str, images)))
    return np.array([str(wholes[n] or name_of(image, n)) for n, image in enumerate(images)])


def subset(data: Dataset, rows: Indices) -> Dataset:
    groups = data.groups[rows] if data.has_groups else None
    some = Dataset(data.images[rows], data.labels[rows], groups)
    if data.groups.dtype.kind == "U":  # Those by file hold, whichever files are left.
        some.groups, some.has_groups = data.groups[rows], data.has_groups
    some.id_columns = data.id_columns
    some.labelled_how = None if data.labelled_how is None else data.labelled_how[rows]
    return some


def load_images(
    source: PathLike,
    *,
    group_pattern: str | None = None,
    allow_missing: bool = False,
    encoding: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    image_folder: PathLike | None = None,
    annotations: str | None = None,
) -> Dataset:
    """List the images of class folders or of a label table, or the regions of annotated scans.

    No image is read yet.

    Parameters
    ----------
    source : path
        The folder, or the table. That has the columns `image` and `label`, and optionally `group`.
        It may also be an annotated scan, or a folder or a table of such scans.
    group_pattern : str or None, default=None
        A regular expression that finds the group in each file's name: what its parentheses
        capture, or without any, all that it matches. `^[^_]+` takes `p07` from `p07_3.png`.
    allow_missing : bool, default=False
        A table's row whose file is absent draws a warning, not an error. The row stays, for
        `skip_broken` to leave out.
    encoding : str or None, default=None
        For a text table that is not Unicode, such as "cp1251".
    image_column, label_column, group_column : str or None, default=None
        Columns of other names.
    image_folder : path or None, default=None
        Where a table's paths count from. None is the table's own folder.
    annotations : str or None, default=None
        The path of each scan's GeoJSON or label image, from the scan's folder, such as
        "{stem}_labels.png". None finds "{stem}.geojson" beside a scan that is `source`, or that
        lies directly in it.

    Returns
    -------
    Dataset
        Its labels and groups are text. A file with several scenes gives an image for each.
        Annotated scans give one for each region, which a model with `tile` takes.

    Examples
    --------
    >>> import mahavec as mv
    >>> mv.load_images("photos/")
    <Dataset: 18 images, 3 classes, 18 groups>
    """
    source = _existing(source)
    options = TableOptions(encoding, image_column, label_column, group_column, image_folder)
    is_scan = folders.is_image(file_of(source))
    if is_scan or source.is_dir():
        options.refuse_without_a_table()
    table = tables.Table([], [])
    rows: Sequence[tuple[Any, str, str | None]]
    if scans := _annotated_scans(source, options, annotations, is_scan):
        from mahavec.datasets.annotations import annotated_regions

        rows = annotated_regions(scans, annotations)
    elif source.is_dir():
        rows = folders.class_folders(source)
    else:
        rows = (table := tables.read_table(source, options, allow_missing=allow_missing)).rows
    images, labels, groups = zip(*rows, strict=True)
    if group_pattern is not None:
        if groups[0] is not None:
            raise ValueError(f"{source} has a group column already. Leave out the group pattern.")
        files = (image.scan if isinstance(image, Region) else image for image in images)
        groups = tuple(groups_in_names(files, group_pattern))
    _warn_of_near_twins(labels, "labels")
    _warn_of_near_twins(filter(None, groups), "groups")
    data = Dataset(images, labels, None if groups[0] is None else groups)
    data.id_columns = table.unused_ids
    data.labelled_how = None if table.labelled_how is None else np.array(table.labelled_how)
    return data


def _annotated_scans(
    source: Path, options: TableOptions, pattern: str | None, is_scan: bool
) -> list[tables.Row]:
    """There are none if the labels come from class folders or from a table."""
    if pattern is not None:
        if not isinstance(pattern, str) or not pattern:
            raise ValueError(
                f'annotations must be a pattern such as "{{stem}}_labels.png"; got {pattern!r}.'
            )
        return find_images([source], **options._asdict())
    if not is_scan:
        annotated = source.is_dir() and folders.has_annotated_scans(source)
        return [tables.Row(s, "", None) for s in folders.loose_images(source)] if annotated else []
    scans = find_images([source])
    if not any(annotations_of(scan.image, None).is_file() for scan in scans):
        raise ValueError(
            f"{source} is one image. Give a folder of class folders, or a table. To train on its "
            f"regions, put {annotations_of(source, None).name} beside it, or set `annotations`."
        )
    return scans


def as_dataset(data: Dataset | PathLike, allow_missing: bool) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if not is_path(data):
        raise ValueError("data must be a folder, a table, or mahavec.Dataset(images, labels).")
    return load_images(data, allow_missing=allow_missing)


def groups_in_names(images: Iterable[Path], pattern: str) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ValueError(f"`group_pattern` {pattern} is no regular expression: {error}.") from None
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


def find_images(
    sources: Iterable[PathLike], group_pattern: str | None = None, **table: Any
) -> list[tables.Row]:
    """The images that files, folders and tables name, in the order given, and any groups."""
    rows: list[tables.Row] = []
    paths, options = list(map(_existing, sources)), TableOptions(**table)
    if not any(path.suffix.lower() in tables.SUFFIXES for path in paths):
        options.refuse_without_a_table()
    for source in paths:
        if is_folder(source):
            if not (found := folders.images_under(source)):
                raise ValueError(f"there are no images in {source}. Check the path.")
            rows += [tables.Row(image, "", None) for image in found]
        elif source.suffix.lower() in tables.SUFFIXES:
            rows += tables.read_table(source, options, need_labels=False, allow_missing=True).rows
        else:
            rows += [tables.Row(image, "", None) for image in images_in(source)]
    if group_pattern is None:
        return rows
    groups = groups_in_names([row.image for row in rows], group_pattern)
    return [row._replace(group=group) for row, group in zip(rows, groups, strict=True)]


def _existing(source: PathLike) -> Path:
    if not file_of(path := Path(source)).exists():
        raise FileNotFoundError(f"there is no file or folder {path}. Check the path.")
    return path


def _warn_of_near_twins(names: Iterable[str], noun: str) -> None:
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        key = "".join(normalize("NFKC", name).casefold().split())
        if number := re.fullmatch(r"0*(\d+)(\.0+)?", key):
            key = number[1]
        spellings[key].append(repr(name))
    if twins := [" and ".join(same) for same in spellings.values() if len(same) > 1]:
        warn(
            f"these {noun} differ only by case, spaces or zeros, and count as different: "
            f"{some_of(twins)}. If they mean the same, spell them alike."
        )
