"""Outlines with classes, in the GeoJSON that QuPath reads and writes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping, shape

from mahavec.datasets.drawings import Drawing, Outline
from mahavec.datasets.outline_files import FROM_QUPATH
from mahavec.runtime.limits import NESTING, LimitError

# Before version 0.3, QuPath gave an object's kind as its id.
_OF_SINGLE_CELLS = (
    *("cell", "detection", "tile"),
    *("PathCellObject", "PathDetectionObject", "PathTileObject"),
)
_OF_OTHER_PROGRAMS = {"shapes": "LabelMe's", "categories": "COCO's", "_via_settings": "VIA's"}


def read_drawings(path: Path) -> list[Drawing]:
    """The annotations, without any single cells."""
    return _read(path, lambda features: [each for each in features if not _is_a_cell(each)])


def read_cells(path: Path) -> list[Drawing]:
    """The cells or detections. In a file that has none, each annotation is one."""
    return _read(path, lambda features: list(filter(_is_a_cell, features)) or features)


def _read(path: Path, choose: Callable[[list[Any]], list[Any]]) -> list[Drawing]:
    if not (text := path.read_bytes()).strip():
        raise ValueError(f"{path} is empty. {FROM_QUPATH}")
    try:
        content = json.loads(text)
    except RecursionError:
        raise LimitError(f"{path} is nested too deeply to be GeoJSON. {FROM_QUPATH}") from None
    except ValueError as error:
        raise ValueError(f"{path} is cut short, or is not JSON ({error}). {FROM_QUPATH}") from None
    try:
        with np.errstate(invalid="ignore"):  # A vertex that is no number is refused later.
            return list(map(_drawing, choose(list(_features(content, path)))))
    except LimitError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as e:
        keys = content if isinstance(content, dict) else ()
        if kind := next((name for key, name in _OF_OTHER_PROGRAMS.items() if key in keys), None):
            cause = f"is {kind} JSON, which mahavec does not read. Convert it to a label image."
        elif b"NaN" in text:
            cause = "has a vertex that is NaN. Remove that outline."
        else:
            cause = f"is JSON, but not GeoJSON with features ({e!r}). {FROM_QUPATH}"
        raise ValueError(f"{path} {cause}") from None


def _features(content: Any, path: Path, level: int = 0) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a list or a single feature, and may nest one in another."""
    NESTING.check(level, path)
    if isinstance(content, list) or content["type"] == "FeatureCollection":
        children = content if isinstance(content, list) else content["features"]
    else:
        properties = content.get("properties") or {}
        if properties.get("objectType") != "root":
            yield content
        children = properties.get("childObjects", [])
    for each in children:
        yield from _features(each, path, level + 1)


def _is_a_cell(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return kind in _OF_SINGLE_CELLS


def _drawing(feature: dict[str, Any]) -> Drawing:
    given = (feature.get("properties") or {}).get("classification") or {}
    name = (
        given if isinstance(given, str) else given.get("name") or ": ".join(given.get("names", ()))
    )
    if not (geometry := feature["geometry"]):
        return Drawing(str(name), None)
    plane = geometry.get("plane") or {}
    return Drawing(str(name), shape(geometry), int(plane.get("z", 0)), int(plane.get("t", 0)))


def feature(outline: Outline, colour: Sequence[int], kind: str = "annotation") -> dict[str, Any]:
    classification = {"name": outline.label, "color": list(colour)}
    return {
        "type": "Feature",
        "geometry": mapping(outline.polygon),
        "properties": {"objectType": kind, "classification": classification},
    }


def geojson_bytes(features: Iterable[dict[str, Any]]) -> bytes:
    return json.dumps({"type": "FeatureCollection", "features": list(features)}).encode()
