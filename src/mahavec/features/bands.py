"""Descriptors that are too many to hold at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices

# A grid that suits small images gives a large one more descriptors than any budget could hold.
MOST_BYTES_AT_ONCE = 64 * 2**20


@dataclass(frozen=True)
class Bands:
    """Stands for a T×d array, whose rows are computed for one band of the image at a time.

    Whatever can goes through `parts_of`. Anything else may ask for the whole array.
    """

    shape: tuple[int, int]
    compute: Callable[[], Iterator[Float32Array]]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, ascending: Indices) -> Float32Array:
        rows = np.empty((len(ascending), self.shape[1]), np.float32)
        for span, band in parts_of(self):
            start, stop = np.searchsorted(ascending, (span.start, span.stop))
            rows[start:stop] = band[ascending[start:stop] - span.start]
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float32Array:
        return np.asarray(self[np.arange(len(self))], dtype)


def parts_of(values: Array | Bands) -> Iterator[tuple[slice, Array]]:
    """Each band, and its rows among all. An ordinary array is one part."""
    first = 0
    for part in values.compute() if isinstance(values, Bands) else [values]:
        yield slice(first, first := first + len(part)), part
