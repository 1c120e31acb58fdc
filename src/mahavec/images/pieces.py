"""Work on images in batches of pieces. A piece is a tile, or without tiling the whole image."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from mahavec.core.arrays import Singles
from mahavec.core.fitting import Map
from mahavec.images.framing import Framing
from mahavec.images.orders import Order
from mahavec.images.pixels import ImageLike, shrink
from mahavec.images.raster import Box, Raster
from mahavec.runtime.threads import map_batches

# What one bad image can raise. Anything else is a fault of the run.
IMAGE_ERRORS = (OSError, ValueError)
NO_FOREGROUND = "no foreground"


class NoForegroundError(ValueError):
    pass


class Piece(NamedTuple):
    image: int
    number: int  # As the caller chose it, or else its place in the image.
    total: int  # The pieces of that image.
    box: Box
    pixel_size: float | None = None


class Result(NamedTuple):
    piece: Piece
    value: Any  # What the work gave, or the error that this piece met.


_NOWHERE = Box(0, 0, 0, 0)
_Loader = Callable[[], tuple[Piece, Singles | Exception]]
Work = Callable[[Sequence[tuple[Piece, Singles]]], Sequence[Any]]


def map_pieces(
    work: Work, framing: Framing, batch_size: int, orders: Sequence[Order], run: Map
) -> Iterator[Result]:
    """Call `work` on the threads of `run`, and yield its results in order."""

    def attempt(sound: Sequence[tuple[Piece, Singles]]) -> Sequence[Any]:
        try:
            return work(sound) if sound else []
        except IMAGE_ERRORS as error:
            return [error] if len(sound) == 1 else [attempt([one])[0] for one in sound]

    def do(loaders: list[_Loader]) -> list[Result]:
        loaded = [load() for load in loaders]
        values = iter(attempt([(piece, x) for piece, x in loaded if not isinstance(x, Exception)]))
        return [Result(p, x if isinstance(x, Exception) else next(values)) for p, x in loaded]

    def loaders() -> Iterator[_Loader]:
        for index, image, wanted in orders:
            if framing.tile is None:
                yield partial(_whole, image, index, wanted[0][0] if wanted else 0, framing)
            else:
                yield from _tiles(image, index, framing, wanted)

    return map_batches(do, loaders(), batch_size, run)


def _whole(
    image: ImageLike, index: int, number: int, framing: Framing
) -> tuple[Piece, Singles | Exception]:
    try:
        raster = framing.open(image)
    except IMAGE_ERRORS as error:
        return Piece(index, 0, 1, _NOWHERE), error
    piece = Piece(index, number, 1, raster.box, raster.pixel_size)
    return piece, shrink(raster, framing.converter(raster), framing.max_side)


def _tiles(
    image: ImageLike, index: int, framing: Framing, wanted: Sequence[tuple[int, Box]] | None
) -> Iterator[_Loader]:
    """The caller's thread decodes, so one scan is in memory however many threads share it."""
    try:
        raster = framing.open(image)
        if not (wanted := wanted or list(enumerate(framing.boxes(image, raster)))):
            raise NoForegroundError(NO_FOREGROUND)
    except IMAGE_ERRORS as error:
        failure = error.with_traceback(None)  # Its frames would keep the scan.
        yield lambda: (Piece(index, 0, 1, _NOWHERE), failure)
        return
    convert = framing.converter(raster)

    def load(piece: Piece, region: Raster) -> tuple[Piece, Singles]:
        return piece, shrink(region, convert, framing.max_side)

    for number, box in wanted:
        yield partial(
            load, Piece(index, number, len(wanted), box, raster.pixel_size), raster.cut(box)
        )
