"""Extractors that describe square patches on a regular grid."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.core.checks import check_count, check_flag, is_count
from mahavec.features.bands import MOST_BYTES_AT_ONCE, Bands
from mahavec.features.descriptors import Descriptors
from mahavec.features.extractor import Extractor
from mahavec.io.pixels import as_pixels

_BYTES_A_BAND = 16 * 2**20
_CELLS_OF_REACH = 2  # Gradients, blur and the sharing among cells see no further beyond a patch.


class GridExtractor(Extractor):
    """Describes square patches on a regular grid, one cell size after another."""

    step: int
    sizes: Sequence[int]
    position: bool
    _cells: ClassVar[int]  # Along the side of a patch.

    @abstractmethod
    def _planes(self, pixels: Float32Array) -> Float32Array:
        """What the patches are cut from: H×W, or H×W×C."""

    @abstractmethod
    def _length(self, planes: Float32Array) -> int:
        """The numbers of a descriptor, less its position."""

    @abstractmethod
    def _fill(self, planes: Float32Array, size: int, out: Float32Array) -> None:
        """Write the descriptors of one cell size into the first columns of `out`."""

    def describe(self, pixels: Float32Array) -> Descriptors:
        planes = self._planes(as_pixels(pixels))
        length, total = self._length(planes), sum(self._counts(planes.shape))
        if 4 * total * length > MOST_BYTES_AT_ONCE:
            places, blocks = self._allocate(planes.shape, 0)  # Its values are any positions.
            shape = (total, length + places.values.shape[1])
            bands: Any = Bands(shape, partial(self._bands, planes, blocks))
            return replace(places, values=bands)
        descriptors, blocks = self._allocate(planes.shape, length)
        for size, out in blocks:
            self._fill(planes, size, out)
        return descriptors

    def describe_batch(self, images: Sequence[Float32Array]) -> Sequence[Descriptors | Array]:
        if type(self).describe is not GridExtractor.describe:
            return super().describe_batch(images)
        return list(map(self.describe, images))  # It changes no pixel, so it needs no copy.

    def _bands(
        self, planes: Float32Array, positions: list[tuple[int, Float32Array]]
    ) -> Iterator[Float32Array]:
        """Each is described with a margin of grid rows, so that its edges do not show."""
        length = self._length(planes)
        for size, places in positions:
            n_rows, n_columns = (self._grid(side, size)[0] for side in planes.shape[:2])
            margin = -(-_CELLS_OF_REACH * size // self.step)
            height = max(1, _BYTES_A_BAND // (4 * length * n_columns))
            for first in range(0, n_rows, height):
                last, above = min(first + height, n_rows), min(first, margin)
                bottom = (last + margin) * self.step + self._cells * size
                cut = planes[(first - above) * self.step : bottom]
                count = self._grid(len(cut), size)[0] * n_columns
                self._fill(
                    cut, size, out := np.empty((count, length + places.shape[1]), np.float32)
                )
                band = out[above * n_columns : (above + last - first) * n_columns]
                band[:, length:] = places[first * n_columns : last * n_columns]
                yield band

    def _grid(self, side: int, size: int) -> tuple[int, float]:
        """How many patches fit along a side, and the centre of the first."""
        patch = self._cells * size
        return max(0, (side - patch) // self.step + 1), (patch - 1) / 2

    def _counts(self, shape: Sequence[int]) -> list[int]:
        """The descriptors of each cell size."""
        return [self._grid(shape[0], n)[0] * self._grid(shape[1], n)[0] for n in self.sizes]

    def check_settings(self) -> None:
        check_count("step", self.step)
        check_flag("position", self.position)
        listed = isinstance(self.sizes, Sequence | np.ndarray) and len(self.sizes)
        if not listed or not all(is_count(size) for size in self.sizes):
            raise ValueError(
                f"sizes must list cell sizes in pixels, such as (4,) or (4, 6); got {self.sizes!r}."
            )

    def patch_sides(self, shape: Sequence[int]) -> Indices:
        return np.repeat(self._cells * np.asarray(self.sizes), self._counts(shape))

    def _allocate(
        self, shape: tuple[int, ...], length: int
    ) -> tuple[Descriptors, list[tuple[int, Float32Array]]]:
        """Descriptors with their positions filled in, and each cell size with its rows to fill."""
        height, width = shape[:2]
        grids = [(self._grid(height, size), self._grid(width, size)) for size in self.sizes]
        total = sum(rows * columns for (rows, _), (columns, _) in grids)
        values = np.empty((total, length + 2 if self.position else length), np.float32)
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
