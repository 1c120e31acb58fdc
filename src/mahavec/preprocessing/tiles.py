"""The stream from images to tiles and through a step. Without tiling, an image is one tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Map
from mahavec.io.raster import Box, ImageSource
from mahavec.io.regions import Region
from mahavec.preprocessing.looks import Looks
from mahavec.preprocessing.opener import SourceOpener
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.requests import Request, image_tasks
from mahavec.runtime.cluster import Task
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step, run_step
from mahavec.runtime.threads import map_batches

# What one bad image can raise. Anything else is a fault of the run.
IMAGE_ERRORS = (OSError, ValueError)
_MOST_TILES_A_TASK = 256


class NoForegroundError(ValueError):
    def __str__(self) -> str:
        return str(Diagnostic(Code.NO_FOREGROUND))


class ImageChangedError(ValueError):
    """An image is no longer what it was earlier in the run, so no result can be trusted."""


class Tile(NamedTuple):
    image: int
    number: int = 0  # The request gives it, or else it is the tile's place in its image.
    total: int = 1  # The tiles of that image.
    box: Box = Box(0, 0, 0, 0)
    pixel_size: float | None = None  # As its file records it.
    remarks: Remarks = ()  # On its image.
    image_shape: tuple[int, ...] = ()
    looks: Looks = ()


class TileResult(NamedTuple):
    tile: Tile
    value: Any  # The tile's pixels, or what the step made of them; or the error that it met.

    @property
    def failed(self) -> bool:
        return isinstance(self.value, Exception)


Load = Callable[[], Iterator[TileResult]]  # The part of reading that is left to the threads.


@dataclass
class TileStream:
    """Work for an executor, which yields a `TileResult` for each tile of each request."""

    preprocessor: Preprocessor
    step: Step
    # An image's last tile brings the mean of all its values, and the others None.
    average: bool = False
    # A task's results come back at once, so large ones need several tasks for a scan.
    tiles_a_task: int | None = None

    def prepare(self, executor: Executor) -> None:
        self._opener = SourceOpener(self.preprocessor)
        self.step.prepare(executor)

    def run(self, items: Sequence[Request], thread_map: Map) -> Iterator[TileResult]:
        loads = (load for request in items for load in self._loads(request))
        results = map_batches(self._process, loads, self.step.batch_size, thread_map)
        return _averaged(results) if self.average else results

    def tasks(self, items: Sequence[Request], n_threads: int) -> Iterator[Task]:
        shares = [share for request in items for share in self._shares(request, n_threads)]
        return image_tasks(shares, self.preprocessor, n_threads, self.step.batch_size)

    def _shares(self, request: Request, n_threads: int) -> list[Request]:
        """A slide's tiles are shared out, since a worker decodes only those that it gets."""
        if not (size := self.tiles_a_task):
            image = request.image.scan if isinstance(request.image, Region) else request.image
            if self.average or not self.preprocessor.tile or not self.preprocessor.is_slide(image):
                return [request]
            try:
                source = self.preprocessor.open(request.image)
                request = self._with_tiles(request, source)._replace(
                    checksum=request.checksum or source.checksum()
                )
            except IMAGE_ERRORS:
                return [request]  # A worker meets the same error, and reports it in its turn.
            size = min(_MOST_TILES_A_TASK, -(-len(request.tiles or ()) // (2 * n_threads)))
        tiles = request.tiles or ()
        return [
            request._replace(tiles=tiles[first : first + size], total=len(tiles))
            for first in range(0, len(tiles), size)
        ]

    def _process(self, loads: Sequence[Load]) -> list[TileResult]:
        tiles = (tile for load in loads for tile in load())
        return list(map_batches(self._results, tiles, self.step.batch_size))

    def _results(self, loaded: Sequence[TileResult]) -> list[TileResult]:
        done = iter(self._apply([each for each in loaded if not each.failed]))
        return [each if each.failed else TileResult(each.tile, next(done)) for each in loaded]

    def _apply(self, loaded: Sequence[TileResult]) -> Sequence[Any]:
        """If a batch fails, each of its tiles is tried alone."""
        if not loaded:
            return []
        try:
            return run_step(self.step, [x.value for x in loaded], [x.tile.number for x in loaded])
        except IMAGE_ERRORS as error:
            return [error] if len(loaded) == 1 else [self._apply([one])[0] for one in loaded]

    def _loads(self, request: Request) -> Iterator[Load]:
        """A scan is opened by the caller's thread, so that only one is in memory at a time."""
        if self.preprocessor.tile is None:
            yield lambda: (tile for load in self._open(request) for tile in load())
        else:
            yield from self._open(request)

    def _open(self, request: Request) -> Iterator[Load]:
        try:
            source = _open_unchanged(request, self._opener)
            request = self._with_tiles(request, source)
            read = self.preprocessor.tile_reader(source)
        except IMAGE_ERRORS as error:
            # The frames of its traceback would keep the scan in memory.
            yield partial(iter, [TileResult(Tile(request.number), error.with_traceback(None))])
            return
        total = request.total or len(request.tiles or ())
        for number, given in request.tiles or ():
            box = given or source.box
            of_the_image = (source.pixel_size, request.remarks, source.shape, request.looks)
            tile = Tile(request.number, number, total, box, *of_the_image)
            yield partial(_read, tile, source.crop(box), read)

    def _with_tiles(self, request: Request, source: ImageSource) -> Request:
        """The request, with its tiles and the remarks on its image filled in."""
        tiles, remarks = request.tiles, request.remarks
        if not tiles:
            boxes, remarks = self.preprocessor.boxes_and_remarks(request.image, source)
            if not (tiles := list(enumerate(boxes))):
                raise NoForegroundError
        if request.checksum is None:  # Otherwise the remarks were made at the first reading.
            remarks = self.preprocessor.remarks(source) + remarks
            request = request._replace(looks=self.preprocessor.looks(source))
        return request._replace(tiles=tiles, remarks=remarks)


def _read(
    tile: Tile, crop: ImageSource, read: Callable[[ImageSource], Float32Array]
) -> Iterator[TileResult]:
    try:
        yield TileResult(tile, read(crop))
    except IMAGE_ERRORS as error:  # A slide is decoded only now.
        yield TileResult(tile, error.with_traceback(None))


def _open_unchanged(request: Request, opener: SourceOpener) -> ImageSource:
    if request.checksum is None:
        return opener.open(request.image)
    remedy = "Repeat the run once nothing else is writing to the images."
    try:
        source = opener.open(request.image)
    except IMAGE_ERRORS as error:
        raise ImageChangedError(f"An image changed during the run: {error}\n{remedy}") from None
    if source.checksum() != request.checksum:
        raise ImageChangedError(f"it changed during the run.\n{remedy}")
    return source


def _averaged(results: Iterator[TileResult]) -> Iterator[TileResult]:
    mean = 0
    for result in results:
        tile = result.tile
        if not result.failed:
            mean = (mean if tile.number else 0) + result.value / np.float32(tile.total)
            result = TileResult(tile, mean if tile.number == tile.total - 1 else None)
        yield result
