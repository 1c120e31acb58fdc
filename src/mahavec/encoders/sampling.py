"""A bounded, seeded sample of descriptors, drawn evenly over images."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.runtime.devices import on_host
from mahavec.runtime.progress import tracked

# Small images cannot fill their share. Under this fill, the larger ones are read again for more.
_FULL_ENOUGH = 0.9


class Sample(NamedTuple):
    values: Array
    owners: Indices  # The image that each row came from.

    def of(self, images: Indices) -> "Sample":
        """The rows of some images, in ascending order, with owners that count among those."""
        rows = np.isin(self.owners, images)
        values = self.values if rows.all() else self.values[rows]
        return Sample(values, np.searchsorted(images, self.owners[rows]))


class Drawn(NamedTuple):
    sizes: list[int]  # Of an image's arrays.
    rows: list[Array]


class Draw(NamedTuple):
    """An image's draw depends on the seed and its index alone, so it can be made anywhere."""

    seed: int
    quotas: Indices  # For each array and image.

    def __call__(self, image: int, arrays: Sequence[Array]) -> Drawn:
        rng = np.random.default_rng([self.seed, image])
        rows = [
            on_host(array[np.sort(rng.choice(len(array), min(quota, len(array)), replace=False))])
            for array, quota in zip(arrays, self.quotas[:, image], strict=True)
        ]
        return Drawn([len(array) for array in arrays], rows)


def draw_samples(
    read: Callable[[Sequence[int], Draw], Iterable[Drawn]],
    names: Sequence[str],
    limits: Sequence[int],
    seed: int,
) -> list[Sample]:
    """One sample for each of an image's arrays, of at most `limits` rows.

    `read(images, draw)` yields what `draw` makes of each image and its arrays.
    """
    n_images = len(names)
    order = np.random.default_rng(seed).permutation(n_images)
    sizes = np.full((len(limits), n_images), max(limits))
    pieces: list[Sequence[Array]] = [[np.empty(0)] * len(limits)] * n_images

    def quotas() -> Indices:
        return np.stack([_even_shares(s, n, order) for s, n in zip(sizes, limits, strict=True)])

    def visit(among: Array, wanted: Indices) -> None:
        images = np.flatnonzero(among.any(axis=0)).tolist()
        found = tracked(read(images, Draw(seed, wanted)), "Sampling descriptors", len(images))
        for drawn, image in zip(found, images, strict=True):
            sizes[:, image], pieces[image] = drawn

    first = quotas()
    visit(first > 0, first)
    drawn, possible = np.minimum(first, sizes), quotas()
    if (drawn.sum(axis=1) < _FULL_ENOUGH * possible.sum(axis=1)).any():
        visit(possible != drawn, possible)
    return [_concatenate(column, names) for column in zip(*pieces, strict=True)]


def _even_shares(sizes: Indices, limit: int, order: Indices) -> Indices:
    """Share `limit` as evenly as `sizes` allow; a remainder goes to the first in `order`."""
    shares = np.zeros_like(sizes)
    while (left := limit - shares.sum()) and len(hungry := order[shares[order] < sizes[order]]):
        hungry = hungry[:left]
        shares[hungry] = np.minimum(sizes[hungry], shares[hungry] + left // len(hungry))
    return shares


def _concatenate(pieces: Sequence[Array], names: Sequence[str]) -> Sample:
    filled = [index for index, piece in enumerate(pieces) if len(piece)]
    for index in filled:
        if (length := pieces[index].shape[1]) != (expected := pieces[filled[0]].shape[1]):
            raise ValueError(
                f"the descriptors of {names[index]} have {length} numbers each, but those of "
                f"{names[filled[0]]} have {expected}. Give every image the same channels and "
                "the same extractor."
            )
    values = np.concatenate([pieces[index] for index in filled] or [np.empty((0, 0))])
    return Sample(values, np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces]))
