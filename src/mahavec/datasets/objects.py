"""From an inventory of fields, or of a table's rows, to one of objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mahavec.datasets.fields import check_pattern, fields_among, lack_of_a_mask
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.outline_files import annotations_of
from mahavec.datasets.places import TABLE, Places, place_headings
from mahavec.exceptions import warn
from mahavec.io.objects import BOXES, POINTS, FieldObject, ObjectSet, are_objects, objects_of
from mahavec.runtime.text import counted, first_lines, some_of

_MINUTE = 60
_IF_CHANGED = (
    "If the mask has changed since the labelling, put the earlier one back, or label again."
)
_BY_POINTS = " To give each label to the object that is now at its x and y, delete the column {}."
Reader = Callable[[Path], ObjectSet]


def read_objects(file: Path) -> ObjectSet:
    from mahavec.datasets import object_files  # Slow to import.

    return object_files.read_objects(file)


def of_fields(found: Inventory, pattern: str, allow_missing: bool) -> Inventory:
    """Every object of each field, with the field's label or else with that of its own file."""
    if are_objects(found.images):
        return found
    found = fields_among(found, pattern)
    files = [annotations_of(field, pattern) for field in found.images]
    found, files = _with_masks(found, files, pattern, allow_missing)
    sets = list(map(read_objects, files))
    if empty := [str(field) for field, own in zip(found.images, sets, strict=True) if not len(own)]:
        text = (
            f"The mask is empty for {counted(len(empty), 'field')}: {some_of(empty)}. If they show "
            "objects, segment them again."
        )
        if len(empty) == len(sets):
            raise ValueError(text)
        found = found.omitting(text)
    objects = [each for pair in zip(found.images, sets, strict=True) for each in objects_of(*pair)]
    rows = np.repeat(np.arange(len(sets)), list(map(len, sets))).tolist()
    found = replace(found.take(rows), images=objects)
    if any(found.labels):
        return found.noting("Each object has the label of its field.")
    return replace(found, labels=[name for own in sets for name in own.labels or [""] * len(own)])


def _with_masks(
    found: Inventory, files: list[Path], pattern: str, allow_missing: bool
) -> tuple[Inventory, list[Path]]:
    bare = dict.fromkeys(
        f for f, file in zip(found.images, files, strict=True) if not file.is_file()
    )
    if not bare:
        return found, files
    if not allow_missing:
        lines = first_lines([lack_of_a_mask(field, pattern) for field in bare])
        raise FileNotFoundError("\n".join([*lines, "To go on without them, set `skip_broken`."]))
    omission = (
        f"{counted(len(bare), 'field')} without a mask left out: {some_of(map(str, bare))}. Add "
        "the masks, or correct `objects`."
    )
    return found.only(map(Path.is_file, files), omission), list(filter(Path.is_file, files))


def of_rows(found: Inventory, table: Path, objects: str, allow_missing: bool) -> Inventory:
    """The objects that a table names, field by field. One that names none stands for them all."""
    check_pattern(objects)
    rows = zip(found.images, found.labels, *found.table.values(), strict=True)
    found = found.take(sorted({cells: n for n, cells in enumerate(rows)}.values()))  # Each once.
    if objects != TABLE:
        if not place_headings(found.table):
            return of_fields(found, objects, allow_missing)
        files = {field: annotations_of(field, objects) for field in dict.fromkeys(found.images)}
        found, _ = _with_masks(found, [files[f] for f in found.images], objects, allow_missing)
    order = {field: number for number, field in enumerate(dict.fromkeys(found.images))}
    found = found.take(np.argsort([order[field] for field in found.images], kind="stable").tolist())
    places = Places(table, found.table, objects)
    if objects == TABLE:
        named = list(_listed(found.images, places))
    else:
        named = in_masks(found.images, places, objects, read_objects)
    labels = defaultdict(set)
    for each, label in zip(named, found.labels, strict=True):
        labels[str(each)].add(label)
    if torn := [name for name, own in labels.items() if len(own - {""}) > 1]:
        raise ValueError(f"In {table}, these have two labels: {some_of(torn, 3)}. Remove one.")
    others = {h: cells for h, cells in found.table.items() if h not in places.headings.values()}
    return replace(found, images=named, table=others)


