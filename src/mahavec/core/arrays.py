"""Names for the array types in signatures."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Float32Array: TypeAlias = NDArray[np.float32]
Float64Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# The built-in `map`, or one on threads that keeps the order.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
