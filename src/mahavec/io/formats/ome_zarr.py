"""OME-Zarr, up to version 0.5. Each image of a collection, or field of a plate, is a scene."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from mahavec.core.arrays import Array
from mahavec.io.raster import Box, UnusableImageError
from mahavec.io.scenes import WELL, Grid, Recorded, Scene
from mahavec.io.units import in_micrometres
from mahavec.runtime.limits import PIXELS


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    if not (places := _places(path)):
        raise UnusableImageError(
            "it is a Zarr store without OME's multiscales, so its axes are unknown. Save it as "
            "OME-Zarr."
        )
    return [partial(_scene, path, place) for place in places]


def origins(path: Path) -> list[dict[str, str]]:
    """In a plate, each field lies in the group of its well."""
    if "plate" not in _attributes(zarr.open(path, mode="r")):
        return []
    return [{WELL: f"{path.stem}/{place.rpartition('/')[0]}"} for place in _places(path)]


def _places(path: Path) -> list[str]:
    """Where the images lie. A plate is searched again only if a well or a row has changed."""
    folders = [path, *path.glob("*/"), *path.glob("*/*/")]
    return _search(path.absolute(), sum(folder.stat().st_mtime_ns for folder in folders))


@lru_cache
def _search(path: Path, _version: int) -> list[str]:
    return [node.path for node in _images(zarr.open(path, mode="r"))]


def _attributes(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _images(node: Any) -> Iterator[Any]:
    if "multiscales" in _attributes(node):
        yield node
    elif isinstance(node, zarr.Group):
        for _, child in sorted(node.groups(), key=lambda pair: _in_numerical_order(pair[0])):
            yield from _images(child)


def _in_numerical_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _scene(path: Path, place: str) -> Scene:
    group: Any = zarr.open(path, path=place, mode="r")
    image = _attributes(group)["multiscales"][0]
    arrays = [group[dataset["path"]] for dataset in image["datasets"]]
    given = image.get("axes", "tczyx"[-arrays[0].ndim :])  # Early versions give names, or nothing.
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in given]
    names = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in axes]
    lengths = dict(zip(names, arrays[0].shape, strict=True))
    # Where the levels of a volume have fewer planes, they are other planes.
    stacked = [n for n, name in enumerate(names) if name not in ("y", "x", "c")]
    levels = [a for a in arrays if all(a.shape[n] == arrays[0].shape[n] for n in stacked)]
    steps = [
        step["scale"][names.index("x")]
        for part in (image["datasets"][0], image)
        for step in part.get("coordinateTransformations", ())
        if "scale" in step
    ]
    unit = axes[names.index("x")].get("unit", "")
    size = in_micrometres(math.prod(steps), unit) if steps else None
    channels = _attributes(group).get("omero", {}).get("channels", ())
    recorded = Recorded(
        size,
        rgb=lengths.get("c") == 3 and arrays[0].dtype == np.uint8,
        channel_names=tuple(str(channel.get("label", "")) for channel in channels),
    )
    n_planes = math.prod(arrays[0].shape[n] for n in stacked)
    return Scene([_grid(level, names) for level in levels], n_planes, recorded)


def _grid(array: Any, names: list[str]) -> Grid:
    lengths, chunks = (dict(zip(names, each, strict=True)) for each in (array.shape, array.chunks))
    PIXELS.check(math.prod(n for name, n in chunks.items() if name != "c"), "one of its chunks")
    stacked = [name for name in names if name not in ("y", "x", "c")]
    kept = [name for name in names if name not in stacked]

    def read(plane: int, box: Box) -> Array:
        indices = np.unravel_index(plane, [lengths[name] for name in stacked] or [1])
        place: dict[str, Any] = dict(zip(stacked, map(int, indices), strict=False))
        place["y"] = slice(box.top, box.top + box.height)
        place["x"] = slice(box.left, box.left + box.width)
        values = array[tuple(place.get(name, slice(None)) for name in names)]
        return np.atleast_3d(values.transpose([kept.index(n) for n in "yxc" if n in kept]))

    return Grid((lengths["y"], lengths["x"], lengths.get("c", 1)), (chunks["y"], chunks["x"]), read)
