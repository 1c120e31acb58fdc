"""Zeiss's CZI. The tiles of a mosaic are joined, as the library lays them."""

import math
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pylibCZIrw import czi

from mahavec.core.arrays import Array
from mahavec.io.raster import Box
from mahavec.io.scenes import Grid, Recorded, Scene
from mahavec.io.units import in_micrometres

_CHUNK = (2048, 2048)  # The library reads any rectangle. This is about a camera's frame.


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(czi.open_czi(str(path)))
    rectangles = file.scenes_bounding_rectangle_no_pyramid
    scenes = sorted(rectangles.items()) or [(None, file.total_bounding_rectangle_no_pyramid)]
    return [partial(_scene, file, number, rectangle) for number, rectangle in scenes]


def _scene(file: Any, scene: int | None, rectangle: Any) -> Scene:
    axes = {name: range(*ends) for name, ends in file.total_bounding_box_no_pyramid.items()}
    stacked = {name: along for name, along in axes.items() if name not in "XYC"}
    lengths, lock = [len(along) for along in stacked.values()], threading.Lock()
    in_colour = {channel: "Bgr" in kind for channel, kind in file.pixel_types.items()}

    def read(plane: int, box: Box) -> Array:
        indices = zip(stacked.items(), np.unravel_index(plane, lengths), strict=True)
        place = {name: along[index] for (name, along), index in indices}
        region = (rectangle.x + box.left, rectangle.y + box.top, box.width, box.height)
        with lock:
            # Where a mosaic has no tile, a bright field is white and a dark field black.
            channels = [
                file.read(
                    region,
                    place | {"C": channel},
                    scene,
                    background_pixel=czi.Color(*[float(is_colour)] * 3),
                )
                for channel, is_colour in in_colour.items()
            ]
        return np.concatenate([each[..., ::-1] for each in channels], axis=2)

    shape = (rectangle.h, rectangle.w, sum(3 if each else 1 for each in in_colour.values()))
    metadata = file.metadata["ImageDocument"]["Metadata"]
    is_rgb, names = all(in_colour.values()), _channel_names(metadata)
    recorded = Recorded(_pixel_size(metadata), _bits(metadata), is_rgb, channel_names=names)
    return Scene([Grid(shape, _CHUNK, read)], math.prod(lengths), recorded)


def _pixel_size(metadata: Any) -> float | None:
    with suppress(LookupError, TypeError, ValueError):
        for distance in _listed(metadata["Scaling"]["Items"]["Distance"]):
            if distance["@Id"] == "X":
                return in_micrometres(float(distance["Value"]), "m")
    return None


def _bits(metadata: Any) -> int | None:
    with suppress(LookupError, TypeError, ValueError):
        return int(metadata["Information"]["Image"]["ComponentBitCount"])
    return None


def _channel_names(metadata: Any) -> tuple[str, ...]:
    with suppress(LookupError, TypeError):
        channels = metadata["Information"]["Image"]["Dimensions"]["Channels"]["Channel"]
        return tuple(str(channel["@Name"]) for channel in _listed(channels))
    return ()


def _listed(elements: Any) -> list[Any]:
    """The library gives an element that occurs once by itself."""
    return elements if isinstance(elements, list) else [elements]
