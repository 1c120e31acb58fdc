"""What extractors share: the estimator interface, the lazy sequence and the dense grid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone

from mahavec.core.arrays import Indices, Singles
from mahavec.core.checks import check_count, check_flag, is_count
from mahavec.features.descriptors import Descriptors
from mahavec.images.pixels import ImageLike, image_list, load_pixels


class Extractor(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns images into sets of descriptors. It learns nothing."""

    def fit(self, images: Any, y: Any = None) -> Self:
        """Check the settings; there is nothing to learn."""
        self._check_settings()
        return self

    def transform(self, images: Any) -> "DescriptorSets":
        """Return a lazy sequence with the `Descriptors` of each image (a path or an array)."""
        self._check_settings()
        return DescriptorSets(clone(self), image_list(images))

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _describe(self, pixels: Singles) -> Descriptors: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        return tags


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
            return self._extractor._describe(load_pixels(self._images[key]))
        return DescriptorSets(self._extractor, [self._images[i] for i in np.arange(len(self))[key]])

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

    def _patch_sides(self, shape: tuple[int, ...]) -> Indices:
        """The side, in pixels, of each descriptor's patch."""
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
