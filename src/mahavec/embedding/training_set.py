"""The images of one training, as rows: a row is a tile, or else a whole image."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.embedding.branches import Branch
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.stream import stream
from mahavec.io.levels import learn_whites
from mahavec.io.pixels import shrunk_shape
from mahavec.preprocessing.audit import Audit
from mahavec.preprocessing.groups import group_digest, merge_copies
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import TileResult, TileStream
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

_TILES_A_TASK = 64


class TrainingSet:
    """The images of an audit, or only those that are `kept`, with their tiles as rows."""

    def __init__(
        self, audit: Audit, weights: Float64Array | None = None, kept: Indices | None = None
    ) -> None:
        data, everything = audit.data, np.arange(len(audit.data))
        kept = everything if kept is None else kept
        self.audit = audit.subset(kept)
        self.labels = self.audit.strata  # The codebooks and the splits take these as classes.
        self.codes: Indices = np.unique(self.labels, return_inverse=True)[1]
        self.weights = np.ones(len(kept)) if weights is None else weights[kept]
        self.groups = merge_copies(data.groups[kept], self.audit.duplicates.numbers)
        # A `Dataset` without groups numbers its images, and those numbers may have been passed on.
        named = not np.array_equal(data.groups, audit.rows) and data.has_groups
        self.group_digests = list(map(group_digest, data.groups[kept])) if named else []

        infos = self.audit.infos
        self.preprocessor = replace(audit.preprocessor, whites=learn_whites(i.level for i in infos))
        self.boxes = [box for info in infos for box in info.boxes]
        self.owners: Indices = np.repeat(np.arange(len(kept)), [len(info.boxes) for info in infos])

    @property
    def has_objects(self) -> bool:
        return self.preprocessor.conditions.object_side is not None

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The height and width of each row, in the pixels that the model sees."""
        return [shrunk_shape(sides, self.preprocessor.max_side) for sides in self._sides]

    @cached_property
    def _sides(self) -> list[tuple[int, int]]:
        """The same at the model's scale, before any limit on the longer side."""
        sides_of = self.preprocessor.sides_of
        return [sides_of(box, i.pixel_size) for i in self.audit.infos for box in i.boxes]

    def rows_of(self, images: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, images))

    def embedding(self, branches: list[Branch], images: Indices) -> Embedding:
        """An embedding of these branches, which remembers the scale of these images."""
        reading = self.preprocessor
        sizes = [size for i in self.audit.infos if (size := reading.size_as_read(i.pixel_size))]
        areas = [math.prod(self._sides[row]) for row in self.rows_of(images)]
        conditions = replace(
            reading.conditions,
            pixel_size=float(np.median(sizes)) if sizes else None,
            areas=(min(areas), max(areas)),
            usual_area=int(np.median(areas)),
        )
        return Embedding(replace(reading, conditions=conditions), branches)


@dataclass
class TrainingRows:
    """The rows of a training set, as some branches' extractors describe them."""

    data: TrainingSet
    branches: list[Branch]
    executor: Executor

    def __len__(self) -> int:
        return len(self.data.owners)

    def name(self, row: int) -> str:
        return self.data.audit.names[int(self.data.owners[row])]

    def apply(self, rows: Sequence[int], *steps: Step) -> Iterator[Any]:
        """Apply the steps to these ascending rows' descriptors, in order."""
        data, area = self.data, max(map(math.prod, self.data.shapes))
        reading = (self._requests(rows), data.preprocessor, self.branches, steps, self.executor)
        with stream(*reading, area, tiles_a_task=_TILES_A_TASK) as results:
            yield from map(self._value_of, results)

    def pixels(self, rows: Sequence[int], convert: Callable[[Any], Any]) -> Iterator[Any]:
        """Apply a function to these ascending rows' pixels, in order."""
        work = TileStream(self.data.preprocessor, Each(convert), tiles_a_task=_TILES_A_TASK)
        with self.executor.map(work, self._requests(rows)) as results:
            yield from map(self._value_of, results)

    def _requests(self, rows: Sequence[int]) -> list[Request]:
        data, requests = self.data, []
        for number, own in groupby(rows, lambda row: int(data.owners[row])):
            image, info = data.audit.data.images[number], data.audit.infos[number]
            tiles = [(row, data.boxes[row]) for row in own]
            requests.append(Request(number, image, tiles, info.checksum, info.content))
        return requests

    def _value_of(self, result: TileResult) -> Any:
        if result.failed:
            audit, image = self.data.audit, result.tile.image
            error = refusal(result.value, audit.data.images[image], audit.rows[image])
            raise error from result.value
        return result.value
