"""The header of a label table, and which column plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from mahavec.datasets.layout import Columns
from mahavec.datasets.sheets import DELIMITERS, Rows, Sheets
from mahavec.datasets.vocabulary import (
    SPECIMENS,
    TEST,
    TRAIN,
    VALIDATION,
    heading_key,
    splits_among,
)
from mahavec.runtime.text import some_of

NONE = "none"  # In place of a column's name, it means that there is no such column.
# For each role: its own name, then its synonyms, the surer ones first. In a heading, case,
# spaces and punctuation do not count.
_NAMES = {
    "image": [
        "images?",
        "(image|img|file|full|relative)?paths?",
        "(image|img)?file(name)?s?|(image|img)name|fname",
        "img|(image|img)id|photo(graph)?|picture|micrograph|scan",
    ],
    "label": [
        "labels?",
        "(class|label|category)(name|label)|class(es)?|category",
        "(class|label|category)id|target|(ground)?truth|species|diagnosis|type",
    ],
    "group": ["groups?", "group(id|name)", f"({SPECIMENS})(id|name|no|number)?"],
}
_SUFFIX = "(u?id|name|no|nr|number|code)?"
_SPECIMEN = re.compile(f"(metadata)?({SPECIMENS}|pat|serial){_SUFFIX}|groups?(id|name)?")
# These are specimens in some sets. In others they are numbered within a specimen, or hold many.
_PERHAPS_SPECIMEN = re.compile(
    "(metadata)?(study|series|exam|block|section|core|plate|dish|culture|plant|leaf|tree|fish"
    f"|batch|lot|part|video){_SUFFIX}"
)
_ENDS_IN_ID = re.compile(r"(^|[\W_])(?i:u?id)$|[a-z]I[dD]$")
_NO_SPECIMEN = re.compile(
    "(metadata)?(scanner|microscope|camera|device|site|annotator|rater|user|operator|project|task"
    f"|channel|field|frame){_SUFFIX}"
)
_SURE_LABEL = re.compile("labels?|class(es)?|(class|label)(name|label|id)")
_OUTCOME = re.compile(
    ".*(label|class|category|target|truth|species|genus|diagnosis|dx|type|grade|stage|score"
    "|severity|status|condition|treatment|defect|quality|result|verdict|outcome)(id|name)?"
)
_SPLIT = re.compile("(data)?(split|set|subset|partition|phase|usage|fold)(name|type)?")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_ROWS_ABOVE_HEADER = 100
_COLUMNS_NAMED = 30
_MOST_SPLITS = 8
_FEW_ROWS = 5  # In a shorter table, even a class need not repeat.


class Header(NamedTuple):
    cells: list[str]
    columns: dict[str, list[int]]  # For each role, these columns have its surest name.
    below: Rows
    number: int
    separator: str = ","


def find_header(
    path: Path, sheets: Sheets, required: Sequence[str], chosen: Mapping[str, str]
) -> Header | None:
    """Under whichever separator, or on whichever sheet, names the most columns.

    `chosen` has the user's own heading for some roles. The group's need not be in the table.
    """
    found, failure = [], None
    separators = repeat(",") if sheets.is_workbook else DELIMITERS
    for rows, separator in zip(sheets.readings(), separators, strict=False):
        try:
            headers = _header_in(rows, {*required, *chosen} - {"group"}, chosen)
            found += [header._replace(separator=separator) for header in headers]
        except ValueError as error:  # Perhaps only under this separator.
            failure = failure or error
    if failure and not found:
        raise failure
    if path.suffix.lower().startswith(".xls") and len(found) > 1:
        raise ValueError(
            f"{path} has a table of images on {len(found)} sheets. Put the one that you mean in "
            "a file of its own, or hide the others."
        )
    return max(found, key=lambda header: len(header.columns), default=None)


def lack_of_header(
    path: Path, sheets: Sheets, required: Sequence[str], chosen: Mapping[str, str]
) -> str:
    """Says which columns were wanted, and which the likeliest header has."""
    rows = [cells for each in sheets.readings() for _, cells in islice(each, _ROWS_ABOVE_HEADER)]
    cells = max(rows, key=lambda row: (sum(map(bool, row)), len(_roles(row, chosen))), default=[])
    roles = [role for role in dict.fromkeys([*required, *chosen]) if role != "group"]
    wanted = " and ".join(f"{chosen[r]} (as the {r})" if r in chosen else r for r in roles)
    lacking = [role for role in roles if role not in _roles(cells, chosen)] or roles
    options = " and ".join(f"`{role}_column`" for role in lacking)
    found = some_of(filter(None, cells), _COLUMNS_NAMED) or "none"
    return (
        f"{path} has no header with the column{'s' if len(roles) > 1 else ''} {wanted}. "
        f"Its columns are: {found}.\nChoose among them with {options}, or start the table with "
        "the row: image,label,group (group is optional). For a measurement, set `target` to number."
    )


def only_column(role: str, header: Header, path: Path) -> int:
    """Several columns may name specimens, since all of them are kept together."""
    first, *others = columns = header.columns[role]
    if others and role != "group":
        raise ValueError(
            f"{path} has {len(columns)} columns that could be the {role}: "
            f"{some_of(header.cells[index] for index in columns)}. Name just one of them {role}, "
            f"or choose it with `{role}_column`."
        )
    return first


def column_called(name: str, headings: Iterable[str]) -> str | None:
    """The heading as the table spells it."""
    alike = [heading for heading in headings if heading_key(heading) == heading_key(name)]
    return name if name in alike else next(iter(alike), None)


def specimen_columns(columns: Columns, labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that name each image's specimen, and those that may."""
    sure, unsure = list[str](), list[str]()
    for heading, cells in columns.items():
        if _SPECIMEN.fullmatch(key := heading_key(heading)):
            sure.append(heading)
        elif _PERHAPS_SPECIMEN.fullmatch(key):
            # A leaf's id is its own, while `leaf` may count the leaves of each plant.
            is_id = key.endswith("id") and not key.startswith(("batch", "lot", "plate", "study"))
            (sure if is_id else unsure).append(heading)
        elif _ENDS_IN_ID.search(heading) and not _NO_SPECIMEN.fullmatch(key):
            is_shared = 1 < len(set(cells)) < len(cells) and not restates(cells, labels)
            sure += [heading] if is_shared and not _OUTCOME.fullmatch(key) else []
    return sure, unsure


