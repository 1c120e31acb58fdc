"""The header of a label table, and which column plays which role."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets.sheets import Rows, Sheets
from mahavec.runtime.text import some_of

_SPECIMENS = "specimen|patient|subject|sample|slide|case|donor|animal|mouse"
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
    "group": ["groups?", "group(id|name)", f"({_SPECIMENS})(id|name|no|number)?"],
}
# These may be what several images share. That is too unsure to act on, but worth a mention.
_SPECIMEN_LIKE = re.compile(
    f"(metadata)?({_SPECIMENS}|pat|lesion|participant|person|individual|volunteer|study|series"
    "|exam|biopsy|block|section|plate|well|dish|culture|isolate|plant|leaf|tree|rat|fish|embryo"
    "|batch|lot|wafer|part|serial)(u?id|name|no|nr|number|code)?"
)
_ENDS_IN_ID = re.compile(r"(^|[\W_])(?i:u?id)$|[a-z]I[dD]$")
_ROWS_ABOVE_HEADER = 100
_COLUMNS_NAMED = 30


class Header(NamedTuple):
    cells: list[str]
    columns: dict[str, list[int]]  # For each role, these columns have its surest name.
    below: Rows


def find_header(
    path: Path, sheets: Sheets, required: Sequence[str], chosen: Mapping[str, str]
) -> Header | None:
    """Under whichever separator, or on whichever sheet, names the most columns.

    `chosen` has the user's own heading for some roles.
    """
    found, failure = [], None
    for rows in sheets.readings():
        try:
            found += _header_in(rows, {*required, *chosen}, chosen)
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
    roles = list(dict.fromkeys([*required, *chosen]))
    wanted = " and ".join(f"{chosen[r]} (as the {r})" if r in chosen else r for r in roles)
    lacking = [role for role in roles if role not in _roles(cells, chosen)] or roles
    options = " and ".join(f"`{role}_column`" for role in lacking)
    found = some_of(filter(None, cells), _COLUMNS_NAMED) or "none"
    return (
        f"{path} has no header with the column{'s' if len(roles) > 1 else ''} {wanted}. "
        f"Its columns are: {found}.\nChoose among them with {options}, or start the table with "
        "the row: image,label,group (group is optional)."
    )


def only_column(role: str, header: Header, path: Path) -> int:
    first, *others = columns = header.columns[role]
    if others:
        raise ValueError(
            f"{path} has {len(columns)} columns that could be the {role}: "
            f"{some_of(header.cells[index] for index in columns)}. Name just one of them {role}, "
            f"or choose it with `{role}_column`."
        )
    return first


def is_group_heading(heading: str) -> bool:
    return "group" in _roles([heading], {})


def looks_like_specimen_id(heading: str, values: Sequence[str], labels: Sequence[str]) -> bool:
    """Judge by its name, or by ids that some rows share and that do not just number the classes."""
    if _SPECIMEN_LIKE.fullmatch(_key(heading)):
        return True
    n_values, n_pairs = len(set(values)), len(set(zip(values, labels, strict=True)))
    numbers_the_classes = n_values == n_pairs == len(set(labels))
    return (
        bool(_ENDS_IN_ID.search(heading)) and 1 < n_values < len(values) and not numbers_the_classes
    )


def _header_in(rows: Rows, required: set[str], chosen: Mapping[str, str]) -> list[Header]:
    found: list[Header] = []
    passed = []
    for number, cells in islice(rows, _ROWS_ABOVE_HEADER):
        passed.append((number, cells))
        columns = _roles(cells, chosen)
        if required <= set(columns):
            found, passed = [Header(cells, columns, rows)], []
            if len(columns) > 1:
                return found
        elif found:  # A lone "Images" is a title only if another header follows at once.
            break
    return [header._replace(below=chain(passed, rows)) for header in found]


def _roles(cells: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    keys, found = dict(enumerate(map(_key, cells))), {}
    for role, heading in chosen.items():
        as_typed = [index for index, cell in enumerate(cells) if cell == heading]
        found[role] = as_typed or [index for index, key in keys.items() if key == _key(heading)]
    taken = set(chain(*found.values()))
    free = {index: key for index, key in keys.items() if index not in taken}
    for role, patterns in _NAMES.items():
        matches = ([i for i, key in free.items() if re.fullmatch(p, key)] for p in patterns)
        found.setdefault(role, next(filter(None, matches), []))
    return {role: found[role] for role in _NAMES if found[role]}


def _key(heading: str) -> str:
    return re.sub(r"[\s_#:*-]", "", normalize("NFKC", heading).casefold()).rstrip(".")
