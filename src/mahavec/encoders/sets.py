"""The sequences of descriptor sets that encoders take."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mahavec.features.describing import Describe
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.features.extractor import DescriptorSets
from mahavec.io.pixels import is_path
from mahavec.preprocessing.preprocessor import StandalonePreprocessor
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import TileStream
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Chain, Step, run_step
from mahavec.runtime.threads import map_batches


class Sets:
    """Sets that a user gave, as rows to apply steps to. A lazy sequence is not computed yet."""

    def __init__(self, sets: Any, executor: Executor) -> None:
        lone = isinstance(sets, np.ndarray) and sets.ndim < 3 and sets.dtype != object and sets.size
        if lone or is_path(sets) or isinstance(sets, Descriptors) or not np.iterable(sets):
            raise ValueError(
                "Expected a list with one T×d array of descriptors for each image. Put a single "
                "set in a list; to start from images, put an extractor such as DenseSIFT first."
            )
        by_position = hasattr(sets, "__len__") and hasattr(sets, "__getitem__")
        self._sets: Any = sets if by_position and not hasattr(sets, "iloc") else list(sets)
        self.executor = executor

    def __len__(self) -> int:
        return len(self._sets)

    def name(self, row: int) -> str:
        return f"set {row}"

    def apply(self, rows: Sequence[int], *steps: Step) -> Iterator[Any]:
        """Apply the steps to these rows' descriptors, in order."""
        if isinstance(self._sets, DescriptorSets):
            return self._from_images(self._sets, rows, steps)
        return self._from_memory(rows, Chain(*steps))

    def _from_images(
        self, sets: DescriptorSets, rows: Sequence[int], steps: Sequence[Step]
    ) -> Iterator[Any]:
        stream = TileStream(StandalonePreprocessor(), Chain(Describe([sets.extractor]), *steps))
        requests = [Request(row, sets.images[row], [(row, None)]) for row in rows]
        with self.executor.map(stream, requests) as results:
            for result in results:
                if result.failed:
                    raise result.value
                yield result.value

    def _from_memory(self, rows: Sequence[int], step: Step) -> Iterator[Any]:
        """Never on a cluster: sending descriptors would cost more than encoding them."""

        def apply(batch: Sequence[int]) -> Sequence[Any]:
            sets = [as_descriptors(self._sets[row], on_device=True, in_bands=True) for row in batch]
            return run_step(step, [[each] for each in sets], batch)

        step.prepare(self.executor)
        with self.executor.threads() as thread_map:
            yield from map_batches(apply, rows, step.batch_size, thread_map)
