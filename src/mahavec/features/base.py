"""What extractors share: the estimator interface, the lazy sequence and the dense grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone

from mahavec.core.arrays import Indices, Singles
from mahavec.core.checks import check_count, check_flag, is_count
from mahavec.features.descriptors import Descriptors
from mahavec.images.pieces import batched
from mahavec.images.pixels import ImageLike, image_list, load_pixels

# A thread-safe function from some images to each one's descriptors, a set for each extractor.
Describer = Callable[[Sequence[Singles]], list[list[Descriptors]]]


class Extractor(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns images into sets of descriptors. It learns nothing."""

    def fit(self, images: Any, y: Any = None) -> Self:
        """Check the settings; there is nothing to learn."""
        self._check_settings()
        return self

    def transform(self, images: Any) -> "DescriptorSets":
        """Return a lazy sequence with the `Descriptors` of each image (a path or an array)."""
        self._check_settings()
        return DescriptorSets(self._pinned(), image_list(images))

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _describe(self, pixels: Singles) -> Descriptors: ...

    @classmethod
    def _describer(cls, extractors: Sequence[Self]) -> Describer:
        """For several extractors of this class, which may share work."""
        return lambda images: [[each._describe(x) for each in extractors] for x in images]

    def _batch_size(self) -> int:
        return 1

    def _pinned(self) -> Self:
        """A copy that will give the same descriptors for good, or else refuse."""
        pinned: Self = clone(self)
        return pinned

    def _patch_sides(self, descriptors: Descriptors) -> Indices | None:
        """The side, in pixels, of each descriptor's patch, if it has one."""
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        return tags


def describer(extractors: Sequence[Extractor]) -> Describer:
    """For any mix of extractors. One that is listed again runs once."""
    distinct = {id(extractor): extractor for extractor in extractors}.values()
    kinds = [[e for e in distinct if type(e) is k] for k in dict.fromkeys(map(type, distinct))]
    parts = [kind[0]._describer(kind) for kind in kinds]
    order = [id(extractor) for kind in kinds for extractor in kind]
    places = [order.index(id(extractor)) for extractor in extractors]

    def describe(images: Sequence[Singles]) -> list[list[Descriptors]]:
        by_image = zip(*(part(images) for part in parts), strict=True)
        flat = ([found for kind in each for found in kind] for each in by_image)
        return [[sets[place] for place in places] for sets in flat]

    return describe


class DescriptorSets(Sequence[Descriptors]):
    """Computes an image's descriptors whenever they are asked for, and keeps none.

    `shape` and `X[indices, ...]` make scikit-learn's splitters index it as an array; they would
    load a plain sequence whole.
    """

    def __init__(self, extractor: Extractor, images: list[ImageLike]) -> None:
        self._extractor, self._images = extractor, images

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[1:] == (...,):
            key = key[0]
        if isinstance(key, int | np.integer):
            return self.take([int(key)])[0]
        return DescriptorSets(self._extractor, [self._images[i] for i in np.arange(len(self))[key]])

    def __iter__(self) -> Iterator[Descriptors]:
        return (each for batch in self.batches(range(len(self))) for each in self.take(batch))

    def batches(self, indices: Iterable[int]) -> Iterator[list[int]]:
        _ = self._describe  # Made in the caller's thread, which knows the cache in use.
        return batched(iter(indices), self._extractor._batch_size())

    def take(self, indices: Sequence[int]) -> list[Descriptors]:
        return [one for (one,) in self._describe([load_pixels(self._images[i]) for i in indices])]

    @cached_property
    def _describe(self) -> Describer:
        return describer([self._extractor])

    def __reduce__(self) -> tuple[Any, ...]:
        return DescriptorSets, (self._extractor, self._images)

    def __repr__(self) -> str:
        return f"<{len(self)} lazy descriptor sets of {self._extractor!r}>"


class GridExtractor(Extractor):
    """Describes square patches on a regular grid, one cell size after another."""

    step: int
    sizes: Sequence[int]
    position: bool
    _cells: ClassVar[int]  # Along the side of a patch.

    @abstractmethod
    def _grid(self, side: int, size: int) -> tuple[int, float]:
        """How many patches fit along a side, and the centre of the first."""

    def _check_settings(self) -> None:
        check_count("step", self.step)
        check_flag("position", self.position)
        listed = isinstance(self.sizes, Sequence | np.ndarray) and len(self.sizes)
        if not listed or not all(is_count(size) for size in self.sizes):
            raise ValueError(
                f"sizes must list cell sizes in pixels, such as (4,) or (4, 6); got {self.sizes!r}."
            )

    def _patch_sides(self, descriptors: Descriptors) -> Indices:
        shape = descriptors.image_shape or (0, 0)
        counts = [
            self._grid(shape[0], size)[0] * self._grid(shape[1], size)[0] for size in self.sizes
        ]
        return np.repeat(self._cells * np.asarray(self.sizes), counts)

    def _allocate(
        self, shape: tuple[int, ...], length: int
    ) -> tuple[Descriptors, list[tuple[int, Singles]]]:
        """Descriptors with their positions filled in, and each cell size with its rows to fill."""
        height, width = shape[:2]
        grids = [(self._grid(height, size), self._grid(width, size)) for size in self.sizes]
        total = sum(rows * columns for (rows, _), (columns, _) in grids)
        values = np.empty((total, length + 2 * self.position), np.float32)
        xy = np.empty((total, 2), np.float32)
        blocks, first = [], 0
        for size, ((rows, top), (columns, left)) in zip(self.sizes, grids, strict=True):
            span = slice(first, first := first + rows * columns)
            centres = xy[span].reshape(rows, columns, 2)
            centres[..., 0] = left + self.step * np.arange(columns)
            centres[..., 1] = top + self.step * np.arange(rows)[:, None]
            if rows * columns:
                blocks.append((int(size), values[span]))
        if self.position:
            values[:, length:] = (xy + 0.5) / np.array([width, height], np.float32) - 0.5
        return Descriptors(values, xy, (height, width)), blocks
