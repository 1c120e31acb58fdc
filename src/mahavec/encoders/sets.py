"""The sequences of descriptor sets that encoders take."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mahavec.core.fitting import Map
from mahavec.features.base import DescriptorSets
from mahavec.features.descriptors import Descriptors
from mahavec.images.pixels import is_path


def indexable(sets: Any) -> Any:
    """The sets as something that integers index, without computing a lazy sequence."""
    lone = isinstance(sets, np.ndarray) and sets.ndim < 3 and sets.dtype != object and sets.size
    if lone or is_path(sets) or isinstance(sets, Descriptors) or not np.iterable(sets):
        raise ValueError(
            "expected a list with one T×d array of descriptors for each image. Put a single set "
            "in a list; to start from images, put an extractor such as DenseSIFT first."
        )
    by_position = hasattr(sets, "__len__") and hasattr(sets, "__getitem__")
    return sets if by_position and not hasattr(sets, "iloc") else list(sets)


def each_set(
    sets: Any, indices: Sequence[int], use: Callable[[int, Any], Any], run: Map
) -> Iterator[Any]:
    """Call `use` with each index and its set. A lazy sequence computes them in its batches."""
    if not isinstance(sets, DescriptorSets):
        return run(lambda index: use(index, sets[index]), indices)
    done = run(lambda batch: list(map(use, batch, sets.take(batch))), sets.batches(indices))
    return (result for results in done for result in results)
