"""Each field's well, and its row in a table of the plate."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mahavec.datasets.columns import column_called
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import existing
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.vocabulary import spelling_key
from mahavec.io.formats.catalogue import origin_of
from mahavec.io.naming import channel_files, file_of
from mahavec.io.scenes import WELL
from mahavec.runtime.text import some_of

IMAGE, PLATE = "image", "plate"
_PLACE = re.compile(r"(?:.*[_ /-])?(?:([A-Pa-p])[/ -]?0?(\d\d?)|r(\d\d)c(\d\d))")
_TWO_DIGITS, _ONE_DIGIT = (
    re.compile(rf"(?<![^\W_])({place})(?=f\d|[\W_]|$)")
    for place in (r"[A-P][0-2]\d|r\d\dc\d\d", r"[A-P][1-9]")
)
Cells = dict[str, str]


class Well(NamedTuple):
    plate: str
    row: int  # From 0, as is the column.
    column: int

    @property
    def name(self) -> str:
        return f"{chr(ord('A') + self.row)}{self.column + 1:02}"


def wells_of(found: Inventory, are_expected: bool) -> list[Well | None]:
    """By a column, by the files' headers, or else by their names.

    A name such as A1 counts only if wells `are_expected`.
    """
    heading, plate = (column_called(name, found.table) for name in (WELL, PLATE))
    starts, named, ends = zip(*(_split(image, are_expected) for image in found.images), strict=True)
    said = found.table[heading] if heading else [origin_of(i).get(WELL, "") for i in found.images]
    wells = [_well_called(own or name) for own, name in zip(said, named, strict=True)]
    files = [own.rpartition("/")[0].rpartition("/")[0] for own in said]
    folders = [path.parent.as_posix().strip(".") for path in found.paths]
    # A folder or the start of a name is a plate only if it tells two like wells apart.
    parts = [_if_telling(folders, wells), _if_telling(files, wells)]
    parts.append(_if_telling(starts, list(zip(wells, ends, folders, strict=True))))
    plates = (
        found.table[plate]
        if plate
        else [" ".join(filter(None, own)) for own in zip(*parts, strict=True)]
    )
    return [well and well._replace(plate=name) for well, name in zip(wells, plates, strict=True)]


def _if_telling(cells: Sequence[str], keys: Sequence[Hashable]) -> Sequence[str]:
    return cells if len(set(zip(cells, keys, strict=True))) > len(set(keys)) else [""] * len(cells)


def _split(image: Path, are_expected: bool) -> tuple[str, str, str]:
    """A file's name before its well, the well, and the rest."""
    stem = file_of(image).stem
    found = list(_TWO_DIGITS.finditer(stem)) or list(_ONE_DIGIT.finditer(stem)) * are_expected
    if len(found) > 1:  # As in P01_B02_F03, for a plate, a well and a field.
        found = found[found[0][1][0] == "P" : -1 if found[-1][1][0] == "F" else None]
    if len(found) != 1:
        return "", "", stem
    return stem[: found[0].start()].strip("_ -"), found[0][1], stem[found[0].end() :]


def _well_called(text: str) -> Well | None:
    if not (found := _PLACE.fullmatch(text.strip())):
        return None
    letter, *numbers = found.groups()
    row, column = (ord(letter.upper()) - 64, numbers[0]) if letter else numbers[1:]
    return Well("", int(row) - 1, int(column) - 1) if int(row) and int(column) else None


def with_plate_table(found: Inventory, path: Path, encoding: str | None) -> Inventory:
    """It has a row for each image, or for each well."""
    table, is_by_well = _opened(existing(path), encoding)
    table.warn_of_guessed_text()
    records, rows = table.sound_records(), dict[Hashable, Cells]()
    if table.faults:
        raise ValueError(f"{path}, {next(iter(table.faults.values()))}")
    plate, group = column_called(PLATE, table.headings), table.heading_of("group")
    for number, record in records.items():
        cells = table.other_cells(number) | ({group: record.get("group", "")} if group else {})
        key: Hashable = _parts(record[IMAGE].replace("\\", "/"))
        if is_by_well:
            well = _well_called(record[IMAGE])
            key = well._replace(plate=cells[plate] if plate else "") if well else number
        if rows.setdefault(key, cells) != cells:
            raise ValueError(f"{path} has {record[IMAGE]} twice, in row {number} too. Keep one.")
    keys = _by_well(found, rows, path) if is_by_well else _by_image(found.images, rows, path)
    added = {heading: [rows[key][heading] for key in keys] for heading in rows[keys[0]]}
    return replace(found, table=found.table | added)


