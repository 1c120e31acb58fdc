"""The objects that the labelling page offers, field by field."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from mahavec.datasets.fields import fields_among, mask_of
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.places import TABLE, TO_CHECK, place_headings
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.tables import read_table
from mahavec.io.objects import FieldObject, objects_of
from mahavec.labelling.object_names import read_objects
from mahavec.preprocessing.tiles import IMAGE_ERRORS

ByField = dict[Path, list[FieldObject]]


def fields_of_table(table: Path, options: TableOptions) -> tuple[Inventory, ByField | None]:
    """A row for each field; and their objects, if only those of the table are to be offered."""
    headings = TableCells(table, options, need_labels=False).headings
    is_listed = options.objects == TABLE or TO_CHECK in headings
    found = read_table(table, options, need_labels=False, only_fields=not is_listed)
    fields = [each.scan for each in found.images] if is_listed else found.images
    firsts, by_field = dict[Path, int](), defaultdict[Path, dict[str, FieldObject]](dict)
    for row, (field, each) in enumerate(zip(fields, found.images, strict=True)):
        firsts.setdefault(field, row)
        by_field[field][str(each)] = each
    places = place_headings(found.table).values()
    found = replace(found, table={h: cells for h, cells in found.table.items() if h not in places})
    listed = {field: list(own.values()) for field, own in by_field.items()} if is_listed else None
    return replace(found.take(firsts.values()), images=list(firsts)), listed


def with_objects(
    found: Inventory, pattern: str, listed: ByField | None
) -> tuple[Inventory, list[list[FieldObject]], dict[Path, str]]:
    """The fields that have objects, those objects, and what is wrong with each other field."""
    faults = {}
    if listed is None:
        found, listed = fields_among(found, pattern), {}
        for field in found.images:
            try:
                listed[field] = _objects(field, pattern)
            except IMAGE_ERRORS as error:
                faults[field] = str(error)
    found = found.only(field in listed for field in found.images)
    return found, [listed[field] for field in found.images], faults


def _objects(field: Path, pattern: str) -> list[FieldObject]:
    file = mask_of(field, pattern)
    if not len(among := read_objects(file)):
        raise ValueError(f"its mask {file.name} is empty. If it shows objects, segment it again.")
    return objects_of(field, among)
