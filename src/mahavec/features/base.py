"""What extractors share: the estimator interface, the lazy sequence and the dense grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone

from mahavec.core.arrays import Indices, Singles
from mahavec.core.checks import check_count, check_flag, is_count
from mahavec.features.descriptors import Descriptors
from mahavec.features.lazy import DescriptorSets
from mahavec.images.pixels import image_list
from mahavec.runtime.devices import BATCH, CPU, uses_torch

# A thread-safe function from some images to each one's descriptors, a set for each extractor.
Describer = Callable[[Sequence[Singles]], list[list[Descriptors]]]


class Extractor(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns images into sets of descriptors. It learns nothing."""

    def fit(self, images: Any, y: Any = None) -> Self:
        """Check the settings; there is nothing to learn."""
        self._check_settings()
        return self

    def transform(self, images: Any) -> DescriptorSets:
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
        return BATCH if self._on_device() else 1

    def _on_device(self) -> bool:
        """Whether `_describer` leaves the descriptors' values on a device, as tensors."""
        return uses_torch(getattr(self, "device", CPU))

    def _working_bytes(self, area: float) -> float:
        """About what it takes to describe an image of so many pixels."""
        return 0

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


class GridExtractor(Extractor):
    """Describes square patches on a regular grid, one cell size after another."""

    step: int
    sizes: Sequence[int]
    position: bool
    _cells: ClassVar[int]  # Along the side of a patch.
    _bytes_a_descriptor: ClassVar[int]

    def _grid(self, side: int, size: int) -> tuple[int, float]:
        """How many patches fit along a side, and the centre of the first."""
        patch = self._cells * size
        return max(0, (side - patch) // self.step + 1), (patch - 1) / 2

    def _counts(self, shape: Sequence[int]) -> list[int]:
        """The descriptors of each cell size."""
        return [self._grid(shape[0], n)[0] * self._grid(shape[1], n)[0] for n in self.sizes]

    def _check_settings(self) -> None:
        check_count("step", self.step)
        check_flag("position", self.position)
        listed = isinstance(self.sizes, Sequence | np.ndarray) and len(self.sizes)
        if not listed or not all(is_count(size) for size in self.sizes):
            raise ValueError(
                f"sizes must list cell sizes in pixels, such as (4,) or (4, 6); got {self.sizes!r}."
            )

    def _working_bytes(self, area: float) -> float:
        return self._bytes_a_descriptor * len(self.sizes) * area / self.step**2

    def _patch_sides(self, descriptors: Descriptors) -> Indices:
        counts = self._counts(descriptors.image_shape or (0, 0))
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
