"""Outlines with classes, in the GeoJSON that QuPath reads and writes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import shapely
from shapely.geometry import mapping, shape

from mahavec.exceptions import warn
from mahavec.runtime.limits import TABLE_BYTES
from mahavec.runtime.text import counted

SUFFIXES = (".geojson", ".json")
_OF_SINGLE_CELLS = ("cell", "detection", "tile")
_ONLY_A_FRAME = "Region*"  # QuPath's class for the part of a scan that is being worked on.
_EXPORT = "In QuPath, choose File, Export objects as GeoJSON."


class Outline(NamedTuple):
    label: str
    polygon: Any


def read_outlines(path: Path) -> list[Outline]:
    """The areas that have a class. Each part of a multipolygon is one."""
    TABLE_BYTES.check(path.stat().st_size, path)
    try:
        found = [
            (_class_of(properties), _polygons(feature["geometry"]))
            for feature in _features(json.loads(path.read_bytes()))
            for properties in [feature.get("properties") or {}]
            if properties.get("objectType", properties.get("object_type")) not in _OF_SINGLE_CELLS
        ]
    except (
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        shapely.errors.ShapelyError,
    ) as error:
        raise ValueError(f"{path} is damaged, or is not GeoJSON ({error}). {_EXPORT}") from None
    if unnamed := sum(not label for label, _ in found):
        warn(
            f"{path}: {counted(unnamed, 'annotation')} without a class left out. Set the class of "
            "each in QuPath; a name is not enough."
        )
    if flat := sum(bool(label) and not polygons for label, polygons in found):
        warn(
            f"{path}: {counted(flat, 'annotation')} left out, since points and lines have no area."
        )
    return [
        Outline(label, polygon)
        for label, polygons in found
        if label and label != _ONLY_A_FRAME
        for polygon in polygons
    ]


def _features(content: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a list or a single feature, and may nest one in another."""
    if isinstance(content, list) or content["type"] == "FeatureCollection":
        for each in content if isinstance(content, list) else content["features"]:
            yield from _features(each)
        return
    properties = content.get("properties") or {}
    if properties.get("objectType") != "root":
        yield content
    yield from _features(properties.get("childObjects", []))


def _class_of(properties: dict[str, Any]) -> str:
    given = properties.get("classification") or {}
    name = (
        given if isinstance(given, str) else given.get("name") or ": ".join(given.get("names", ()))
    )
    return normalize("NFC", str(name).strip())


def _polygons(geometry: Any) -> list[Any]:
    """A line that was drawn by hand may cross itself."""
    mended = shapely.make_valid(shape(geometry)) if geometry else None
    return [part for part in shapely.get_parts(shapely.get_parts(mended)) if part.area]


def feature(outline: Outline, colour: Sequence[int]) -> dict[str, Any]:
    classification = {"name": outline.label, "color": list(colour)}
    return {
        "type": "Feature",
        "geometry": mapping(outline.polygon),
        "properties": {"objectType": "annotation", "classification": classification},
    }
