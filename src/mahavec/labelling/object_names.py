"""The page's name for an object, such as "a.png, object 7", and its cells in the table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mahavec.datasets import objects
from mahavec.datasets.places import OBJECT, POINT, TABLE, Places, place_headings
from mahavec.datasets.targets import as_decimal
from mahavec.io.objects import ObjectSet, name_at
from mahavec.labelling.labels import Labels
from mahavec.runtime.files import version_of

_NAME = re.compile(r"(.*), (?:object (\d+)|at (-?[\d.]+), (-?[\d.]+))", re.DOTALL)


def file_name(name: str) -> str:
    """An object's field. An image's name stays as it is."""
    return found[1] if (found := _NAME.fullmatch(name)) else name


def read_objects(file: Path) -> ObjectSet:
    return _read(file, version_of(file))


@lru_cache(2**14)
def _read(file: Path, _version: object) -> ObjectSet:
    return objects.read_objects(file)


def names_in_fields(fields: Sequence[Path], places: Places, pattern: str) -> list[str]:
    """For each row of a table, the end of its name. An object that is gone keeps its own."""
    if pattern == TABLE and places.centres is not None:
        return [name_at(x, y) for x, y in places.centres.tolist()]
    if pattern != TABLE and places.ids and all(map(str.isdecimal, places.ids)):
        return [f"object {id}" for id in places.ids]
    if pattern != TABLE and places.centres is not None:
        return [each.name for each in objects.in_masks(fields, places, pattern, read_objects)]
    needed = "x and y" if pattern == TABLE else "object"
    raise ValueError(f"{places.path} does not say which object each row is. Fill in its {needed}.")


def points_in(labels: Labels) -> dict[str, tuple[float, float]]:
    """Where the table says that its objects lie."""
    headings = place_headings(labels.columns)
    if POINT[0] not in headings:
        return {}
    xs, ys = (labels.columns[headings[axis]] for axis in POINT)
    return {n: (as_decimal(xs[n]), as_decimal(ys[n])) for n in xs if n in ys}


def unplaced(labels: Labels) -> list[str]:
    """The rows that lack a cell which says where their object is."""
    headings = place_headings(labels.columns)
    if headings.keys() <= {OBJECT}:
        return list(labels.entries)
    columns = [labels.columns[heading] for heading in headings.values()]
    return [name for name in labels.entries if not all(name in cells for cells in columns)]


def with_places(labels: Labels, places: Iterable[tuple[str, Mapping[str, str] | None]]) -> Labels:
    """For an object that is no longer there, the place is None, and its name must do."""
    headings = place_headings(labels.columns)
    columns = {heading: dict(cells) for heading, cells in labels.columns.items()}
    for name, place in places:
        if place is None and (found := _NAME.fullmatch(name)):
            place = {k: v for k, v in zip((OBJECT, *POINT), found.groups()[1:], strict=True) if v}
        for role, text in (place or {}).items():
            columns.setdefault(headings.get(role, role), {})[name] = text
    return replace(labels, columns=columns)
