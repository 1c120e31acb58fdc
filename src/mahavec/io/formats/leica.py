"""Leica's LIF. Each image of the project is a scene, and so is each field of a tile scan."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.raster import UnusableImageError
from mahavec.io.scenes import NAME, RecordedMetadata, Scene
from mahavec.io.units import Spacing

_FIELD = "M"


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(liffile.LifFile(path))
    return [
        partial(_scene, image, field)
        for image in file.images
        for field in range(image.sizes.get(_FIELD, 1))
    ]


def origins(path: Path) -> list[dict[str, str]]:
    with liffile.LifFile(path) as file:
        return [
            {NAME: image.path} for image in file.images for _ in range(image.sizes.get(_FIELD, 1))
        ]


def _scene(image: Any, field: int) -> Scene:
    sizes, within = image.sizes, tuple(image.frames.frame_dims)
    if within[:2] != ("Y", "X"):
        raise UnusableImageError(
            f"its image {image.name} is a scan along {', '.join(sizes)}, and no field of view. "
            "Export the planes that you need from LAS X, as TIFF."
        )
    stacked = {axis: n for axis, n in sizes.items() if axis not in (*within, "C", _FIELD)}
    channels = [{"C": n} for n in range(sizes["C"])] if "C" in sizes else [{}]

    def plane(number: int) -> Array:
        indices = np.unravel_index(number, [*stacked.values()] or [1])
        place = {axis: int(index) for axis, index in zip(stacked, indices, strict=False)}
        place |= {_FIELD: field} if _FIELD in sizes else {}
        return np.dstack([image.frame(**place, **channel) for channel in channels])

    depths = image.xml_element.findall("./Data/Image/ImageDescription/Channels/ChannelDescription")
    bits = max((int(each.get("Resolution", 0)) for each in depths), default=0)
    sides = (image.coords.get(axis, ()) for axis in "XY")
    width, height = (abs(float(each[1] - each[0])) if len(each) > 1 else None for each in sides)
    shape = (sizes["Y"], sizes["X"], len(channels) * sizes.get("S", 1))
    names = tuple(map(str, image.coords.get("C", ())))
    recorded = RecordedMetadata(
        Spacing.of(width, height, "m"), bits, rgb="S" in sizes, channel_names=names
    )
    return Scene.of_planes(shape, math.prod(stacked.values()), plane, recorded)
