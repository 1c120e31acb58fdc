"""The labelled images of one training, as rows: a row is a tile, or else a whole image."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from mahavec.classify.branches import Branch
from mahavec.classify.groups import group_digest, merge_copies
from mahavec.classify.reading import Use, read_pieces
from mahavec.classify.resources import Resources
from mahavec.core.arrays import Array, Indices
from mahavec.images.census import Look, refusal
from mahavec.images.framing import Framing
from mahavec.images.levels import learn_whites
from mahavec.images.orders import Order
from mahavec.images.pixels import ImageLike, name_of, shrunk_shape


class TrainingSet:
    """Of the images `kept`, each of which has something to train on."""

    def __init__(
        self,
        images: Sequence[ImageLike],
        labels: Array,
        groups: Array,
        looks: Sequence[Look],
        kept: Indices,
        framing: Framing,
    ) -> None:
        looks = [looks[index] for index in kept]
        self.images = [images[index] for index in kept]
        self.names = [name_of(images[index], index) for index in kept]
        self.labels = labels[kept]
        self.codes: Indices = np.unique(self.labels, return_inverse=True)[1]
        self.fingerprints = [look.fingerprint for look in looks]
        self.groups = merge_copies(groups[kept], self.fingerprints)
        named = not np.array_equal(groups, np.arange(len(groups)))
        self.group_digests = list(map(group_digest, groups[kept])) if named else []
        self.framing = replace(framing, whites=learn_whites(look.level for look in looks))
        sizes = [look.pixel_size for look in looks if look.pixel_size]
        self.pixel_size = float(np.median(sizes)) if sizes else None

        self.boxes = [box for look in looks for box in look.boxes]
        self.owners: Indices = np.repeat(np.arange(len(kept)), [len(look.boxes) for look in looks])
        self._checksums = [look.checksum for look in looks]
        self._places = kept.tolist()

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each row, in the pixels that the model sees."""
        return [shrunk_shape((box.height, box.width), self.framing.max_side) for box in self.boxes]

    def areas_of(self, rows: Indices) -> tuple[int, int]:
        """The least and the greatest, in the images' own pixels."""
        areas = [self.boxes[row].width * self.boxes[row].height for row in rows]
        return min(areas), max(areas)

    def rows_of(self, images: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, images))

    def read(
        self,
        branches: Sequence[Branch],
        resources: Resources,
        rows: Iterable[int],
        make_use: Callable[[], Use],
    ) -> Iterator[Any]:
        """What the use makes of each of the ascending rows, whose pieces bear their numbers."""
        orders = [
            Order(
                owner,
                self.images[owner],
                [(row, self.boxes[row]) for row in own],
                self._checksums[owner],
                divisible=True,
            )
            for owner, own in groupby(rows, lambda row: int(self.owners[row]))
        ]
        n_threads = resources.n_threads(branches, max(map(math.prod, self.shapes)))
        placed = resources.placed(branches)
        with read_pieces(placed, self.framing, make_use, orders, n_threads) as results:
            for piece, value in results:
                if isinstance(value, Exception):
                    image, place = self.images[piece.image], self._places[piece.image]
                    raise refusal(value, image, place) from value
                yield value
