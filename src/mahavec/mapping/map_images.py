"""A map as OME-TIFF images, which Fiji and napari open at the scan's scale."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import tifffile

from mahavec.core.arrays import Array
from mahavec.io.units import Spacing
from mahavec.runtime.text import printable

_MICROMETRES_A_CENTIMETRE = 1e4
_MOST_DOTS = 2**32 - 1  # A TIFF's resolution is a fraction of two such integers.


def classes_tiff(
    name: str, values: Array, labels: Sequence[str], colours: Array, spacing: Spacing
) -> bytes:
    """The stored values are the classes' numbers. A palette shows them in the map's colours."""
    key = "; ".join(f"{n} = {printable(label)}" for n, label in enumerate(labels, 1))
    palette = None
    if values.dtype == np.uint8:
        palette = np.zeros((3, 256), np.uint16)
        palette[:, 1 : len(colours) + 1] = 257 * colours.T.astype(np.uint16)
    return _tiff(name, values, spacing, f"0 = not mapped; {key}", palette)


def novelty_tiff(name: str, values: Array, spacing: Spacing) -> bytes:
    return _tiff(name, values, spacing, "Novelty. A usual good tile has about 1.", None)


def _tiff(name: str, values: Array, spacing: Spacing, meaning: str, palette: Array | None) -> bytes:
    metadata: dict[str, Any] = {"axes": "YX", "Name": name, "Description": meaning}
    options: dict[str, Any] = {"photometric": "minisblack" if palette is None else "palette"}
    if width := spacing.pixel_size:
        sides = (width, width * spacing.aspect)
        metadata |= dict(zip(("PhysicalSizeX", "PhysicalSizeY"), sides, strict=True))
        # ImageJ reads the scale from the plain tags.
        if max(dots := [_MICROMETRES_A_CENTIMETRE / side for side in sides]) < _MOST_DOTS:
            options |= {"resolution": tuple(dots), "resolutionunit": "centimeter"}
    content = io.BytesIO()
    tifffile.imwrite(
        content,
        values,
        ome=True,
        metadata=metadata,
        colormap=palette,
        compression="zlib",
        **options,
    )
    return content.getvalue()
