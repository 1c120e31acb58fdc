"""The rectangles into which the edges of a scan's tiles divide it.

Tiles overlap, if only at the scan's border. Cells do not, so areas are summed over cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mahavec.core.arrays import Array, Float64Array, Indices

_MOST_MASK_CELLS = 1024  # Along a side. A finer outline would only make the polygons slow.


class CellGrid(NamedTuple):
    xs: Indices  # The edges, from 0 to the scan's width.
    ys: Indices

    @classmethod
    def of(cls, boxes: Indices, shape: Sequence[int]) -> "CellGrid":
        left, top, width, height = boxes.T
        return cls(
            np.unique([0, shape[1], *left, *(left + width)]),
            np.unique([0, shape[0], *top, *(top + height)]),
        )

    @classmethod
    def regular(cls, shape: Sequence[int], step: int) -> "CellGrid":
        return cls(*(np.append(np.arange(0, side, step), side) for side in shape[1::-1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ys) - 1, len(self.xs) - 1

    @property
    def areas(self) -> Indices:
        return np.outer(np.diff(self.ys), np.diff(self.xs))

    @classmethod
    def of_mask(cls, mask: Array, spanned: Sequence[int]) -> tuple["CellGrid", Array]:
        """The cells of a mask that spans this height and width, and the value of each."""
        steps = [-(-count // _MOST_MASK_CELLS) for count in mask.shape]
        firsts = [np.arange(0, count, step) for count, step in zip(mask.shape, steps, strict=True)]
        ys, xs = (
            np.append(starts * side // count, side)
            for starts, side, count in zip(firsts, spanned, mask.shape, strict=True)
        )
        middles = (
            np.minimum(starts + step // 2, count - 1)
            for starts, step, count in zip(firsts, steps, mask.shape, strict=True)
        )
        return cls(xs, ys), mask[np.ix_(*middles)]

    def divided_by(self, other: "CellGrid") -> "CellGrid":
        xs, ys = (
            np.union1d(own, more[more < own[-1]]) for own, more in zip(self, other, strict=True)
        )
        return CellGrid(xs, ys)

    def carried_to(self, finer: "CellGrid", values: Array) -> Array:
        return self.at(values, finer.xs[:-1], finer.ys[:-1])

    def means(self, boxes: Indices, values: Float64Array) -> Float64Array:
        """For each cell, the mean of the `values` of the boxes that cover it; NaN if none does."""
        sums, counts = np.zeros((*self.shape, values.shape[1])), np.zeros((*self.shape, 1))
        for cover, row in zip(self._covers(boxes), values, strict=True):
            sums[cover] += row
            counts[cover] += 1
        return np.asarray(sums / np.where(counts, counts, np.nan))

    def highest(self, boxes: Indices, values: Float64Array) -> Float64Array:
        found = np.full(self.shape, np.nan)
        for cover, value in zip(self._covers(boxes), values, strict=True):
            found[cover] = np.fmax(found[cover], value)
        return found

    def picture(self, values: Array, step: int) -> Array:
        """A pixel for each `step` × `step` of the scan, with the value at their middle."""
        xs, ys = (np.arange(0, edges[-1], step) + step // 2 for edges in self)
        return self.at(values, xs, ys)

    def at(self, values: Array, xs: ArrayLike, ys: ArrayLike) -> Array:
        """The values at these pixels. One beyond the last cell has that cell's."""
        columns, rows = (
            np.searchsorted(edges[:-1], places, side="right") - 1
            for edges, places in zip(self, (xs, ys), strict=True)
        )
        return np.asarray(values[np.ix_(rows, columns)])

    def _covers(self, boxes: Indices) -> list[tuple[slice, slice]]:
        left, top, width, height = boxes.T
        rows = np.searchsorted(self.ys, [top, top + height]).T.tolist()
        columns = np.searchsorted(self.xs, [left, left + width]).T.tolist()
        return [(slice(*y), slice(*x)) for y, x in zip(rows, columns, strict=True)]
