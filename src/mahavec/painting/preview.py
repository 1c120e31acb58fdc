"""The map that follows each stroke. It is that of a full training, from tokens that are kept."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Map
from mahavec.datasets.drawings import Outline
from mahavec.embedding.branches import Branch
from mahavec.embedding.stream import described
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.features.pixel_features import PixelFeatures, TileFeatures
from mahavec.heads.pixels import PixelHead
from mahavec.io.raster import Box, ImageSource
from mahavec.models.marked_tiles import MarkedTile, marked_tiles, some_of_each_class
from mahavec.models.pixel_training import Example, Setup, classes_of, head_from, with_axes
from mahavec.preprocessing.blending import blended
from mahavec.runtime.cache import NoCache
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import run_step

PIECE = 256  # The page asks for the map in squares of this side, as the model sees it.
_KEPT_TOKENS, _KEPT_PROBABILITIES, _KEPT_IMAGES = 300, 48, 3  # Tiles, tiles, and whole images.
Strokes = tuple[tuple[int, tuple[Outline, ...]], ...]  # Each image's number, with its own.


class Fitted(NamedTuple):
    branches: Sequence[Branch]
    head: PixelHead


class Preview:
    """An image is known by its place in the setup's audit."""

    def __init__(self, setup: Setup, seed: int, executor: Executor) -> None:
        self._setup, self._seed, self._executor = setup, seed, replace(executor, cache=NoCache())
        self._describe = described(setup.branches, [], executor)
        self._describe.prepare(self._executor)
        self._lock, self._strokes = threading.Lock(), Strokes()
        self._reader = lru_cache(_KEPT_IMAGES)(self._open)
        self._tokens = lru_cache(_KEPT_TOKENS)(self._described)
        self._tiles = lru_cache(1024)(self._marked_tiles)
        self._example = lru_cache(_KEPT_TOKENS)(self._sampled)
        self._probabilities = lru_cache(_KEPT_PROBABILITIES)(self._scored)
        self._axes: tuple[object, list[Branch]] = (None, [])
        self._fitted: Fitted | None = None

    def step(self, image: int) -> int:
        """How many of the image's pixels go along one of its map's."""
        info = self._setup.images.audit.infos[image]
        return max(1, int(self._setup.reading.shrinking(info)))

    def warm(self, image: int, row: int, column: int) -> None:
        """Describe a piece before there is a model."""
        with self._executor.threads() as run:
            list(run(lambda box: self._tokens(image, box), self._boxes(image, row, column)[1]))

    def piece(
        self, strokes: Strokes, image: int, row: int, column: int
    ) -> tuple[Array, Array, list[str]]:
        """Each pixel's class and its probability, and the classes' names."""
        (piece, boxes), step = self._boxes(image, row, column), self.step(image)
        with self._executor.threads() as run:
            fitted = self._fit(strokes, run)
            found = list(run(lambda box: self._probabilities(image, box), boxes))
        left, top = (min(box[n] for box in boxes) // step * step for n in (0, 1))
        moved = [box._replace(left=box.left - left, top=box.top - top) for box in boxes]
        shape = (moved[-1].top + moved[-1].height, moved[-1].left + moved[-1].width)
        bands = blended(zip(moved, found, strict=True), shape, len(fitted.head.classes), step)
        values = np.hstack([band.values for band in bands])
        values = values[:, (piece.top - top) // step :, (piece.left - left) // step :][
            :, :PIECE, :PIECE
        ]
        return values.argmax(axis=0), values.max(axis=0), list(map(str, fitted.head.classes))

    def _boxes(self, image: int, row: int, column: int) -> tuple[Box, list[Box]]:
        """The piece, and the tiles that reach into it."""
        side, info = PIECE * self.step(image), self._setup.images.audit.infos[image]
        piece = Box(column * side, row * side, side, side)
        boxes = [
            box
            for box in self._setup.reading.all_tiles(info)
            if all(box[n] < piece[n] + side and piece[n] < box[n] + box[n + 2] for n in (0, 1))
        ]
        if not boxes:
            raise ValueError("The image has no such piece.")
        return piece, boxes

    def _fit(self, strokes: Strokes, run: Map) -> Fitted:
        if self._fitted is None or strokes != self._strokes:
            tiles = [tile for image, own in strokes for tile in self._tiles(image, own)]
            tiles = some_of_each_class(tiles, self._seed)
            classes = classes_of({stroke.label for tile in tiles for stroke in tile.strokes})
            examples = list(run(self._example, tiles))
            if (places := [tile[:2] for tile in tiles]) != self._axes[0]:
                self._axes = places, with_axes(self._setup.branches, examples, self._seed, run)
            head = head_from(examples, classes, self._axes[1], self._seed)
            self._strokes, self._fitted = strokes, Fitted(self._axes[1], head)
            self._probabilities.cache_clear()
        return self._fitted

    def _marked_tiles(self, image: int, strokes: tuple[Outline, ...]) -> list[MarkedTile]:
        return marked_tiles(
            image, self._setup.images.audit.infos[image], strokes, self._setup.reading
        )

    def _sampled(self, tile: MarkedTile) -> Example:
        pixels, features = tile.sample(self._seed), self._features(tile.image, tile.box)
        return Example(tile, pixels, features.at(pixels.rows, pixels.columns), len(features.pixels))

    def _scored(self, image: int, box: Box) -> Float32Array:
        assert self._fitted is not None
        return self._fitted.head.probabilities(self._fitted.branches, self._features(image, box))

    def _features(self, image: int, box: Box) -> TileFeatures:
        return PixelFeatures().apply([(self._tokens(image, box), self._pixels(image, box))], [0])[0]

    def _described(self, image: int, box: Box) -> list[Descriptors]:
        (layers,) = run_step(self._describe, [self._pixels(image, box)], [0])
        return [
            replace(each, values=each.values.astype(np.float16))
            for each in map(as_descriptors, layers)
        ]

    def _pixels(self, image: int, box: Box) -> Float32Array:
        with self._lock:  # The threads work on one image, and it is decoded once.
            source, read = self._reader(image)
        return read(source.crop(box))

    def _open(self, image: int) -> tuple[ImageSource, Callable[[ImageSource], Float32Array]]:
        source = self._setup.reading.open(self._setup.images.audit.data.images[image])
        return source, self._setup.reading.tile_reader(source)
