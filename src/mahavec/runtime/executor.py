"""Where work runs: threads or Dask, the device, the memory, the cache, progress and a deadline."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Protocol, TypeVar

from mahavec.core.arrays import Map
from mahavec.runtime.cache import Cache
from mahavec.runtime.cluster import Cluster, Task, active_cluster
from mahavec.runtime.devices import torch_device, uses_torch
from mahavec.runtime.memory import Memo
from mahavec.runtime.progress import Advance, Deadline, Display, no_display
from mahavec.runtime.threads import threads

Item = TypeVar("Item")


class Work(Protocol):
    """What an executor maps over a list. Each worker of a cluster gets one pickled copy."""

    def prepare(self, executor: "Executor") -> None:
        """Load what cannot be pickled. It is called once, where the work will run."""

    def run(self, items: Sequence[Any], thread_map: Map) -> Iterator[Any]:
        """Yield the results in order."""

    def tasks(self, items: Sequence[Any], n_threads: int) -> Iterable[Task]:
        """Divide the items for a cluster with so many threads."""


@dataclass(frozen=True)
class Executor:
    """A public entry point makes one with `create`, and passes it down. None of it is saved."""

    n_jobs: int | None = None
    device: Any = None  # None leaves each step on its own device.
    max_memory: Any = None
    cluster: Cluster | None = None
    cache: Cache | None = None  # None is the user's own, opened when it is needed.
    display: Display = no_display
    deadline: Deadline | None = None
    # The extractors of the whole run. A network's pass keeps the layers of them all in the cache.
    extractors: tuple[Any, ...] = ()
    memo: Memo | None = None  # For a run that passes over its images several times.

    @staticmethod
    def create(n_jobs: int | None = None, device: Any = None, max_memory: Any = None) -> "Executor":
        """The rest comes from `as_default`, or else only the active Dask client is used."""
        outer = _default.get() or Executor(cluster=active_cluster())
        return replace(outer, n_jobs=n_jobs, device=device, max_memory=max_memory)

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """Reach the entry points that cannot be handed an executor, such as a `Pipeline`'s."""
        token = _default.set(self)
        try:
            yield
        finally:
            _default.reset(token)

    def threads(self) -> AbstractContextManager[Map]:
        return threads(self.n_jobs)

    def own_device(self, name: Any) -> Any:
        """torch's device for what this process computes. With a cluster, `name` is the workers'."""
        return torch_device(name) if uses_torch(name) and self.cluster is None else None

    @contextmanager
    def map(self, work: Work, items: Sequence[Any]) -> Iterator[Iterator[Any]]:
        """Give the results in order. Leaving the context ends the threads, or the tasks."""
        if self.cluster is None:
            work.prepare(self)  # It loads any network, whose threads are then limited too.
            with self.threads() as thread_map:
                yield work.run(items, thread_map)
            return
        job = _OnWorker(work, Executor(n_jobs=1, cache=self.cache, extractors=self.extractors))
        with closing(self.cluster.map(job, work.tasks(items, self.cluster.n_threads()))) as done:
            yield chain.from_iterable(done)

    @contextmanager
    def stage(self, description: str, total: float = 1.0) -> Iterator[Advance]:
        """A long part of the run. The function that it gives takes each amount as it is done."""
        start, done = time.monotonic(), 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            if self.deadline is not None:
                self.deadline.check(start, done / total)
            show(amount)

        with self.display(description, total) as show:
            yield advance

    def tracked(self, items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
        """A stage that advances with each item."""
        with self.stage(description, total) as advance:
            for item in items:
                yield item
                advance(1)


_default: ContextVar[Executor | None] = ContextVar("executor", default=None)


@dataclass
class _OnWorker:
    work: Work
    executor: Executor

    def prepare(self) -> None:
        self.work.prepare(self.executor)

    def run(self, items: Sequence[Any]) -> list[Any]:
        with self.executor.as_default(), self.executor.threads() as thread_map:
            return list(self.work.run(items, thread_map))
