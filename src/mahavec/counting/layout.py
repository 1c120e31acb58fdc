"""What is known of each field before it is counted: its condition, its well and its specimen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mahavec.counting.fields import Field
from mahavec.datasets import objects
from mahavec.datasets.columns import column_called
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import DataOptions, find_images
from mahavec.datasets.origins import FILE
from mahavec.datasets.places import TABLE, place_headings
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.io.naming import file_of
from mahavec.io.scenes import WELL
from mahavec.runtime.text import some_of

IMAGE, PLATE = "image", "plate"
_PLACE = re.compile(r"(?:(.*)[_ /-])?([A-Pa-p])[/ -]?0?(\d\d?)|r(\d\d)c(\d\d)")
_IN_A_NAME = re.compile(r"((?:.*?[_ -])?[A-P]\d\d)(?:[_ -].*)?")


class Well(NamedTuple):
    plate: str
    row: int  # From 0, as is the column.
    column: int


@dataclass(frozen=True)
class Layout:
    """Each list has an entry for each field."""

    fields: list[Field]
    by: list[str]  # The headings that make a condition.
    conditions: list[tuple[str, ...]]
    units: list[str]  # What counts as independent: its specimen, its well, or else the field.
    wells: list[Well | None]
    unit: str  # A word for those.
    is_by_unit: bool  # Whether a condition is meant to be just one of them.
    notes: Sequence[str]


def layout_of(
    sources: Sequence[Path],
    options: DataOptions,
    by: Sequence[str],
    plate: Path | None,
    output: Path,
) -> Layout:
    found, fields = _fields(sources, options.for_a_table, output)
    wells = _wells(found)
    if plate is not None:
        found = _with_plate_table(found, wells, plate, options.table.encoding)
    if all(wells) and not column_called(WELL, found.table):
        names = [f"{w.plate} {chr(65 + w.row)}{w.column + 1:02}".strip() for w in wells if w]
        found = replace(found, table=found.table | {WELL: names})
    grouping = found.grouping(options.table.group_column, options.group_pattern)
    images = list(map(str, found.images))
    columns = found.metadata | {IMAGE: images}
    headings = [_heading(name, columns) for name in by or [IMAGE]]
    well = column_called(WELL, found.table)
    unit = "field" if not grouping.cells else "well" if [*grouping.columns] == [well] else "group"
    return Layout(
        fields,
        headings,
        list(zip(*map(columns.__getitem__, headings), strict=True)),
        list(map(str, grouping.names(images))),
        wells,
        unit,
        is_by_unit=not {IMAGE, FILE, well, *grouping.columns}.isdisjoint(headings),
        notes=[*found.omissions, *grouping.notes()],
    )


def _fields(
    sources: Sequence[Path], options: TableOptions, output: Path
) -> tuple[Inventory, list[Field]]:
    """An inventory with a row for each field. No mask is read yet."""
    objects.check_pattern(pattern := str(options.objects))
    if pattern == TABLE:
        found = find_images(sources, options)
        keys = [(each.scan, each.among) for each in found.images]
    else:
        found = objects.fields_among(find_images(sources, options._replace(objects=None)), pattern)
        places = place_headings(found.table).values()
        found = replace(found, table={h: c for h, c in found.table.items() if h not in places})
        # An earlier run's overlays may lie among the images.
        results = output.resolve() if output.resolve() not in map(Path.resolve, sources) else None
        found = found.only(results not in each.resolve().parents for each in found.images)
        keys = [(image, pattern) for image in found.images]
    firsts: dict[object, int] = {}
    rows = [firsts.setdefault(key, row) for row, key in enumerate(keys)]
    # A column that differs within a field is about its objects.
    table = {h: cells for h, cells in found.table.items() if cells == [cells[row] for row in rows]}
    fields = [Field(*keys[row]) for row in firsts.values()]
    if len({each.image.resolve() for each in fields}) < len(fields):
        raise ValueError("an image is given twice, and would count twice. Give each once.")
    found = replace(found, table=table).take(firsts.values())
    return replace(found, images=[each.image for each in fields]), fields


def _heading(name: str, columns: dict[str, list[str]]) -> str:
    if heading := column_called(name.strip(), columns):
        return heading
    raise ValueError(
        f"the fields have no column {name}. Set `by` to one of {some_of(columns, 20)}, or give a "
        "table of the wells or the images as `plate`."
    )


def _wells(found: Inventory) -> list[Well | None]:
    """By a column, by the files' headers, or else by their names. Each folder is another plate."""
    heading, plate = (column_called(name, found.metadata) for name in (WELL, PLATE))
    named = (_IN_A_NAME.fullmatch(file_of(image).stem) for image in found.images)
    cells = found.metadata[heading] if heading else [each[1] if each else "" for each in named]
    folders = [path.parent.as_posix().strip(".") for path in found.paths]
    wells = list(map(_well_called, cells))
    if len({(w, f) for w, f in zip(wells, folders, strict=True)}) == len(set(wells)):
        folders = [""] * len(wells)  # No well's name recurs, so the folders are no plates.
    plates = found.metadata[plate] if plate else folders
    pairs = zip(wells, plates, strict=True)
    return [
        w and w._replace(plate=name if plate else f"{name} {w.plate}".strip()) for w, name in pairs
    ]


def _well_called(text: str) -> Well | None:
    if not (found := _PLACE.fullmatch(text.strip())):
        return None
    plate, letter, *numbers = found.groups()
    row, column = (ord(letter.upper()) - 64, numbers[0]) if letter else numbers[1:]
    return Well(plate or "", int(row) - 1, int(column) - 1) if int(row) and int(column) else None


def _with_plate_table(
    found: Inventory, wells: Sequence[Well | None], path: Path, encoding: str | None
) -> Inventory:
    """It has a row for each image, or for each well."""
    try:
        table, is_by_well = TableCells(path, TableOptions(encoding), need_labels=False), False
    except ValueError:
        try:
            table, is_by_well = TableCells(path, TableOptions(encoding, WELL), False), True
        except ValueError:
            raise ValueError(
                f"{path} needs a column well or image, beside the conditions."
            ) from None
    table.warn_of_guessed_text()
    records, rows = table.sound_records(), dict[object, dict[str, str]]()
    if table.faults:
        raise ValueError(f"{path}, {next(iter(table.faults.values()))}")
    plate = column_called(PLATE, table.headings)
    has_plates = is_by_well and plate and len(set(table.other_columns()[plate])) > 1
    for number, record in records.items():
        cells = table.other_cells(number)
        cells |= {
            heading: record.get("group", "")
            for heading in filter(None, [table.heading_of("group")])
        }
        key: object = Path(record[IMAGE].replace("\\", "/")).name
        if is_by_well:
            well = _well_called(record[IMAGE])
            key = well and well._replace(plate=cells[str(plate)] if has_plates else "")
        if rows.setdefault(key or number, cells) != cells:
            raise ValueError(f"{path} has {record[IMAGE]} twice, in row {number} too. Keep one.")
    keys: list[object] = [i.name if i.name in rows else i.stem for i in found.images]
    if is_by_well:
        keys = [well if has_plates or not well else well._replace(plate="") for well in wells]
    if absent := [
        str(image) for image, key in zip(found.images, keys, strict=True) if key not in rows
    ]:
        remedy = "Add their rows."
        if is_by_well:
            remedy += " An image's well is found in a name such as plate1_B02_s1.tif."
        raise ValueError(f"{path} has no row for {some_of(absent)}. {remedy}")
    added = {heading: [rows[key][heading] for key in keys] for heading in rows[keys[0]]}
    return replace(found, table=found.table | added)
