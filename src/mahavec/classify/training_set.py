"""The labelled images of one training, as rows: a row is a tile, or else a whole image."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.classify.groups import merge_copies
from mahavec.core.arrays import Array, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.features.base import Extractor, describer
from mahavec.features.descriptors import Descriptors
from mahavec.images.census import Look, explained
from mahavec.images.framing import Framing
from mahavec.images.levels import learn_whites
from mahavec.images.pieces import Piece, map_pieces
from mahavec.images.pixels import ImageLike, name_of
from mahavec.images.raster import Box

# Neighbouring tiles teach little more than one, and the SVM's memory grows with their square.
MOST_TILES = 2000
Use = Callable[[int, list[Descriptors]], Any]


class TrainingSet:
    """Images that have nothing to train on are left out of every attribute."""

    def __init__(
        self,
        images: Sequence[ImageLike],
        labels: Array,
        groups: Array,
        looks: Sequence[Look],
        framing: Framing,
    ) -> None:
        kept = [index for index, look in enumerate(looks) if look.boxes]
        looks = [looks[index] for index in kept]
        self.images = [images[index] for index in kept]
        self.names = [name_of(images[index], index) for index in kept]
        self.labels = labels[kept]
        self.codes: Indices = np.unique(self.labels, return_inverse=True)[1]
        self.fingerprints = [look.fingerprint for look in looks]
        self.groups = merge_copies(groups[kept], self.fingerprints)
        self.framing = replace(framing, whites=learn_whites(look.level for look in looks))
        sizes = [look.pixel_size for look in looks if look.pixel_size]
        self.pixel_size = float(np.median(sizes)) if sizes else None

        most = max(1, MOST_TILES // len(kept))
        boxes = [_some(look.boxes, most, index) for index, look in enumerate(looks)]
        self.boxes = [box for each in boxes for box in each]
        self.owners: Indices = np.repeat(np.arange(len(kept)), list(map(len, boxes)))
        self._places = kept
        if len(self.boxes) < (total := sum(len(look.boxes) for look in looks)):
            warnings.warn(
                f"training uses {len(self.boxes):,} of the {total:,} tiles, at most {most} of each "
                "scan. Larger tiles, or less overlap, would cover more of the scans.",
                stacklevel=4,
            )

    def areas(self) -> list[float]:
        """Of each row, in the pixels that the model sees."""
        side = self.framing.max_side or np.inf
        return [w * h * min(1, side / max(w, h)) ** 2 for _, _, w, h in self.boxes]

    def rows_of(self, images: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, images))

    def reader(
        self, extractors: Sequence[Extractor], run: Map
    ) -> Callable[[Iterable[int], Use], Iterator[Any]]:
        """A function that calls `use` with each row's descriptors, and yields what it returns."""
        describe = describer(extractors)
        batch_size = max(extractor._batch_size() for extractor in extractors)

        def read(rows: Iterable[int], use: Use) -> Iterator[Any]:
            def work(pieces: Sequence[Piece], pixels: Sequence[Singles]) -> list[Any]:
                return [
                    use(p.number, sets) for p, sets in zip(pieces, describe(pixels), strict=True)
                ]

            chosen: dict[int, list[tuple[int, Box]]] = {}
            for row in rows:
                chosen.setdefault(self.owners[row], []).append((row, self.boxes[row]))
            for piece, value in map_pieces(
                work, self.images, self.framing, run, batch_size, chosen
            ):
                if isinstance(value, Exception):
                    image, place = self.images[piece.image], self._places[piece.image]
                    raise ValueError(explained(value, image, place)) from value
                yield value

        return read


def _some(boxes: Sequence[Box], most: int, seed: int) -> Sequence[Box]:
    """At random: a fixed stride could fall on one column of the grid."""
    if len(boxes) <= most:
        return boxes
    return [boxes[n] for n in np.sort(np.random.default_rng(seed).choice(len(boxes), most, False))]
