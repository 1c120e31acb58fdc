"""A map as OME-TIFF images, which Fiji and napari open at the scan's scale."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import tifffile

from mahavec.core.arrays import Array
from mahavec.io.units import Spacing
from mahavec.mapping.map_layer import PackedImage
from mahavec.runtime.text import printable

_MICROMETRES_A_CENTIMETRE = 1e4
_MOST_DOTS = 2**32 - 1  # A TIFF's resolution is a fraction of two such integers.
_TILE = 512


def classes_tiff(
    name: str,
    values: Array,
    labels: Sequence[str],
    colours: Array,
    spacing: Spacing,
    finest: PackedImage | None = None,
) -> bytes:
    """The stored values are the classes' numbers. A palette shows them in the map's colours.

    With the `finest` image, which has the `spacing`, the values are a pyramid's second level.
    """
    key = "; ".join(f"{n} = {printable(label)}" for n, label in enumerate(labels, 1))
    palette = None
    if values.dtype == np.uint8:
        palette = np.zeros((3, 256), np.uint16)
        palette[:, 1 : len(colours) + 1] = 257 * colours.T.astype(np.uint16)
    return _tiff(name, values, spacing, f"0 = not mapped; {key}", palette, finest)


def novelty_tiff(name: str, values: Array, spacing: Spacing) -> bytes:
    return _tiff(name, values, spacing, "Novelty. The worst places of a good image have about 1.")


def _tiff(
    name: str,
    values: Array,
    spacing: Spacing,
    meaning: str,
    palette: Array | None = None,
    finest: PackedImage | None = None,
) -> bytes:
    metadata: dict[str, Any] = {"axes": "YX", "Name": name, "Description": meaning}
    options: dict[str, Any] = {"metadata": metadata}
    shades: dict[str, Any] = {"colormap": palette, "compression": "zlib"}
    shades["photometric"] = "minisblack" if palette is None else "palette"
    if width := spacing.pixel_size:
        sides = (width, width * spacing.aspect)
        metadata |= dict(zip(("PhysicalSizeX", "PhysicalSizeY"), sides, strict=True))
        # ImageJ reads the scale from the plain tags.
        if max(dots := [_MICROMETRES_A_CENTIMETRE / side for side in sides]) < _MOST_DOTS:
            options |= {"resolution": tuple(dots), "resolutionunit": "centimeter"}
    content = io.BytesIO()
    with tifffile.TiffWriter(content, ome=True) as tiff:
        if finest is None:
            tiff.write(values, **shades, **options)
        else:
            shades["tile"] = (_TILE, _TILE)
            options |= {"shape": finest.shape, "dtype": np.uint8, "subifds": 1}
            tiff.write(finest.tiles(_TILE), **shades, **options)
            tiff.write(values, subfiletype=1, **shades)
    return content.getvalue()
