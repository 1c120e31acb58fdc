"""Outlines in the XML of ASAP, and in that of ImageScope, which HALO writes too."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from mahavec.core.arrays import Float64Array
from mahavec.datasets.drawings import Drawing, ellipse_in, line_of, polygon_of

_AREAS_OF_ASAP, _POINTS_OF_ASAP = ("polygon", "rectangle", "spline"), ("dot", "pointset")
_POLYGON, _RECTANGLE, _ELLIPSE = ("0", "polygon"), ("1", "rectangle"), ("2", "ellipse")


def read_drawings(path: Path) -> list[Drawing]:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag == "ASAP_Annotations":
            return list(map(_of_asap, root.iter("Annotation")))
        if root.tag == "Annotations":
            return [each for layer in root.findall("Annotation") for each in _of_a_layer(layer)]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(
            f"{path} is cut short, or is not the XML of ASAP or ImageScope ({error}). Save the "
            "annotations again."
        ) from None
    kind = "Pascal VOC's XML" if root.tag == "annotation" else f"XML with the root <{root.tag}>"
    raise ValueError(
        f"{path} is {kind}, and mahavec reads only that of ASAP and ImageScope. Convert it to "
        "GeoJSON, or to a label image."
    )


def _of_asap(annotation: Element) -> Drawing:
    group = annotation.get("PartOfGroup", "None")
    vertices = sorted(annotation.iter("Coordinate"), key=lambda each: int(each.get("Order", 0)))
    kind, label = annotation.get("Type", "polygon").lower(), "" if group == "None" else group
    if kind in _POINTS_OF_ASAP:
        return Drawing(label, line_of(_points(vertices), is_joined=False))
    return Drawing(label, polygon_of(_points(vertices)) if kind in _AREAS_OF_ASAP else None)


def _of_a_layer(layer: Element) -> Iterator[Drawing]:
    """A layer is a class. What its negative pen has drawn is cut from the larger regions."""
    regions = [(region, _shape_of(region)) for region in layer.findall("Regions/Region")]
    holes = [shape for region, shape in regions if shape and region.get("NegativeROA") == "1"]
    tree = shapely.STRtree(holes)
    areas = [(region, shape) for region, shape in regions if region.get("NegativeROA") != "1"]
    # A text that only some regions have is a comment.
    has_texts = all(region.get("Text") for region, shape in areas if shape)
    for region, shape in areas:
        label = layer.get("Name") or (has_texts and region.get("Text"))
        own = [holes[n] for n in tree.query(shape) if holes[n].area < shape.area]
        yield Drawing(label or f"Layer {layer.get('Id', 1)}", shape, holes=own)


def _shape_of(region: Element) -> Any:
    """An ellipse is given by two corners of its box, and a rectangle may be."""
    points, kind = _points(region.findall("Vertices/*")), region.get("Type", "0").lower()
    if kind in _RECTANGLE and len(points) == 2:
        return polygon_of(
            [points[0], (points[1, 0], points[0, 1]), points[1], (points[0, 0], points[1, 1])]
        )
    if kind in _ELLIPSE and len(points) > 1:
        return ellipse_in(points)
    return polygon_of(points) if kind in _POLYGON + _RECTANGLE else None


def _points(vertices: Iterable[Element]) -> Float64Array:
    """These programs write the decimal mark of their computer's language."""
    numbers = [float(each.attrib[axis].replace(",", ".")) for each in vertices for axis in "XY"]
    return np.reshape(numbers, (-1, 2))
