"""An image that is too large for the memory, and is decoded region by region."""

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.chunks import Chunks
from mahavec.io.decoding import TIFF_SIGNATURES, read_raster
from mahavec.io.failures import decoding
from mahavec.io.formats.catalogue import format_of
from mahavec.io.interpretation import AUTOMATIC, LABELS
from mahavec.io.naming import file_of, has_file, split_scene
from mahavec.io.raster import THUMBNAIL_PIXELS, Box, ImageSource, Raster, finite
from mahavec.io.scenes import Scene
from mahavec.io.stacks import StackRule
from mahavec.runtime.diagnostics import Code, Diagnostic
from mahavec.runtime.files import PathLike, version_of
from mahavec.runtime.limits import PIXELS, LimitError

WHOLE_BYTES = 2**27  # An image that is no larger is quicker to read in one piece.
# An overview has at least the lesser of these, and at most four times as much.
_OVERVIEW_PIXELS, _OVERVIEW_BYTES = 2**23, 2**25
_BLOCK_BYTES = 2**24  # So much is decoded at once for a reduced view.
_PATCHES_A_SIDE, _PIXELS_DECODED_FOR_PATCHES = 32, 2**27
_DAMAGE_NAMED = 5


@dataclass(eq=False)
class Slide(ImageSource):
    """A window on an open file, which is all of it unless it was cropped."""

    name: str
    version: tuple[int, int]
    chunks: Chunks
    window: Box
    holds_labels: bool  # Their numbers must not be averaged, as a pyramid's may have been.
    order: Sequence[int] | None = None  # Of the file's channels.

    def __post_init__(self) -> None:
        example = self._ordered(self.chunks.example[:1, :1])
        self._channel_axis = example.shape[2:]
        self._describe_as(example)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.window.height, self.window.width, *self._channel_axis)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.chunks.example.dtype

    @property
    def pixel_bytes(self) -> int:
        return self.n_channels * self.dtype.itemsize

    def read_region(self, box: Box) -> Raster:
        return self._read(0, self.crop(box).window)

    def crop(self, box: Box) -> "Slide":
        left, top = self.window.left + box.left, self.window.top + box.top
        return replace(self, window=box._replace(left=left, top=top))

    def with_channels(self, order: Sequence[int]) -> "Slide":
        return replace(self, order=[self.order[n] for n in order] if self.order else order)

    def at_least(self, height: int, width: int) -> Raster:
        factor = min(self.shape[0] / height, self.shape[1] / width)
        if self.shape[0] * self.shape[1] <= 4 * _OVERVIEW_PIXELS:
            return self._reduced(factor, forgiving=False)
        fits = self.overview.shape[0] >= height and self.overview.shape[1] >= width
        return self.overview if fits else self._reduced(factor, forgiving=False)

    @cached_property
    def overview(self) -> Raster:
        pixels = min(_OVERVIEW_PIXELS, _OVERVIEW_BYTES / self.pixel_bytes)
        reduced = self._reduced(math.sqrt(self.shape[0] * self.shape[1] / pixels), forgiving=True)
        damage = [*self.chunks.damage][:_DAMAGE_NAMED]
        self.remarks += tuple(Diagnostic(Code.DAMAGED_TILE, (each,)) for each in damage)
        return reduced

    def thumbnail(self, most_pixels: int = THUMBNAIL_PIXELS) -> Raster:
        """Small patches at full resolution, side by side. A pyramid has lost the extreme values."""
        if self.shape[0] * self.shape[1] <= most_pixels:
            return self._read(0, self.window, forgiving=True)
        affordable = _PIXELS_DECODED_FOR_PATCHES // math.prod(self.chunks.scene.grids[0].chunk)
        count = max(2, min(_PATCHES_A_SIDE, math.isqrt(affordable), *self.shape[:2]))
        height, width = (max(1, min(math.isqrt(most_pixels), n) // count) for n in self.shape[:2])
        tops, lefts = (
            [(2 * n + 1) * (side - own) // (2 * count) for n in range(count)]
            for side, own in zip(self.shape, (height, width), strict=False)
        )
        boxes = [[self.crop(Box(x, y, width, height)).window for x in lefts] for y in tops]
        return _joined([[self._read(0, box, forgiving=True) for box in row] for row in boxes])

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.thumbnail().extremes

    def checksum(self) -> int:
        """A second reading would take too long, so this goes by the file's size and time."""
        return zlib.crc32(repr((self.window, self.white, self.version)).encode())

    def _read(self, level: int, box: Box, forgiving: bool = False) -> Raster:
        with decoding(self.name):
            raster = self._ordered(self.chunks.read(level, box, forgiving))
            return finite(replace(raster, white=self.white))

    def _ordered(self, raster: Raster) -> Raster:
        return raster.with_channels(self.order) if self.order else raster

    def _reduced(self, factor: float, forgiving: bool) -> Raster:
        """Reduced by at most `factor`: a level of the pyramid, and then means of whole pixels."""
        grids = self.chunks.scene.grids[: 1 if self.holds_labels else None]
        scales = [np.divide(grids[0].shape[1::-1], grid.shape[1::-1]) for grid in grids]
        # A level's sides are rounded, so that its scale may be a little over a whole number.
        usable = [n for n, scale in enumerate(scales) if not n or scale.max() <= 1.01 * factor]
        level = max(usable, key=lambda n: scales[n].max())
        limits = np.array(grids[level].shape[1::-1])
        start = np.minimum(np.rint(self.window[:2] / scales[level]).astype(int), limits - 1)
        size = np.clip(np.rint(self.window[2:] / scales[level]).astype(int), 1, limits - start)
        step = int(np.clip(factor / scales[level].max(), 1, size.min()))
        (left, top), (right, bottom) = start.tolist(), (start + size // step * step).tolist()
        most = min(_BLOCK_BYTES / self.pixel_bytes, PIXELS.value / -(-self.n_channels // 4))
        side = step * max(1, int(math.sqrt(most)) // step)

        def block(x: int, y: int) -> Raster:
            box = Box(x, y, min(side, right - x), min(side, bottom - y))
            raster = self._read(level, box, forgiving)
            if self.holds_labels or step == 1:
                return raster[step // 2 :: step, step // 2 :: step].copy()
            return _changed(raster, lambda values: _means(values, step))

        return _joined(
            [[block(x, y) for x in range(left, right, side)] for y in range(top, bottom, side)]
        )


def _changed(raster: Raster, change: Callable[[Array], Array]) -> Raster:
    alpha = None if raster.alpha is None else change(raster.alpha)
    return replace(raster, values=change(raster.values), alpha=alpha)


def _means(values: Array, step: int) -> Array:
    height, width = values.shape[0] // step, values.shape[1] // step
    rows = values.reshape(height, step, -1).sum(axis=1, dtype=np.float32)
    means = rows.reshape(height, width, step, *values.shape[2:]).sum(axis=2) / step**2
    return np.asarray(means if values.dtype.kind == "f" else np.rint(means), values.dtype)


def _joined(rows: Sequence[Sequence[Raster]]) -> Raster:
    def join(part: Callable[[Raster], Array]) -> Array:
        return np.concatenate([np.concatenate([*map(part, row)], axis=1) for row in rows])

    def opacity(each: Raster) -> Array:
        return np.full(each.shape[:2], each.white, each.dtype) if each.alpha is None else each.alpha

    is_opaque = all(each.alpha is None for row in rows for each in row)
    alpha = None if is_opaque else join(opacity)
    return replace(rows[0][0], values=join(lambda each: each.values), alpha=alpha)


def open_file(image: PathLike, stack: StackRule = None, read_as: str = AUTOMATIC) -> ImageSource:
    """A slide if it is large and stored in chunks, and otherwise all its values."""
    if slide := large_slide(image, stack, read_as):
        return slide
    try:
        return read_raster(image, stack, read_as)
    except ValueError as error:
        if error.__cause__ is not None:  # It is damaged, and its chunks can tell where.
            _name_damage(image, stack, read_as)
        raise


def large_slide(image: PathLike, stack: StackRule, read_as: str) -> Slide | None:
    with ExitStack() as closing:
        if (scene := _chunked_scene(image, read_as, closing)) is None:
            return None
        height, width, channels = scene.grids[0].shape
        if stack == "channels":
            channels *= scene.n_planes
        must = height * width * -(-channels // 4) > PIXELS.value
        if not must and height * width * channels < WHOLE_BYTES // 8:
            return None
        slide = _slide(image, scene, stack, read_as, closing)
    return slide if must or height * width * slide.pixel_bytes > WHOLE_BYTES else None


def _slide(
    image: PathLike, scene: Scene, stack: StackRule, read_as: str, closing: ExitStack
) -> Slide:
    with decoding(name := str(Path(image))):
        chunks = Chunks(scene, stack, closing)
    return Slide(name, version_of(file_of(image)), chunks, scene.grids[0].box, read_as == LABELS)


def _name_damage(image: PathLike, stack: StackRule, read_as: str) -> None:
    with ExitStack() as closing:
        if scene := _chunked_scene(image, read_as, closing):
            (slide := _slide(image, scene, stack, read_as, closing)).read_region(slide.box)


def _chunked_scene(image: PathLike, read_as: str, closing: ExitStack) -> Scene | None:
    """None for any other file. If something is wrong with one, `read_raster` will say what."""
    if not has_file(image):
        return None
    file, number = split_scene(image)
    try:
        if kind := format_of(file):
            return kind.open_scene(file, number, closing) if kind.in_chunks else None
        with file.open("rb") as stream:
            if not stream.read(4).startswith(TIFF_SIGNATURES):
                return None
        from mahavec.io.tiff_tiles import tiled_scene

        return tiled_scene(file, number, read_as, closing)
    except LimitError:
        with decoding(str(Path(image))):
            raise
    except Exception:
        return None
