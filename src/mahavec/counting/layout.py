"""What is known of each field before it is counted: its condition, its well and its specimen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mahavec.counting.fields import Field
from mahavec.counting.plates import IMAGE, PLATE, Well, wells_of, with_plate_table
from mahavec.datasets.columns import column_called, restates
from mahavec.datasets.fields import check_pattern, fields_among
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import DataOptions, find_images
from mahavec.datasets.origins import FILE
from mahavec.datasets.places import TABLE, place_headings
from mahavec.datasets.table_cells import TableOptions
from mahavec.datasets.tables import is_table
from mahavec.io.scenes import WELL
from mahavec.runtime.text import some_of


@dataclass(frozen=True)
class Layout:
    """Each list has an entry for each field."""

    fields: list[Field]
    by: list[str]  # The headings that make a condition.
    conditions: list[tuple[str, ...]]
    units: list[str]  # What counts as independent: its specimen, its well, or else the field.
    wells: list[Well | None]
    unit: str  # A word for those.
    is_by_unit: bool  # Whether a condition is meant to be just one image or one well.
    notes: Sequence[str]


def layout_of(
    sources: Sequence[Path], options: DataOptions, by: Sequence[str], plate: Path | None
) -> Layout:
    found, fields = _fields(sources, options.for_a_table)
    if plate is not None:
        found = with_plate_table(found, plate, options.table.encoding)
    wells, well = wells_of(found, plate is not None), column_called(WELL, found.table) or WELL
    if all(wells):
        has_plates = column_called(PLATE, found.table)
        names = [w.name if has_plates else f"{w.plate} {w.name}".strip() for w in wells if w]
        found = replace(found, table=found.table | {well: names})
    images = list(map(str, found.images))
    columns = found.metadata | {IMAGE: images}
    headings = [_heading(name, columns) for name in by or [IMAGE]]
    conditions = list(zip(*map(columns.__getitem__, headings), strict=True))
    is_by_unit = not {IMAGE, FILE, well}.isdisjoint(headings)
    if not is_by_unit and options.table.group_column is None:
        # A column "group" or a folder that is the condition is not also its specimen.
        names = list(map(repr, conditions))
        table = {
            h: c
            for h, c in found.table.items()
            if h not in headings or h == column_called(PLATE, [h])
        }
        folders = {h: cells for h, cells in found.folders.items() if not restates(cells, names)}
        found = replace(found, table=table, folders=folders)
    grouping = found.grouping(options.table.group_column, options.group_pattern)
    unit = "field" if not grouping.cells else "well" if [*grouping.columns] == [well] else "group"
    units, notes = list(map(str, grouping.names(images))), [*found.omissions, *grouping.notes()]
    return Layout(fields, headings, conditions, units, wells, unit, is_by_unit, notes)


def _fields(sources: Sequence[Path], options: TableOptions) -> tuple[Inventory, list[Field]]:
    """An inventory with a row for each field. No mask is read yet."""
    check_pattern(pattern := str(options.objects))
    if not any(map(is_table, sources)):  # These are for the plate's table, or the checked one.
        options = options._replace(encoding=None, image_folder=None)
    found = find_images(sources, options, only_fields=pattern != TABLE)
    if pattern == TABLE:
        keys = [(each.scan, each.among) for each in found.images]
    else:
        found = fields_among(found, pattern)
        keys = [(image, pattern) for image in found.images]
    firsts: dict[object, int] = {}
    rows = [firsts.setdefault(key, row) for row, key in enumerate(keys)]
    fields, places = (
        [Field(*keys[row]) for row in firsts.values()],
        place_headings(found.table).values(),
    )
    if len({each.image.resolve() for each in fields}) < len(fields):
        raise ValueError("An image is given twice, and would count twice. Give each once.")
    table = {
        heading: [cells[row] for row in firsts.values()]
        for heading, cells in found.table.items()
        # A column that differs within a field is about its objects.
        if heading not in places and cells == [cells[row] for row in rows]
    }
    images = [each.image for each in fields]
    return Inventory.of(images, [""] * len(images), table=table, omissions=found.omissions), fields


def _heading(name: str, columns: dict[str, list[str]]) -> str:
    if heading := column_called(name.strip(), columns):
        return heading
    raise ValueError(
        f"The fields have no column {name}. Set `by` to one of {some_of(columns, 20)}, or give a "
        "table of the wells or the images as `plate`."
    )
