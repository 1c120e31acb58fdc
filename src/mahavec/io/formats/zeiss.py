"""Zeiss's CZI. The tiles of a mosaic are joined, as the library lays them."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pylibCZIrw import czi

from mahavec.core.arrays import Array
from mahavec.io.raster import FORMAT_2, Box
from mahavec.io.scenes import Grid, RecordedMetadata, Scene
from mahavec.io.stacks import check_sparsity
from mahavec.io.units import Spacing

_CHUNK = (2048, 2048)  # The library reads any rectangle. This is about a camera's frame.


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(czi.open_czi(str(path)))
    rectangles = file.scenes_bounding_rectangle_no_pyramid
    scenes = sorted(rectangles.items()) or [(None, file.total_bounding_rectangle_no_pyramid)]
    return [partial(_scene, file, number, rectangle) for number, rectangle in scenes]


def _scene(file: Any, scene: int | None, rectangle: Any) -> Scene:
    axes, in_colour, n_stored = _survey(file, scene)
    stacked = {name: along for name, along in axes.items() if name not in "CS"}
    lengths, lock = [len(along) for along in stacked.values()], threading.Lock()
    n_claimed = rectangle.w * rectangle.h * math.prod(lengths) * len(in_colour)
    check_sparsity(n_claimed, n_stored)
    metadata = file.metadata["ImageDocument"]["Metadata"]
    bits = _bits(metadata)

    def channel(number: int, place: dict[str, int], region: tuple[int, ...]) -> Array:
        """Where a mosaic has no tile, a bright field is white and a dark field black."""
        kind = file.get_channel_pixel_type(number)
        white = min((2 ** (bits or 16) - 0.75) / 65535, 1) if kind == "Bgr48" else 1
        gap = czi.Color(*[white * float(in_colour[number])] * 3)
        values = file.read(region, place | {"C": number}, scene, None, kind, gap)
        return np.asarray(values[..., ::-1])

    def read(plane: int, box: Box) -> Array:
        indices = zip(stacked.items(), np.unravel_index(plane, lengths or [1]), strict=False)
        place = {name: along[index] for (name, along), index in indices}
        region = (rectangle.x + box.left, rectangle.y + box.top, box.width, box.height)
        with lock:
            return np.concatenate([channel(n, place, region) for n in in_colour], axis=2)

    shape = (rectangle.h, rectangle.w, sum(3 if each else 1 for each in in_colour.values()))
    is_rgb, names = all(in_colour.values()), _channel_names(metadata)
    had_bright_gaps = is_rgb and bits not in (None, 8, 16) and n_stored != n_claimed
    recorded = RecordedMetadata(
        _spacing(metadata), bits, is_rgb, names, FORMAT_2 if had_bright_gaps else 0
    )
    return Scene([Grid(shape, _CHUNK, read)], math.prod(lengths), recorded)


def _survey(file: Any, scene: int | None) -> tuple[dict[str, list[int]], dict[int, bool], int]:
    """The indices along each axis, whether each channel is in colour, and the pixels stored.

    The library's own summary counts every axis from 0, and a file's may start anywhere.
    """
    indices, in_colour, areas = defaultdict[str, set[int]](set), {}, []

    def note(_: int, block: Any) -> bool:
        for name, index in (place := block.coordinate.to_dict()).items():
            indices[name].add(index)
        in_colour[place.get("C", 0)] = "Bgr" in block.pixelType.name
        areas.append(block.logicalRect.w * block.logicalRect.h)
        return True

    file.enumerate_subblocks_subset(note, None if scene is None else {"S": scene}, None, True)
    order = dict.fromkeys([*file.total_bounding_box_no_pyramid, *indices])
    axes = {name: sorted(indices[name]) for name in order if name in indices}
    return axes, dict(sorted(in_colour.items())), sum(areas)


def _spacing(metadata: Any) -> Spacing:
    with suppress(LookupError, TypeError, ValueError):
        sides = {d["@Id"]: d["Value"] for d in _listed(metadata["Scaling"]["Items"]["Distance"])}
        return Spacing.of(float(sides["X"]), float(sides.get("Y") or 0), "m")
    return Spacing()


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
