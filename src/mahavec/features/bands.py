"""Descriptors that are too many to hold at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahavec.core.arrays import Indices, Singles


@dataclass(frozen=True)
class Bands:
    """Stands for a T×d array, whose rows are computed for one band of the image at a time.

    Pooling and sampling go through the bands. Anything else may ask for the whole array.
    """

    shape: tuple[int, int]
    compute: Callable[[], Iterator[Singles]]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, ascending: Indices) -> Singles:
        rows, first = np.empty((len(ascending), self.shape[1]), np.float32), 0
        for band in self.compute():
            start, stop = np.searchsorted(ascending, (first, first + len(band)))
            rows[start:stop] = band[ascending[start:stop] - first]
            first += len(band)
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Singles:
        return np.asarray(self[np.arange(len(self))], dtype)
