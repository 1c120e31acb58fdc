"""The columns of a table that hold a number, a grade or several labels."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mahavec.datasets import tables
from mahavec.datasets.class_names import labels_in
from mahavec.datasets.columns import column_called, specimen_columns
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.targets import GRADE, LABELS, NUMBER, is_number
from mahavec.runtime.text import some_of

_YES, _NO = re.compile(r"1(\.0*)?|true|yes", re.I), re.compile(r"0(\.0*)?|false|no|", re.I)
_FEWEST_COUNTED = 6
_WANTED = {
    NUMBER: "one column of numbers",
    GRADE: "one column of grades",
    LABELS: "one column of labels, or a column of 0 and 1 for each",
}


def read_targets(path: Path, options: TableOptions, target: str, allow_missing: bool) -> Inventory:
    """An image with several labels gets them as a JSON list."""
    found = tables.read_table(path, options, False, allow_missing)
    if options.label_column is None:
        used = _candidates(
            found, TableCells(path, options, need_labels=False).label_heading, target
        )
    else:
        used = _chosen(path, options.label_column, found)
    are_flags = target == LABELS and all(_are_flags(found.table[name]) for name in used)
    if not used or (len(used) > 1 and not are_flags):
        raise ValueError(
            f"{path} needs {_WANTED[target]}, and has {some_of(used) or 'none'}. Choose with "
            f"`label_column` among {some_of(found.table, 30)}."
        )
    columns = {name: found.table[name] for name in used}
    rest = {name: cells for name, cells in found.table.items() if name not in used}
    found = replace(found, labels=columns[used[0]], table=rest).noting(
        f"The labels are the column{'s' * (len(used) > 1)} {some_of(used, 30)}."
    )
    if are_flags:
        return _with_flags(path, found, columns)
    if target == LABELS:
        return _one_row_an_image(found)
    if "" in found.labels:
        image = found.images[found.labels.index("")]
        raise ValueError(f"In {path}, {image} has no {used[0]}. Fill it in, or remove the row.")
    return found


def _candidates(found: Inventory, named: str | None, target: str) -> list[str]:
    """`named` is the column whose heading says that it holds labels, if there is one."""
    specimens = set(chain(*specimen_columns(found.table, found.labels)))
    free = {name: found.table[name] for name in found.other_headings if name not in specimens}
    free = {name: cells for name, cells in free.items() if not _count_the_rows(cells)}
    if target == GRADE:
        return [name for name in free if "grade" in name.lower()] or list(free)
    if target == LABELS:
        lists = [name for name, cells in free.items() if re.search("[;|]", "".join(cells))]
        return [named] if named else [n for n in free if n in lists or _are_flags(free[n])]
    numbers = [name for name, cells in free.items() if _are_numbers(cells)]
    if named in numbers:
        return [str(named)]
    return [name for name in numbers if not _are_flags(free[name])] or numbers


def _with_flags(path: Path, found: Inventory, columns: dict[str, list[str]]) -> Inventory:
    """An empty cell means no, unless its column says no in another way too."""
    for name, cells in columns.items():
        allows_gaps = not any(cell and _NO.fullmatch(cell) for cell in cells)
        for image, cell in zip(found.images, cells, strict=True):
            if not (_is_a_flag(cell) and (cell or allows_gaps)):
                raise ValueError(f"In {path}, {image} has {cell!r} for {name}. Write 0 or 1.")
    rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
    lists = [json.dumps([name for name, cell in row if _YES.fullmatch(cell)]) for row in rows]
    return replace(found, labels=lists, label_names=tuple(columns))


def _one_row_an_image(found: Inventory) -> Inventory:
    """A table may have a row for each label of an image."""
    lists, firsts = defaultdict[object, list[str]](list), dict[object, int]()
    for row, (image, cell) in enumerate(zip(found.images, found.labels, strict=True)):
        lists[image] += labels_in(cell)
        firsts.setdefault(image, row)
    return replace(found.take(firsts.values()), labels=list(map(json.dumps, lists.values())))


def _chosen(path: Path, names: str, found: Inventory) -> list[str]:
    """One heading, or several with commas between them."""
    if whole := column_called(names, found.table):
        return [whole]
    used = {name: column_called(name.strip(), found.table) for name in names.split(",")}
    if lacking := [name for name, heading in used.items() if heading is None]:
        raise ValueError(
            f"{path} has no column {some_of(lacking)}. Choose with `label_column` among "
            f"{some_of(found.table, 30)}."
        )
    return list(map(str, used.values()))


def _count_the_rows(cells: list[str]) -> bool:
    counts = ([str(n + first) for n in range(len(cells))] for first in (0, 1))
    return len(cells) >= _FEWEST_COUNTED and cells in counts


def _are_numbers(cells: list[str]) -> bool:
    """A few cells may be faulty, and any may have a unit. Those are named later."""
    return 2 * sum(is_number(cell.partition(" ")[0]) for cell in cells) > len(cells)


def _are_flags(cells: list[str]) -> bool:
    """A few cells may be faulty."""
    return sum(map(_is_a_flag, filled := list(filter(None, cells)))) > 0.8 * len(filled)


def _is_a_flag(cell: str) -> bool:
    return bool(_YES.fullmatch(cell) or _NO.fullmatch(cell))