def rival_labels(heading: str | None, columns: Columns, labels: Sequence[str]) -> list[str]:
    """The other columns that may as well be the label. None is for a column for each class."""
    key = heading_key(heading or "")
    if _SURE_LABEL.fullmatch(key):
        return []
    # `type` says so little that any column of a few values rivals it.
    return [
        name
        for name in categories_among(columns, labels)
        if (key == "type" or _OUTCOME.fullmatch(heading_key(name)))
        and not restates(columns[name], labels)
    ]


def categories_among(columns: Columns, labels: Sequence[str]) -> list[str]:
    """The columns whose values vary and repeat, and that name no specimen, instrument or split."""
    known = {*chain(*specimen_columns(columns, labels)), *(split_column(columns) or ())[:1]}
    return [
        name
        for name, cells in columns.items()
        if name not in known and not _NO_SPECIMEN.fullmatch(heading_key(name)) and any(cells)
        if len(set(cells)) > 1 and (len(set(cells)) < len(cells) or len(cells) < _FEW_ROWS)
    ]


def split_column(columns: Columns) -> tuple[str, list[str]] | None:
    """Its heading, and each row's split. An unknown name stays, and an empty cell trains."""
    for heading, cells in columns.items():
        key, values = heading_key(heading), set(cells) - {""}
        if sides := _sides_of_a_flag(key, cells):
            splits = {v: sides[_FLAGS[v.lower()]] if v.lower() in _FLAGS else "" for v in values}
        elif len(values) <= _MOST_SPLITS:
            splits = splits_among(values)
        else:
            continue
        found = set(splits.values())
        if any(found) and (sides or _SPLIT.fullmatch(key) or (found > {TRAIN} and all(found))):
            return heading, [splits.get(cell) or cell for cell in cells]
    return None


def _sides_of_a_flag(key: str, cells: Sequence[str]) -> tuple[str, str] | None:
    """The splits that false and true stand for, in a column such as `is_train`."""
    if flag := re.fullmatch("is(train|test)(ing)?(image|set)?", key):
        return (TEST, TRAIN) if flag[1] == "train" else (TRAIN, TEST)
    if re.fullmatch("isval(id(ation)?)?", key):  # If most are valid, it is about their quality.
        is_rare = 2 * sum(_FLAGS.get(cell.lower(), False) for cell in cells) <= len(cells)
        return (TRAIN, VALIDATION) if is_rare else None
    return None


def is_an_outcome(heading: str) -> bool:
    return bool(_OUTCOME.fullmatch(heading_key(heading)))


def restates(cells: Sequence[str], labels: Sequence[str]) -> bool:
    return len(set(cells)) == len(set(zip(cells, labels, strict=True))) == len(set(labels))


def _header_in(rows: Rows, required: set[str], chosen: Mapping[str, str]) -> list[Header]:
    found: list[Header] = []
    passed = []
    for number, cells in islice(rows, _ROWS_ABOVE_HEADER):
        passed.append((number, cells))
        columns = _roles(cells, chosen)
        if required <= set(columns):
            found, passed = [Header(cells, columns, rows, number)], []
            if len(columns) > 1:
                return found
        elif found:  # A lone "Images" is a title only if another header follows at once.
            break
    return [header._replace(below=chain(passed, rows)) for header in found]


def _roles(cells: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    keys, found = dict(enumerate(map(heading_key, cells))), {}
    for role, heading in chosen.items():
        as_typed = [index for index, cell in enumerate(cells) if cell == heading]
        found[role] = as_typed or [
            index for index, key in keys.items() if key == heading_key(heading)
        ]
    taken = set(chain(*found.values()))
    free = {index: key for index, key in keys.items() if index not in taken}
    for role, patterns in _NAMES.items():
        matches = ([i for i, key in free.items() if re.fullmatch(p, key)] for p in patterns)
        found.setdefault(role, next(filter(None, matches), []))
    return {role: found[role] for role in _NAMES if found[role]}