def _listed(fields: Sequence[Path], places: Places) -> Iterator[FieldObject]:
    """The rows of a field must follow one another."""
    if (centres := places.centres) is None:
        raise ValueError(
            f"{places.path} needs the columns x and y, or left, top, width and height, in pixels. "
            "If the objects are in masks, set `objects` to their path, as '{stem}_cp_masks.png'."
        )
    if len(centres) > 1 and np.abs(centres).max() <= 1:
        raise ValueError(
            f"The places in {places.path} all lie within one pixel. Give them in pixels."
        )
    if places.boxes is None and places.has_sizes:
        raise ValueError(
            f"{places.path} has boxes, and x and y may be their corner or their centre. If the "
            "corner, call those columns left and top. If the centre, delete the width and height."
        )
    pixels = np.column_stack([np.rint(centres), np.ones_like(centres)]).astype(np.int64)
    kind, boxes = (POINTS, pixels) if places.boxes is None else (BOXES, places.boxes)
    starts = [n for n, field in enumerate(fields) if not n or field != fields[n - 1]]
    for own in map(slice, starts, [*starts[1:], len(fields)]):
        ids = places.ids[own] if places.ids else [str(n + 1) for n in range(own.stop - own.start)]
        among = ObjectSet(places.path, kind, ids, centres[own], boxes[own])
        yield from objects_of(fields[own.start], among)


def in_masks(
    fields: Sequence[Path], places: Places, pattern: str, read: Reader
) -> list[FieldObject]:
    """Each row's object, by its id or else by its point. Where there are both, they must agree."""
    sets = {field: read(annotations_of(field, pattern)) for field in dict.fromkeys(fields)}
    found, faults = list[FieldObject](), list[str]()
    for row, field in enumerate(fields):
        among, id = sets[field], places.ids and places.ids[row]
        point = None
        if places.centres is not None and not np.isnan(places.centres[row]).any():
            point = places.centres[row].tolist()
        if id or point is None:
            numbers = [among.numbers[id]] if id in among.numbers else []
        else:
            numbers = among.near(point, 0) if len(among) else []
        candidates = (FieldObject(field, among, number) for number in numbers)
        found += [each for each in candidates if point is None or each.is_at(*point)][:1]
        if len(found) + len(faults) == row:
            where = " at {:g}, {:g}".format(*point) if point else ""
            faults.append(f"{among.file} has no object{f' {id}' if id else ''}{where}.")
    if faults:
        remedy = _IF_CHANGED
        if places.ids and places.centres is not None:
            remedy += _BY_POINTS.format(places.headings["object"])
        heading = f"{counted(len(faults), 'row')} of {places.path} do not fit the masks:"
        raise ValueError("\n".join([heading, *first_lines(faults), remedy]))
    if places.centres is None:
        _warn_of_newer(places.path, [each.file for each in sets.values()])
    return found


def _warn_of_newer(table: Path, masks: Sequence[Path]) -> None:
    if newer := [str(m) for m in masks if m.stat().st_mtime > table.stat().st_mtime + _MINUTE]:
        warn(
            f"{counted(len(newer), 'mask')} newer than {table}: {some_of(newer, 3)}. A new "
            f"segmentation numbers the objects anew. {_IF_CHANGED} With the columns x and y, the "
            "table could be checked."
        )


def with_labels_only(found: Inventory) -> Inventory:
    """The others still count as neighbours."""
    if not any(found.labels):
        raise ValueError(
            "No object has a label. Give a table with the columns image, object and label, or put "
            "the fields in class folders. To make the labels, run 'mahavec label' with `objects`."
        )
    if n_bare := found.labels.count(""):
        found = found.noting(f"{counted(n_bare, 'object')} without a label left out.")
    return found.only(map(bool, found.labels))
