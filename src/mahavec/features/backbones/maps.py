"""Images to a backbone's maps: sizing, the cache, and batches."""

import hashlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image

from mahavec._source import source_digest
from mahavec.core.arrays import Float32Array
from mahavec.exceptions import collected_warnings, warn
from mahavec.features.backbones.backbone import POOLED, Backbone, Normalization
from mahavec.features.poses import middle_of, posed, unposed
from mahavec.io.pixels import resize
from mahavec.runtime.cache import Cache, cache_key
from mahavec.runtime.devices import in_batches, library_of
from mahavec.runtime.limits import PIXELS

# Attention grows with the square of the area, so larger images pass in windows.
_LONGEST_WINDOW = 1120
_WINDOW_STEP = 32  # The stride of most CNNs' last map.
Maps = dict[str, Float32Array]


class Input(NamedTuple):
    pixels: Float32Array  # Sized, but not yet normalised.
    extent: tuple[int, int]  # The height and width that it covers in the image.


class ImageMaps(NamedTuple):
    views: list[Maps]  # Of the image, or else of each of its channels.
    extent: tuple[int, int]


def scaled_shape(shape: Sequence[int], factor: float, patch: int) -> tuple[int, int]:
    height, width = (patch * max(1, round(side * factor / patch)) for side in shape)
    return height, width


def channel_views(pixels: Float32Array, wanted: int) -> list[Float32Array]:
    """The image itself if the network takes it, and otherwise each channel alone, as grey."""
    found = np.atleast_3d(pixels).shape[2]
    if found in (1, wanted) or (found, wanted) == (2, 3):
        return [pixels]
    return list(np.moveaxis(pixels, 2, 0))


def normalised(pixels: Float32Array, normalization: Normalization) -> Float32Array:
    pixels, (mean, deviation) = np.atleast_3d(pixels), np.array(normalization, np.float32)
    if pixels.shape[2] == 2 and len(mean) == 3:  # They are shown as red and green.
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)])
    return np.asarray((pixels - mean) / deviation)


def sized(pixels: Float32Array, factor: float | None, patch: int) -> Input:
    """Whole patches: by rounding if the image is scaled anyway, and otherwise by a cut."""
    shape = pixels.shape[:2]
    if factor is not None:
        height, width = scaled_shape(shape, factor, patch)
        PIXELS.check(height * width, "the scaled image")
        return Input(resize(pixels, height, width, Image.Resampling.BICUBIC), shape)
    height, width = (max(patch, side - side % patch) for side in shape)
    cut = pixels[:height, :width]
    if cut.shape[:2] != (height, width):
        padding = [(0, height - cut.shape[0]), (0, width - cut.shape[1]), (0, 0)]
        return Input(np.pad(cut, padding[: cut.ndim], "edge"), cut.shape[:2])
    return Input(cut, (height, width))


