"""The stream from images to the descriptors of some branches, within the memory budget."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.embedding.branches import Branch, networks_of, on_device
from mahavec.embedding.recall import DescribeOnce, RecallingStream
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.describing import Describe
from mahavec.io.pixels import is_path
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import TileResult, TileStream
from mahavec.runtime.devices import BATCH, device_of, uses_torch
from mahavec.runtime.executor import Executor
from mahavec.runtime.memory import Budget
from mahavec.runtime.steps import Chain, Each, SideBySide, Step

# A thread holds the assignment loop's arrays, and the vectors that wait for their reader.
_BYTES_A_THREAD = 40 * 2**20
_BYTES_A_PIXEL = 24  # A pixel is held as decoded, as floats, and in the extractors' planes.
_MOST_FOR_A_DEVICE = 8  # Threads. They only decode, and this many keep the device busy.


def stream(
    requests: Sequence[Request],
    preprocessor: Preprocessor,
    branches: Sequence[Branch],
    steps: Sequence[Step],
    executor: Executor,
    area: float,
    average: bool = False,
    tiles_a_task: int | None = None,
) -> AbstractContextManager[Iterator[TileResult]]:
    """Read each tile, of up to `area` pixels, describe it, and apply `steps` to its descriptors."""
    placed = on_device(branches, executor.device)
    work = TileStream(preprocessor, described(branches, steps, executor), average, tiles_a_task)
    if (
        executor.memo
        and not (steps and steps[0].takes_pixels)
        and _can_recall(requests, placed, executor)
    ):
        step = Chain(DescribeOnce(described(branches, [], executor), executor.memo), *steps)
        reading = repr((preprocessor, [_settings_of(each) for each in networks_of(placed)]))
        work = RecallingStream(preprocessor, step, average, memo=executor.memo, reading=reading)
    return replace(executor, n_jobs=thread_limit(branches, area, executor)).map(work, requests)


def described(branches: Sequence[Branch], steps: Sequence[Step], executor: Executor) -> Step:
    """From pixels to the branches' descriptors, and on through `steps`."""
    placed = on_device(branches, executor.device)
    describe: Step = Describe([branch.extractor for branch in placed])
    if steps and steps[0].takes_pixels:
        describe = SideBySide(describe, Each(np.asarray))
    return Chain(describe, *steps)


def _can_recall(
    requests: Sequence[Request], branches: Sequence[Branch], executor: Executor
) -> bool:
    """Other descriptors are large and quick to make, and a user's own code may be anything."""
    are_plain = all(type(branch.extractor) is DeepFeatures for branch in branches)
    are_here = executor.cluster is None and not _uses_device(branches, executor)
    return are_plain and are_here and all(request.content for request in requests)


def _settings_of(features: DeepFeatures) -> dict[str, Any]:
    """A module is known by its identity, since its fingerprint does not cover its code."""
    return vars(features) | {
        "model": str(features.model) if is_path(features.model) else id(features.model)
    }


def budget(branches: Sequence[Branch], executor: Executor) -> Budget:
    networks = bool(networks_of(branches))
    return Budget(executor.max_memory, with_torch=networks or _uses_device(branches, executor))


def thread_limit(branches: Sequence[Branch], area: float, executor: Executor) -> int:
    """As many threads as the budget has room for, each with an image of `area` pixels."""
    room, n_jobs = budget(branches, executor), executor.n_jobs
    if _uses_device(branches, executor):  # Each holds a batch.
        each = _BYTES_A_THREAD + _BYTES_A_PIXEL * area * BATCH
        return min(room.threads(n_jobs, each), _MOST_FOR_A_DEVICE)
    describing = Describe([branch.extractor for branch in branches]).working_bytes(area)
    return room.threads(n_jobs, _BYTES_A_THREAD + _BYTES_A_PIXEL * area + describing)


def devices(branches: Sequence[Branch], executor: Executor) -> list[str]:
    return [device_of(step) for each in on_device(branches, executor.device) for step in each[:2]]


def _uses_device(branches: Sequence[Branch], executor: Executor) -> bool:
    return any(map(uses_torch, devices(branches, executor)))


@contextmanager
def with_progress(
    opened: AbstractContextManager[Iterator[TileResult]],
    executor: Executor,
    description: str,
    n_images: int,
) -> Iterator[Iterator[TileResult]]:
    with opened as results, executor.stage(description, n_images) as advance:

        def counted(result: TileResult) -> TileResult:
            advance(1 / result.tile.total)
            return result

        yield map(counted, results)