def _opened(path: Path, encoding: str | None) -> tuple[TableCells, bool]:
    try:
        return TableCells(path, TableOptions(encoding), need_labels=False), False
    except ValueError:
        try:
            return TableCells(path, TableOptions(encoding, WELL), need_labels=False), True
        except ValueError as error:
            raise ValueError(f"{path} needs a column well or image: {error}") from None


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in PurePosixPath(path).parts if part != "..")


def _by_image(images: Sequence[Path], rows: dict[Hashable, Cells], path: Path) -> list[Hashable]:
    """A row names an image by the end of its path, with or without the extension."""

    def key_of(image: Path) -> Hashable:
        files = [each.absolute() for each in (image, *channel_files(image).values())]
        names = [_parts(own.as_posix()) for file in files for own in (file, file.with_suffix(""))]
        return next((own[n:] for own in names for n in range(len(own)) if own[n:] in rows), None)

    keys = list(map(key_of, images))
    if absent := [str(image) for image, key in zip(images, keys, strict=True) if key is None]:
        raise ValueError(f"{path} has no row for {some_of(absent)}. Add their rows.")
    if len(set(keys)) < len(keys):
        raise ValueError(f"A row of {path} fits several images. Add their folders to the names.")
    return keys


def _by_well(found: Inventory, rows: dict[Hashable, Cells], path: Path) -> list[Hashable]:
    wells = wells_of(found, are_expected=True)
    if unknown := [str(i) for i, well in zip(found.images, wells, strict=True) if not well]:
        raise ValueError(
            f"The well of {some_of(unknown, 3)} is not known. It is found in a name such as "
            f"plate1_B02_s1.tif. Otherwise give {path.name} a column image."
        )
    own = list(filter(None, wells))
    plates = _plates_of(found, own, {key.plate for key in rows if isinstance(key, Well)}, path)
    keys = [well._replace(plate=plate) for well, plate in zip(own, plates, strict=True)]
    if absent := [
        f"{key.plate} {key.name}".strip() for key in dict.fromkeys(keys) if key not in rows
    ]:
        raise ValueError(f"{path} has no row for the well {some_of(absent)}. Add their rows.")
    return list(keys)


def _plates_of(found: Inventory, wells: Sequence[Well], listed: set[str], path: Path) -> list[str]:
    """As the table spells them. A plate's name is that of a folder, or starts the file's."""
    if listed <= {""}:
        return [""] * len(wells)
    known = {spelling_key(name): name for name in listed}
    clues = [
        [
            spelling_key(each)
            for each in (well.plate, _split(image, True)[0], *image.absolute().parts[-2::-1])
        ]
        for image, well in zip(found.images, wells, strict=True)
    ]
    plates = [next((known[clue] for clue in own if clue in known), "") for own in clues]
    if all(plates):
        return plates
    # Nothing need name a lone plate, unless another name of its kind says that it is not that one.
    kinds = {re.sub(r"\d+", "0", clue) for own in clues for clue in own[:3]}
    is_lone = len(listed) == len({well.plate for well in wells}) == 1
    if is_lone and re.sub(r"\d+", "0", next(iter(known))) not in kinds:
        return [*listed] * len(wells)
    raise ValueError(
        f"{path} has the plate {some_of(sorted(listed))}, which is not the folder of "
        f"{found.images[plates.index('')]}, nor the start of its name. Add that plate's rows, or "
        "call the plates alike in both."
    )
