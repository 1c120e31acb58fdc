"""From what the user gives as data, a folder, a table or a scan, to a `Dataset`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.core.checks import check_choice
from mahavec.datasets import folders, objects, tables
from mahavec.datasets.channels import with_channels_joined
from mahavec.datasets.class_folders import labelled_folder, table_in
from mahavec.datasets.class_names import (
    unless_measurements,
    with_single_labels,
    without_non_classes,
)
from mahavec.datasets.columns import NONE
from mahavec.datasets.dataset import Dataset, dataset_of, with_numbers
from mahavec.datasets.fields import as_fields
from mahavec.datasets.inventory import ALL, Inventory
from mahavec.datasets.layout import SPLIT, Columns
from mahavec.datasets.merging import merged, without_repeats
from mahavec.datasets.outline_files import STROKE_HISTORY, STROKES, annotations_of, holds_outlines
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.target_columns import read_targets
from mahavec.datasets.targets import CLASS, GRADE, LABELS, NUMBER
from mahavec.datasets.vocabulary import TEST, TRAIN, VALIDATION
from mahavec.exceptions import warn
from mahavec.io.formats.catalogue import images_in
from mahavec.io.naming import file_of, has_file, is_folder
from mahavec.io.pixels import is_path
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import some_of

# Unless the user names a split, each purpose takes the first of these that has images.
FOR_TRAINING, FOR_TESTING, FOR_ANY_USE = (TRAIN,), (TEST, VALIDATION, ALL), (TRAIN, ALL)


class DataOptions(NamedTuple):
    """The options that `load_images` describes."""

    table: TableOptions = TableOptions()
    group_pattern: str | None = None
    annotations: str | None = None
    split: str | None = None
    allow_missing: bool = False
    target: str | None = None

    @property
    def for_a_table(self) -> TableOptions:
        """A column of groups that a pattern overrules may have gaps."""
        is_overruled = self.group_pattern is not None and self.table.group_column is None
        return self.table._replace(group_column=NONE) if is_overruled else self.table


def load_images(
    source: PathLike | Sequence[PathLike],
    *,
    group_pattern: str | None = None,
    allow_missing: bool = False,
    encoding: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    image_folder: PathLike | None = None,
    annotations: str | None = None,
    objects: str | None = None,
    split: str | None = None,
    channel_pattern: str | None = None,
    target: str | None = None,
) -> Dataset:
    """List the images of class folders or of a label table, or the regions of annotated scans.

    The groups come from whatever the data says: a column that names specimens, the folders below a
    class, and the files' names and headers. Masks and thumbnails are left out, with a warning.

    Parameters
    ----------
    source : path or list of paths
        The folder, or the table. That has the columns `image` and `label`, and optionally `group`.
        It may also be an annotated scan, or a folder or a table of such scans. Several are read
        each on its own and then joined, and the `metadata` "set" names each image's.
    group_pattern : str or None, default=None
        A regular expression that finds the group in each file's name: what its parentheses
        capture, or without any, all that it matches. `^[^_]+` takes `p07` from `p07_3.png`. If it
        has a slash, or fits no name, it is searched for in each file's path from `source`.
    allow_missing : bool, default=False
        A table's row whose file is absent draws a warning, not an error. The row stays, for
        `skip_broken` to leave out.
    encoding : str or None, default=None
        For a text table that is not Unicode, such as "cp1251".
    image_column, label_column, group_column : str or None, default=None
        Columns of other names. The levels of a folder are the columns "folder1", "folder2" and so
        on. The group's may be any of the `Dataset`'s `metadata`, or "none" for no groups.
    image_folder : path or None, default=None
        Where a table's paths count from. None is the table's own folder.
    annotations : str or None, default=None
        The path of each scan's outlines or label image, from the scan's folder, such as
        "{stem}_labels.png". None finds the GeoJSON, XML or ROI set that is called after a scan
        that is `source`, or that lies directly in it.
    objects : str or None, default=None
        List the objects in the images, such as cells. It is the path of each image's label mask,
        GeoJSON or ROI set, such as "{stem}_cp_masks.png"; a table then has the column `object`.
        With "table", each row has `x` and `y`, or `left`, `top`, `width` and `height`.
    split : {"train", "val", "test", "all"} or None, default=None
        Which images to take, where a column or the folders divide them so. None takes those for
        training, with a warning.
    channel_pattern : str or None, default=None
        A regular expression whose parentheses capture the channel in a file's name, such as
        "_(nuclei|actin)". Files that differ only in that are one image. None knows the names that
        plate imagers give, and "none" joins nothing.
    target : {"class", "grade", "number", "labels"} or None, default=None
        What the labels are. A number is the table's one column of numbers, or `label_column`.
        Several labels are its columns of 0 and 1, or cells such as "crack;dark". None is "class",
        but refuses labels that look like measurements.

    Returns
    -------
    Dataset
        Its classes and groups are text, and its `notes` say where they came from. A file with
        several scenes gives an image for each. Annotated scans give one for each region, which a
        model with `tile` takes.

    Examples
    --------
    >>> import mahavec as mv
    >>> mv.load_images("photos/")
    <Dataset: 18 images, 3 classes, 18 groups>
    """
    table = TableOptions(
        encoding, image_column, label_column, group_column, image_folder, channel_pattern, objects
    )
    options = DataOptions(table, group_pattern, annotations, split, allow_missing, target)
    return _loaded(source, options, FOR_ANY_USE)


def as_dataset(
    data: Dataset | PathLike,
    allow_missing: bool,
    splits: Sequence[str],
    as_classes: bool = True,
    target: str | None = None,
) -> Dataset:
    if isinstance(data, Dataset):
        return with_numbers(data) if target == NUMBER else data
    if not is_path(data):
        raise ValueError("data must be a folder, a table, or mahavec.Dataset(images, labels).")
    return _loaded(
        data, DataOptions(allow_missing=allow_missing, target=target), splits, as_classes
    )


def _loaded(
    source: Any, options: DataOptions, splits: Sequence[str], as_classes: bool = True
) -> Dataset:
    def read(path: Path) -> Dataset:
        warn(*(found := labelled_inventory(path, options, splits, as_classes)).omissions)
        return with_groups(found, options)

    return read_together(source if isinstance(source, list | tuple) else [source], read)


def read_together(sources: Sequence[PathLike], read: Callable[[Path], Dataset]) -> Dataset:
    if not (paths := list(map(existing, sources))):
        raise ValueError("Give at least one folder or table.")
    return without_repeats(merged(list(map(read, paths)), paths)) if paths[1:] else read(paths[0])


def with_groups(found: Inventory, options: DataOptions) -> Dataset:
    grouping = found.grouping(options.table.group_column, options.group_pattern)
    return dataset_of(
        found, grouping, options.target if options.target in (NUMBER, LABELS) else CLASS
    )


def labelled_inventory(
    source: Path, options: DataOptions, splits: Sequence[str], as_classes: bool = True
) -> Inventory:
    """Unless `as_classes`, the labels only tell good images from all the rest."""
    if (target := options.target) is not None:
        check_choice("target", target, (CLASS, GRADE, NUMBER, LABELS))
    are_classes = target not in (NUMBER, LABELS)
    if options.table.objects is not None:
        found = of_split(_labelled_objects(source, options), options.split, splits)
    elif scans := _annotated_scans(source, options):
        from mahavec.datasets.annotations import annotated_regions

        found = annotated_regions(scans.of_split(options.split, splits), options.annotations)
    elif table := _table_of_targets(source, options):
        found = read_targets(table, options.for_a_table, str(target), options.allow_missing)
        found = of_split(found, options.split, splits)
    else:
        if source.is_dir():
            found = labelled_folder(source, options.for_a_table, options.allow_missing)
            found = _in_class_folders(source, found)
        else:
            found = tables.read_table(source, options.for_a_table, True, options.allow_missing)
        found = of_split(found, options.split, splits)
    if not (as_classes and are_classes):
        return found
    found = found if target else unless_measurements(found)
    return with_single_labels(found, is_chosen=options.table.label_column is not None)


def _labelled_objects(source: Path, options: DataOptions) -> Inventory:
    reading, allow_missing = options.for_a_table, options.allow_missing
    if options.annotations is not None:
        raise ValueError("Give `objects` or `annotations`, not both.")
    if folders.is_image(file_of(source)):
        found = find_images([source], reading)
    elif table := _table_of_targets(source, options):
        found = read_targets(table, reading, str(options.target), allow_missing)
    elif source.is_dir():
        found = labelled_folder(source, reading, allow_missing)
    else:
        found = tables.read_table(source, reading, True, allow_missing)
    return objects.with_labels_only(objects.of_fields(found, str(reading.objects), allow_missing))


def _table_of_targets(source: Path, options: DataOptions) -> Path | None:
    """None if the labels are read as classes are."""
    table = table_in(source) if source.is_dir() else source
    if table is None or options.target in (None, CLASS) or options.table.labels_by_folders:
        return None
    if options.target != GRADE:
        return table
    has_folders = source.is_dir() and any(map(is_folder, source.iterdir()))
    is_named = options.table.label_column or TableCells(table, options.table, False).label_heading
    return None if has_folders or is_named else table


def of_split(found: Inventory, wanted: str | None, defaults: Sequence[str]) -> Inventory:
    """No warning is given for images outside the split that the user asked for."""
    found = without_non_classes(found)
    some = found.of_split(wanted, defaults)
    return replace(some, omissions=found.omissions) if wanted else some


def _in_class_folders(root: Path, found: Inventory) -> Inventory:
    if not any(found.labels) and SPLIT in found.folders:
        raise ValueError(
            f"The folders in {root} are splits, not classes. Put a folder for each class in each."
        )
    if not any(found.labels):
        if table := table_in(root):
            raise ValueError(
                f"{root} has no class folders, and {table.name} has no column of labels. Choose "
                "one with `label_column`, or for a measurement set `target` to number."
            )
        if drawn := next(filter(holds_outlines, sorted(root.iterdir())), None):
            raise ValueError(
                f"{drawn} holds outlines, but is called after no scan beside it. Give it the "
                f"scan's name, as in scan{drawn.suffix} for scan.tif, or set `annotations`."
            )
        if (root / STROKES / STROKE_HISTORY).is_file():
            raise ValueError(f"{root} has painted strokes, and no class folders. Use `pixels`.")
        raise ValueError(
            f"{root} has no class folders with images. Put each class's images in a folder of its "
            f"own, such as {root / 'healthy'} and {root / 'damaged'}, or give a label table. "
            "To make the labels, run 'mahavec label'. To train on good images alone, use "
            "`AnomalyDetector`. For scans with label images, set `annotations`, and for strokes "
            "`pixels`."
        )
    rows = range(len(found.labels))
    if loose := [found.paths[row].as_posix() for row in rows if not found.labels[row]]:
        warn(f"These images lie in no class folder, and are left out: {some_of(loose)}.")
    return found.take(row for row in rows if found.labels[row])


def _annotated_scans(source: Path, options: DataOptions) -> Inventory | None:
    """There are none if the labels come from class folders or from a table."""
    if (pattern := options.annotations) is not None:
        if not isinstance(pattern, str) or not pattern:
            raise ValueError(
                f'annotations must be a pattern such as "{{stem}}_labels.png"; got {pattern!r}.'
            )
        return find_images([source], options.for_a_table, keep_masks=True)
    if folders.is_image(file_of(source)):
        scans = find_images([source], options.table)
        if not any(annotations_of(scan, None).is_file() for scan in scans.images):
            raise ValueError(
                f"{source} is one image. Give a folder of class folders, or a table. To train on "
                f"its regions, put {annotations_of(source, None).name} beside it, or set "
                "`annotations`."
            )
        return scans
    if not source.is_dir() or not folders.has_annotated_scans(source):
        return None
    options.table.refuse_without_a_table()
    scans = folders.inventory_under(source, folders.loose_images(source))
    return with_channels_joined(scans, options.table.channel_pattern)


def find_images(
    sources: Iterable[PathLike],
    options: TableOptions = TableOptions(),
    keep_masks: bool = False,
    only_fields: bool = False,
) -> Inventory:
    """The images that files, folders and tables name, in the order given, without labels.

    With `only_fields`, they are not replaced by their objects.
    """
    paths, parts = list(map(existing, sources)), []
    if not any(map(tables.is_table, paths)):
        options.refuse_without_a_table()
    for are_files, some in groupby(paths, lambda p: not (is_folder(p) or tables.is_table(p))):
        if are_files:
            images = [image for source in some for image in images_in(source)]
            found = Inventory(list(images), [""] * len(images), images)
            parts.append(as_fields(found, options.objects, options.channel_pattern))
        else:
            parts += [_listed(source, options, keep_masks, only_fields) for source in some]
    if options.objects is not None and not only_fields:
        parts = [objects.of_fields(part, options.objects, allow_missing=True) for part in parts]
    return parts[0] if len(parts) == 1 else _concatenated(parts)


def _listed(source: Path, options: TableOptions, keep_masks: bool, only_fields: bool) -> Inventory:
    if tables.is_table(source):
        return tables.read_table(
            source, options, False, allow_missing=True, only_fields=only_fields
        )
    if not (found := folders.read_folder(source, keep_masks)).images:
        raise ValueError(f"There are no images in {source}. Check the path.")
    return as_fields(found, options.objects, options.channel_pattern)


def _concatenated(parts: Sequence[Inventory]) -> Inventory:
    def stacked(columns: Sequence[Columns]) -> Columns:
        pairs = list(zip(columns, parts, strict=True))
        return {
            name: [cell for own, part in pairs for cell in own.get(name, part.labels)]
            for name in dict.fromkeys(chain(*columns))
        }

    return Inventory(
        [image for part in parts for image in part.images],
        [label for part in parts for label in part.labels],
        [path for part in parts for path in part.paths],
        stacked([part.table for part in parts]),
        stacked([part.folders for part in parts]),
        tuple(note for part in parts for note in part.notes),
        tuple(note for part in parts for note in part.omissions),
    )


def existing(source: PathLike) -> Path:
    if not has_file(path := Path(source)) and not file_of(path).exists():
        raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    return path
