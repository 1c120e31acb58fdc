"""OME-Zarr, up to version 0.5. Each image of a collection, or field of a plate, is a scene."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from mahavec.core.arrays import Array
from mahavec.io.raster import Box, UnusableImageError
from mahavec.io.scenes import (
    NAME,
    SIDE_PICTURE,
    SIDE_PICTURE_NAME,
    WELL,
    Grid,
    RecordedMetadata,
    Scene,
)
from mahavec.io.stacks import check_sparsity
from mahavec.io.units import Spacing, in_micrometres
from mahavec.runtime.limits import CHANNELS, NESTING, PAGES, PIXELS, SMALL_CHUNKS, SPARSITY
from mahavec.runtime.text import in_numerical_order

_SMALL_CHUNK = 1024


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    if not (places := _places(path)):
        raise UnusableImageError(
            "it is a Zarr store without OME's multiscales, so its axes are unknown. Save it as "
            "OME-Zarr."
        )
    return [partial(_scene, path, place) for place in places]


def origins(path: Path) -> list[dict[str, str]]:
    """In a plate, each field lies in the group of its well."""
    if "plate" in _attributes(zarr.open(path, mode="r")):
        return [{WELL: f"{path.stem}/{place.rpartition('/')[0]}"} for place in _places(path)]
    groups = (zarr.open(path, path=place, mode="r") for place in _places(path))
    names = (str(_attributes(group)["multiscales"][0].get("name", "")) for group in groups)
    return [
        {NAME: name, SIDE_PICTURE: name if SIDE_PICTURE_NAME.fullmatch(name) else ""}
        for name in names
    ]


def _places(path: Path) -> list[str]:
    """Where the images lie. A plate is searched again only if a well or a row has changed."""
    folders = [path, *path.glob("*/"), *path.glob("*/*/")]
    return _search(path.absolute(), sum(folder.stat().st_mtime_ns for folder in folders))


@lru_cache
def _search(path: Path, _version: int) -> list[str]:
    found = _images(zarr.open(path, mode="r"), count(1))
    return [node.path for node in found]


def _attributes(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _images(node: Any, n_empty: Iterator[int]) -> Iterator[Any]:
    """Links may lead in a circle, so the groups without an image are counted."""
    NESTING.check(node.path.count("/"))
    if "multiscales" in _attributes(node):
        yield node
    elif isinstance(node, zarr.Group):
        PAGES.check(next(n_empty))
        for _, child in sorted(node.groups(), key=lambda pair: in_numerical_order(pair[0])):
            yield from _images(child, n_empty)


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
    scales = [
        step["scale"]
        for part in (image["datasets"][0], image)
        for step in part.get("coordinateTransformations", ())
        if "scale" in step
    ]
    width, height = (
        in_micrometres(math.prod(each[n] for each in scales), axes[n].get("unit", ""))
        for n in map(names.index, "xy")
    )
    CHANNELS.check(lengths.get("c", 1))
    _check_chunks(arrays[0], path / arrays[0].path)
    channels = _attributes(group).get("omero", {}).get("channels", ())
    recorded = RecordedMetadata(
        Spacing.of(width, height) if scales else Spacing(),
        rgb=lengths.get("c") == 3 and arrays[0].dtype == np.uint8,
        channel_names=tuple(str(channel.get("label", "")) for channel in channels),
    )
    n_planes = math.prod(arrays[0].shape[n] for n in stacked)
    return Scene([_grid(level, names) for level in levels], n_planes, recorded)


def _check_chunks(array: Any, folder: Path) -> None:
    """Each chunk takes time, however small it is, and even if it is absent."""
    if math.prod(array.chunks) < _SMALL_CHUNK:
        SMALL_CHUNKS.check(array.nchunks)
    a_file = math.prod(array.shards or array.chunks)
    if array.size > PIXELS.default:
        files = (each for each in folder.rglob("[0-9c]*") if each.is_file())
        enough = math.ceil(array.size / a_file / max(SPARSITY.value, 1)) + 1
        check_sparsity(array.size, a_file * len(list(islice(files, enough))))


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
