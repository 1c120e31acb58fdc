"""All that is known of each image apart from its specimen. Any of it might give the class away."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mahavec.datasets.columns import is_an_outcome, specimen_columns
from mahavec.datasets.layout import is_level
from mahavec.datasets.provenance import HOW
from mahavec.datasets.vocabulary import heading_key, spelling_key
from mahavec.io.acquisition import COMPRESSION, FILE_TYPE
from mahavec.io.scenes import DATE, INSTRUMENT
from mahavec.preprocessing.inspection import ImageInfo
from mahavec.preprocessing.stamps import recurring_stamps

COLUMN, FILE, MARK = "column", "file", "mark"
SIZE, DEPTH, PIXEL_SIZE = "image size", "bit depth", "pixel size"
MARKED, UNMARKED = "marked", "not marked"
_MOST_SETTINGS = 6  # With more sizes than this, the images were cut to fit what they show.
_INSTRUMENTS = "scanner|scope|camera|device|instrument|machine"
_OF_THE_MAKING = re.compile(
    f"{_INSTRUMENTS}|objective|lens|magnif|zoom|exposure|light"
    "|stain|protocol|site|cent(er|re)|hospital|clinic$|^lab(oratory)?(id|name)?$|institut|source"
    "|vendor|operator|technician|photographer|user|batch|plate|session|^run|shift$|station"
    "|date|^day|time|year|month|week|format|filetype|resolution"
)


class Factor(NamedTuple):
    name: str
    source: str
    values: Sequence[str]  # One for each image, which is empty text where nothing is known.
    may_be_real: bool = False  # Otherwise it is of how the images were made.
    box: Sequence[float] = ()  # Where a mark lies.

    @property
    def is_an_instrument(self) -> bool:
        return bool(re.search(_INSTRUMENTS, heading_key(self.name)))

    def of_rows(self, rows: Sequence[int]) -> "Factor":
        return self._replace(values=[self.values[row] for row in rows])


def factors_of_columns(
    columns: Mapping[str, Sequence[str]], labels: Sequence[str]
) -> Iterator[Factor]:
    """Specimens' numbers are left out. So is what restates the label, unless it is the making."""
    classes = set(map(spelling_key, labels))
    specimens, _ = specimen_columns({name: list(cells) for name, cells in columns.items()}, labels)
    for heading, cells in columns.items():
        values, n_pairs = set(cells), len(set(zip(cells, labels, strict=True)))
        names = values if is_level(heading) else [heading]
        is_the_label = 2 * sum(spelling_key(cell) in classes for cell in values) > len(values)
        if heading in (HOW, *specimens) or list(cells) == list(labels):
            continue
        is_of_the_making = all(_OF_THE_MAKING.search(heading_key(name)) for name in names)
        # Scanners 1 and 2 have nothing to do with the classes 1 and 2.
        if is_of_the_making and (not is_the_label or all(map(str.isdigit, values - {""}))):
            yield Factor(heading, COLUMN, list(cells))
        # A finer name for the class has one label for each value, and a coarser the reverse.
        elif not (is_the_label or is_an_outcome(heading) or n_pairs in (len(values), len(classes))):
            yield Factor(heading, COLUMN, list(cells), may_be_real=True)


def factors_of_files(infos: Sequence[ImageInfo]) -> Iterator[Factor]:
    def said(name: str) -> list[str]:
        return [info.acquisition.get(name, "") for info in infos]

    types, compressions = said(FILE_TYPE), said(COMPRESSION)
    yield Factor(FILE_TYPE, FILE, types)
    if len(set(zip(types, compressions, strict=True))) > len(set(types)):
        yield Factor(COMPRESSION, FILE, compressions)
    yield from (Factor(name, FILE, said(name)) for name in (INSTRUMENT, DATE))
    yield Factor(DEPTH, FILE, [info.depth for info in infos])
    yield Factor(
        PIXEL_SIZE, FILE, [f"{i.pixel_size:.3g} µm" if i.pixel_size else "" for i in infos]
    )
    sizes = [f"{info.shape[1]} × {info.shape[0]}" for info in infos]
    if len(set(sizes)) <= _MOST_SETTINGS:
        yield Factor(SIZE, FILE, sizes)
    else:
        sides = [f"{math.sqrt(math.prod(info.shape[:2])):.0f} pixels" for info in infos]
        yield Factor(SIZE, FILE, sides, may_be_real=True)
    for box, is_present in recurring_stamps([info.edges for info in infos]):
        values = [MARKED if each else UNMARKED for each in is_present]
        yield Factor(_name_of_mark(*box), MARK, values, box=box)


def _name_of_mark(left: float, top: float, right: float, bottom: float) -> str:
    if min(right - left, bottom - top) > 0.5:
        return "border"
    across = ("left", "", "right")[int(1.5 * (left + right))]
    down = ("top", "", "bottom")[int(1.5 * (top + bottom))]
    return " ".join(filter(None, ["stamp or bar at the", down, across]))