class FeatureMaps:
    """Gives images' layers at one scale and pose, from the cache or else from the network."""

    def __init__(
        self,
        backbone: Backbone,
        normalization: Sequence[Sequence[float]],
        size: int | None,
        scale: float,
        crop: float,
        pose: int,
        cache: Cache,
        batch_size: int,
    ) -> None:
        self.needed = set[str]()
        self.for_later = set[str]()  # Layers to put into the cache, since the network runs anyway.
        self._size, self._scale = size, scale
        self._backbone, self._cache, self._batch_size = backbone, cache, batch_size
        self._normalization, self._crop, self._pose = normalization, crop, pose
        code = source_digest("features/backbones/*.py")
        self._key = cache_key(code, backbone.key, np.array(normalization, float).tolist())

    def maps(self, images: Sequence[Float32Array]) -> list[ImageMaps]:
        inputs = [self._sized(middle_of(pixels, self._crop)) for pixels in images]
        by_image = [channel_views(each.pixels, len(self._normalization[0])) for each in inputs]
        found = self._cached([posed(view, self._pose) for views in by_image for view in views])
        upright = ({name: unposed(m, self._pose) for name, m in maps.items()} for maps in found)
        return [
            ImageMaps([next(upright) for _ in views], each.extent)
            for views, each in zip(by_image, inputs, strict=True)
        ]

    def _sized(self, pixels: Float32Array) -> Input:
        size, area = self._size, pixels.shape[0] * pixels.shape[1]
        factor = self._scale * (size / math.sqrt(area) if size else 1)
        return sized(pixels, None if factor == 1 and not size else factor, self._backbone.patch)

    def _cached(self, images: Sequence[Float32Array]) -> list[Maps]:
        if self._backbone.on_device:  # The network is quicker than the way to the disk and back.
            return self._compute(images)
        keys = [self._key_of(pixels) for pixels in images]
        found = [self._read(key) for key in keys]
        missing = [index for index, maps in enumerate(found) if len(maps) < len(self.needed)]
        start = time.perf_counter()
        with collected_warnings() as warnings:
            computed = self._compute([images[index] for index in missing])
        warn(*warnings)
        said = np.frombuffer(json.dumps(warnings).encode(), np.uint8)  # A later run says it again.
        seconds = np.array([(time.perf_counter() - start) / max(len(missing), 1)])
        for index, maps in zip(missing, computed, strict=True):
            found[index] = maps
            for name, values in maps.items():
                entry = {"map": values, "seconds": seconds, "warnings": said}
                self._cache.write(cache_key(keys[index], name), "features", entry)
        return found

    def _key_of(self, pixels: Float32Array) -> str:
        digest = hashlib.sha256(f"{self._key}{pixels.shape}".encode())
        digest.update(np.ascontiguousarray(pixels).data)
        return digest.hexdigest()

    def _read(self, key: str) -> Maps:
        kept = {name: self._cache.read(cache_key(key, name), "features") for name in self.needed}
        whole = {name: arrays for name, arrays in kept.items() if arrays}
        if whole and len(whole) == len(kept):
            self._cache.count_saving(max(float(each["seconds"][0]) for each in whole.values()))
            warn(*json.loads(next(iter(whole.values()))["warnings"].tobytes()))
        return {name: arrays["map"] for name, arrays in whole.items()}

    def _compute(self, images: Sequence[Float32Array]) -> list[Maps]:
        step = math.lcm(self._backbone.patch, _WINDOW_STEP)
        layouts = [[_spans(side, step) for side in pixels.shape[:2]] for pixels in images]
        windows = [
            pixels[rows, columns]
            for pixels, (down, across) in zip(images, layouts, strict=True)
            for rows in down
            for columns in across
        ]
        parts = iter(self._run(windows))
        return [_joined([[next(parts) for _ in across] for _ in down]) for down, across in layouts]

    def _run(self, windows: Sequence[Float32Array]) -> list[Maps]:
        alike, found = defaultdict(list), dict[int, Maps]()
        for index, window in enumerate(windows):
            alike[window.shape[:2]].append(index)

        optional = set() if self._backbone.on_device else self.for_later

        def run(batch: Sequence[int]) -> dict[int, Maps]:
            pixels = np.stack([normalised(windows[n], self._normalization) for n in batch])
            maps = self._backbone.run(pixels, self.needed, optional)
            if absent := [name for name in self.needed if name not in maps]:
                raise ValueError(
                    f"The layer {absent[0]} gives no map or patch tokens, or never runs. "
                    "Choose another with layers."
                )
            return {n: {name: m[row] for name, m in maps.items()} for row, n in enumerate(batch)}

        for indices in alike.values():
            for some in in_batches(run, indices, self._batch_size):
                found |= some
        return [found[index] for index in range(len(windows))]


def _spans(side: int, step: int) -> list[slice]:
    count = -(-side // _LONGEST_WINDOW)
    edges = sorted({0, side, *(step * round(side * n / count / step) for n in range(1, count))})
    return [slice(first, last) for first, last in pairwise(edges)]


def _joined(windows: list[list[Maps]]) -> Maps:
    if len(windows) == len(windows[0]) == 1:
        return windows[0][0]
    xp = library_of(next(iter(windows[0][0].values())))
    maps = {
        name: xp.vstack([xp.hstack([each[name] for each in row]) for row in windows])
        for name in set.intersection(*(set(each) for row in windows for each in row))
    }
    if POOLED in maps:
        maps[POOLED] = maps[POOLED].mean(axis=(0, 1), keepdims=True)
    return maps
