"""The columns of a table that hold a number, or several labels."""

import json
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mahavec.datasets import tables
from mahavec.datasets.columns import column_called, specimen_columns
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.targets import NUMBER, is_number
from mahavec.runtime.text import some_of

_YES, _NO = re.compile(r"1(\.0*)?|true|yes", re.I), re.compile(r"0(\.0*)?|false|no|", re.I)


def read_targets(path: Path, options: TableOptions, target: str, allow_missing: bool) -> Inventory:
    """An image with several labels gets them as a JSON list."""
    found = tables.read_table(path, options, False, allow_missing)
    named = TableCells(path, options._replace(label_column=None), need_labels=False).label_heading
    specimens = set(chain(*specimen_columns(found.table, found.labels)))
    free = {name: found.table[name] for name in found.other_headings if name not in specimens}
    if target == NUMBER:
        fitting = [name for name, cells in free.items() if _are_numbers(cells)]
        fitting = [name for name in fitting if not _are_flags(free[name])] or fitting
    else:
        fitting = [name for name, cells in free.items() if _are_flags(cells)]
    if options.label_column is not None:
        used = _chosen(path, options.label_column, found)
    else:
        used = [named] if named and (target != NUMBER or named in fitting) else fitting
    if not used or (target == NUMBER and len(used) > 1):
        kind = "one column of numbers" if target == NUMBER else "a column of labels, or of 0 and 1"
        raise ValueError(
            f"{path} needs {kind}, and has {some_of(used) or 'none'}. Choose with `label_column` "
            f"among {some_of(found.table, 30)}."
        )
    labels = found.table[used[0]]
    if target != NUMBER and all(_are_flags(found.table[name]) for name in used):
        rows = zip(*(found.table[name] for name in used), strict=True)
        pairs = (zip(used, row, strict=True) for row in rows)
        labels = [json.dumps([name for name, cell in own if _YES.fullmatch(cell)]) for own in pairs]
    elif len(used) > 1:
        raise ValueError(f"in {path}, the columns {some_of(used)} must hold only 0 and 1.")
    elif target == NUMBER and "" in labels:
        image = found.images[labels.index("")]
        raise ValueError(f"in {path}, {image} has no {used[0]}. Fill it in, or remove the row.")
    rest = {name: cells for name, cells in found.table.items() if name not in used}
    columns = f"column{'s' * (len(used) > 1)} {some_of(used, 30)}"
    return replace(found, labels=labels, table=rest).noting(f"The labels are the {columns}.")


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


def _are_numbers(cells: list[str]) -> bool:
    """A few cells may be faulty. They are named later."""
    return 2 * sum(map(is_number, cells)) > len(cells)


def _are_flags(cells: list[str]) -> bool:
    return any(cells) and all(_YES.fullmatch(cell) or _NO.fullmatch(cell) for cell in cells)
