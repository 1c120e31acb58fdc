"""A network's descriptors, kept in memory while one run passes over its images again and again.

An image whose tiles are all kept is not opened again. The others take the way through the cache.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from mahavec.features.descriptors import Descriptors
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import Load, Tile, TileResult, TileStream
from mahavec.runtime.memory import Memo
from mahavec.runtime.steps import Chain, Step


class _Described(NamedTuple):
    tile: Tile
    sets: list[Descriptors]


class _Pending(NamedTuple):
    key: Hashable
    tile: Tile
    pixels: Any


class DescribeOnce(Chain):
    """`Describe`, for the values of a `RecallingStream`."""

    def __init__(self, describe: Step, memo: Memo) -> None:
        super().__init__(describe)
        self._memo = memo

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[list[Descriptors]]:
        return list(map(self._sets, values, numbers))

    def _sets(self, value: _Described | _Pending, number: int) -> list[Descriptors]:
        if isinstance(value, _Described):
            return value.sets
        sets: list[Descriptors] = super().apply([value.pixels], [number])[0]
        size = sum(each.values.nbytes for each in sets)
        self._memo.keep(value.key, _Described(value.tile, sets), size)
        return sets


@dataclass(kw_only=True)
class RecallingStream(TileStream):
    """Its step starts with `DescribeOnce`, and each request has its content and its tiles."""

    memo: Memo
    reading: Hashable  # All that decides the descriptors, beside the image and the box.

    def _open(self, request: Request) -> Iterator[Load]:
        tiles = request.tiles or ()
        kept = [self.memo.get((self.reading, request.content, box)) for _, box in tiles]
        if not all(kept):
            return (partial(self._pending, request, load) for load in super()._open(request))
        place = {"image": request.number, "total": len(tiles)}
        return (
            partial(iter, [TileResult(found.tile._replace(number=number, **place), found)])
            for (number, _), found in zip(tiles, kept, strict=True)
        )

    def _pending(self, request: Request, load: Load) -> Iterator[TileResult]:
        for result in load():
            key = (self.reading, request.content, result.tile.box)
            yield result if result.failed else TileResult(result.tile, _Pending(key, *result))
