"""A map as OME-TIFF images, which Fiji and napari open at the scan's scale."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from mahavec.core.arrays import Array
from mahavec.io.units import Spacing
from mahavec.runtime.files import atomic_write
from mahavec.runtime.text import printable

_MICROMETRES_A_CENTIMETRE = 1e4
_MOST_DOTS = 2**32 - 1  # A TIFF's resolution is a fraction of two such integers.


def write_classes(
    path: Path, values: Array, labels: Sequence[str], colours: Array, spacing: Spacing
) -> None:
    """The stored values are the classes' numbers. A palette shows them in the map's colours."""
    key = "; ".join(f"{n} = {printable(label)}" for n, label in enumerate(labels, 1))
    palette = None
    if values.dtype == np.uint8:
        palette = np.zeros((3, 256), np.uint16)
        palette[:, 1 : len(colours) + 1] = 257 * colours.T.astype(np.uint16)
    _write(path, values, spacing, f"0 = not mapped; {key}", palette)


def write_novelty(path: Path, values: Array, spacing: Spacing) -> None:
    _write(path, values, spacing, "Novelty. A usual good tile has about 1.", None)


def _write(
    path: Path, values: Array, spacing: Spacing, meaning: str, palette: Array | None
) -> None:
    metadata: dict[str, Any] = {"axes": "YX", "Name": path.name, "Description": meaning}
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
    with atomic_write(path) as stream:
        stream.write(content.getbuffer())
