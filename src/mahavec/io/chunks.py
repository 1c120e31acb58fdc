"""Any box of a scene, put together from the chunks that its file stores."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache, partial

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.raster import Box, Raster, UnusableImageError
from mahavec.io.scenes import Grid, Scene
from mahavec.io.stacks import StackRule, check_size
from mahavec.runtime.limits import SLIDE_PIXELS

_BYTES_KEPT = 2**26  # Of decoded chunks, since neighbouring tiles share them.
_PLACES_TRIED = 8
_SCENES_SEARCHED, _VALUES_SEARCHED = 16, 2**28


class DamagedChunkError(UnusableImageError):
    pass


class Chunks:
    """An open scene. `closing` closes its file, once nothing refers to this any more."""

    def __init__(self, scene: Scene, rule: StackRule, closing: ExitStack) -> None:
        full = scene.grids[0]
        SLIDE_PIXELS.check(full.shape[0] * full.shape[1])
        for grid in scene.grids:
            check_size((*map(min, grid.chunk, grid.shape[:2]), grid.shape[2]))
        self.scene, self._rule = scene, rule
        self.damage: dict[str, None] = {}  # What was passed over in a reduced view.
        self._example = _some_chunk(scene)
        chunk_bytes = math.prod((*full.chunk, full.shape[2], self._example.itemsize))
        kept = max(2, _BYTES_KEPT // chunk_bytes)
        self._decoded = lru_cache(kept)(partial(_decode, scene))
        # This has the type, channels and white of the whole.
        self.example = scene.flattened(Box(0, 0, *self._example.shape[1::-1]), self._same, rule)
        weakref.finalize(self, closing.pop_all().close)

    def read(self, level: int, box: Box, forgiving: bool = False) -> Raster:
        """If `forgiving`, a damaged chunk is noted, and is filled with an even shade."""
        return self.scene.flattened(box, partial(self._values, level, box, forgiving), self._rule)

    def _same(self, _plane: int) -> Array:
        return self._example

    def _values(self, level: int, box: Box, forgiving: bool, plane: int) -> Array:
        grid = self.scene.grids[level]
        values = np.empty((box.height, box.width, grid.shape[2]), self._example.dtype)
        for row, to_rows, from_rows in _spans(box.top, box.height, grid.chunk[0]):
            for column, to_columns, from_columns in _spans(box.left, box.width, grid.chunk[1]):
                try:
                    part = self._decoded(level, plane, row, column)[from_rows, from_columns]
                except DamagedChunkError as error:
                    if not forgiving:
                        raise
                    self.damage[str(error)], part = None, self._example[:1, :1]
                values[to_rows, to_columns] = part
        return values


def _spans(start: int, length: int, step: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk along one side: its number, its place in the box, and the box's place in it."""
    for number in range(start // step, math.ceil((start + length) / step)):
        first, last = max(start, number * step), min(start + length, (number + 1) * step)
        offset = number * step
        yield number, slice(first - start, last - start), slice(first - offset, last - offset)


def _decode(scene: Scene, level: int, plane: int, row: int, column: int) -> Array:
    grid = scene.grids[level]
    (height, width), top, left = grid.chunk, row * grid.chunk[0], column * grid.chunk[1]
    box = Box(left, top, min(width, grid.shape[1] - left), min(height, grid.shape[0] - top))
    try:
        return grid.read(plane, box).reshape(box.height, box.width, grid.shape[2])
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise every kind of error on damaged files.
        where = f" of the pyramid's level {level}" if level else ""
        raise DamagedChunkError(
            f"its tile at x={left}, y={top} (column {column}, row {row}){where} is damaged "
            f"({error}). Copy or export the slide again."
        ) from error


def _some_chunk(scene: Scene) -> Array:
    """A sound chunk from the middle, where the specimen usually lies."""
    rows, columns = _chunks_along(scene.grids[0])
    for offset in range(_PLACES_TRIED):
        with suppress(DamagedChunkError):
            return _decode(scene, 0, 0, (rows // 2 - offset) % rows, columns // 2)
    return _decode(scene, 0, 0, 0, 0)


def exceeds_depth(scenes: Sequence[Callable[[], Scene]]) -> bool:
    """Whether a file holds values above its declared white, as summed frames or binned pixels do.

    A large file is judged by chunks from all over it.
    """
    chosen = []
    for number in _spread(len(scenes), _SCENES_SEARCHED):
        with suppress(ValueError):  # That scene is refused when it is read.
            chosen.append(scenes[number]())
    for scene in chosen:
        grid = scene.grids[0]
        check_size(piece := (*map(min, grid.chunk, grid.shape[:2]), grid.shape[2]))
        counts = (scene.n_planes, *_chunks_along(grid))
        affordable = _VALUES_SEARCHED // (len(chosen) * math.prod(piece))
        for index in _spread(math.prod(counts), max(1, affordable)):
            with suppress(DamagedChunkError):
                values = _decode(scene, 0, *map(int, np.unravel_index(index, counts)))
                white = scene.interpret(values).white
                if white == Raster.of(values).white:  # The type allows no more.
                    break
                if values.max() > white:
                    return True
    return False


def _spread(count: int, most: int) -> range:
    return range(0, count, -(-count // most))


def _chunks_along(grid: Grid) -> tuple[int, int]:
    return -(-grid.shape[0] // grid.chunk[0]), -(-grid.shape[1] // grid.chunk[1])
