"""The columns by which a table names objects: an id, a point or a box."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.datasets.targets import as_decimal, as_numbers, is_number
from mahavec.datasets.vocabulary import heading_key
from mahavec.runtime.limits import OBJECT_SIDE
from mahavec.runtime.text import some_of

TABLE = "table"  # In place of a pattern, it says that the table gives the objects.
TO_CHECK = "to_check"  # A table with this column is a random sample that `count` has drawn.
OBJECT, POINT, BOX = "object", ("x", "y"), ("left", "top", "width", "height")
# With the names that CellProfiler, QuPath and Fiji give them.
_HEADINGS = {
    OBJECT: "(object|cell)(id|number|no)?",
    **{axis: f"(location|areashape)?(cent(er|re|roid))?{axis}(px|pixels)?" for axis in POINT},
    "left": "left|bx",
    "top": "top|by",
    "width": "width",
    "height": "height",
}
_FARTHEST = 1e9


def place_headings(headings: Iterable[str]) -> dict[str, str]:
    """By role. A point or a box counts only with all its columns."""
    keys = sorted((len(heading), heading_key(heading), heading) for heading in headings)
    found = {
        role: heading
        for role, pattern in _HEADINGS.items()
        for _, key, heading in reversed(keys)
        if re.fullmatch(pattern, key)
    }
    whole = (roles for roles in ((OBJECT,), POINT, BOX) if found.keys() >= set(roles))
    return {role: found[role] for roles in whole for role in roles}


class Places:
    """What the rows of one table say of their objects. Each attribute may be absent."""

    def __init__(self, path: Path, columns: Mapping[str, Sequence[str]], objects: str) -> None:
        self.path, self.headings = path, place_headings(columns)
        self._columns, keys = columns, set(map(heading_key, columns))
        self.has_sizes = keys >= {"width", "height"} or keys >= {"w", "h"}
        self._allows_gaps = objects != TABLE and OBJECT in self.headings  # They become NaN.
        self.ids: list[str] | None = None
        self.boxes: Indices | None = None
        self.centres: Float64Array | None = None
        if OBJECT in self.headings:  # A spreadsheet may turn 7 into 7.0.
            cells = columns[self.headings[OBJECT]]
            self.ids = [re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", cell) for cell in cells]
        if BOX[0] in self.headings and not self._allows_gaps:
            self.boxes = np.rint(self._numbers(BOX)).astype(np.int64)
            self.centres = self.boxes[:, :2] + (self.boxes[:, 2:] - 1) / 2
            if (self.boxes[:, 2:] < 1).any():
                raise ValueError(f"{path} has a box of under a pixel. Give its sides in pixels.")
            OBJECT_SIDE.check(int(self.boxes[:, 2:].max(initial=0)), path)
        elif POINT[0] in self.headings:
            self.centres = self._numbers(POINT)

    def _numbers(self, roles: Sequence[str]) -> Float64Array:
        found = []
        for heading in map(self.headings.__getitem__, roles):
            is_given = np.array(
                [bool(c) or not self._allows_gaps for c in self._columns[heading]], bool
            )
            cells = list(compress(self._columns[heading], is_given))
            if others := [repr(cell) for cell in dict.fromkeys(cells) if not is_number(cell)]:
                raise ValueError(
                    f"The column {heading} of {self.path} has {some_of(others)}. Give each row's "
                    "place as a plain number of pixels."
                )
            # Fiji writes three decimals after a point, which are no thousands.
            has_commas = any("," in cell for cell in cells)
            found.append(np.full(len(is_given), np.nan))
            found[-1][is_given] = as_numbers(
                np.array(cells if has_commas else list(map(as_decimal, cells)))
            )
        if (np.abs(found) > _FARTHEST).any():
            raise ValueError(f"{self.path} has a place beyond any image. Give them in pixels.")
        return np.transpose(found)
