"""Work on a Dask cluster. Dask schedules it, and repeats what a lost worker leaves undone."""

import logging
import os
import sys
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from mahavec._source import source_digest
from mahavec.exceptions import MahavecWarning, warn
from mahavec.runtime.files import PathLike
from mahavec.runtime.shared import SharedContext

_SECONDS_TO_CONNECT = 5
_SECONDS_WITHOUT_WORKERS = 15
_TASKS_A_THREAD = 4  # Under way at once. Finished ones wait on the workers until it is their turn.
_SAME_CODE = "Install the same mahavec, with its extra 'cluster', on the scheduler and all workers."


class Job(Protocol):
    """What all tasks share, such as a codebook. Each worker receives it and prepares it once."""

    def prepare(self) -> None: ...

    def run(self, items: Sequence[Any]) -> Any: ...


class Task(NamedTuple):
    items: Sequence[Any]
    files: Sequence[PathLike]  # These are the files that it reads, as absolute paths.


@contextmanager
def connected(address: str | None) -> Iterator["Cluster | None"]:
    """The cluster whose scheduler is at `address`. Without one, that of any active client."""
    if address is None:
        yield active_cluster()
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            f"A scheduler needs Dask ({error}).\n"
            "Install mahavec's extra 'cluster': in its folder, run pip install '.[cluster]'"
        ) from error
    for name in ("distributed", "distributed.client"):  # Its failures become our errors.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except Exception as error:  # A malformed address raises nearly anything.
        raise ConnectionError(
            f"No Dask scheduler answers at {address} ({error}).\n"
            "Start one with 'dask scheduler', and give the address that it prints."
        ) from error
    with client:
        yield Cluster(client)


def active_cluster() -> "Cluster | None":
    """None inside a task, too: it has its share of the cluster already."""
    if not (distributed := sys.modules.get("distributed")):
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        client = distributed.default_client()
        # One that failed to connect stays the default until it is collected.
        return None if client.asynchronous or client.status != "running" else Cluster(client)
    return None


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def n_threads(self) -> int:
        """A cluster that starts its workers on demand may have none yet, and counts as one."""
        with self._explained():
            return max(1, int(sum(self._client.nthreads().values())))

    def map(self, job: Job, tasks: Iterable[Task]) -> Generator[Any]:
        """The tasks' results in order, computed only a little ahead of their reader."""
        import cloudpickle

        name, pending = uuid.uuid4().hex, deque[Any]()
        # The job is a task's result and is not scattered, so the scheduler can make it again.
        shared = self._submit(f"job-{name}", _Shared, cloudpickle.dumps(job), source_digest())
        try:
            for number, task in enumerate(tasks):
                if number % 64 == 0:  # Workers come and go.
                    ahead = _TASKS_A_THREAD * max(self.n_threads(), 2)
                packed = cloudpickle.dumps(task)
                pending.append(self._submit(f"task-{name}-{number}", _do, shared, packed))
                while len(pending) > ahead:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        finally:
            for future in (*pending, shared):  # A traceback would keep them, and so the work.
                future.release()

    def _submit(self, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=f"mahavec-{key}")

    def _result(self, future: Any) -> Any:
        reply = None
        while reply is None:
            with self._explained(), suppress(TimeoutError):
                reply = future.result(_SECONDS_WITHOUT_WORKERS)
            with self._explained():
                if reply is None and not self._client.nthreads():
                    warn("The cluster has no workers. Waiting for one.")
        # A file that is missing here too is an image's problem, not the cluster's.
        if unseen := [file for file in reply.unseen if os.access(file, os.R_OK)]:
            raise FileNotFoundError(
                f"The worker {reply.worker} cannot read {unseen[0]}, though this machine can.\n"
                "Workers read the images themselves: mount the folder at the same path on all."
            )
        for message, category in reply.warnings:
            if category is MahavecWarning:
                warn(message)
            else:
                warnings.warn(message, category, stacklevel=2)  # noqa: TID251 - as it was given.
        if reply.error is not None:
            raise reply.error
        return reply.value

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise OSError(
                "One task has ended several workers in turn, most likely for lack of memory.\n"
                "Give each worker a higher memory limit, or fewer threads."
            ) from error
        except (CancelledError, OSError, RuntimeError, ImportError) as error:
            if isinstance(error, ImportError) or "deserializ" in str(error):
                raise ImportError(f"The cluster cannot run mahavec.\n{_SAME_CODE}") from error
            raise ConnectionError(
                "The Dask scheduler is gone, or has cancelled the work.\n"
                "Start the cluster again, and repeat the command."
            ) from error


class _TaskResult(NamedTuple):
    worker: str
    unseen: list[PathLike]
    warnings: list[tuple[str, type[Warning]]]
    value: Any = None
    error: Exception | None = None


class _Shared:
    """A job on a worker. It passes from one to the next as it came, and is made ready on each."""

    def __init__(self, packed: bytes, digest: str) -> None:
        self._packed, self._digest, self._lock = packed, digest, threading.Lock()
        self._job: Job | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._packed, self._digest)

    def job(self, worker: str) -> Job:
        import cloudpickle

        if self._digest != source_digest():
            raise ImportError(f"The worker {worker} has another version of mahavec.\n{_SAME_CODE}")
        with self._lock:
            try:
                if self._job is None:
                    (job := cloudpickle.loads(self._packed)).prepare()
                    self._job = job
            except (ImportError, OSError, ValueError) as error:
                remedy = "\nInstall it there." if isinstance(error, ModuleNotFoundError) else ""
                raise ValueError(f"On the worker {worker}: {error}{remedy}") from error
            return self._job


def _do(shared: _Shared, packed: bytes) -> _TaskResult:
    import cloudpickle
    from distributed import get_worker

    reply = _TaskResult(get_worker().address, [], [])
    _in_task.warnings = reply.warnings
    try:
        with _RELAYING:
            job, task = shared.job(reply.worker), cloudpickle.loads(packed)
            reply.unseen.extend(file for file in task.files if not os.access(file, os.R_OK))
            return reply._replace(value=job.run(task.items))
    except Exception as error:  # The client raises it, unless the unseen files explain it.
        return reply._replace(error=error)
    finally:
        _in_task.warnings = None


@contextmanager
def _relay_warnings() -> Iterator[None]:
    """A task's warnings are for the user, who does not read the workers' logs."""

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if (kept := getattr(_in_task, "warnings", None)) is None:
            usual(message, category, *rest, **named)
        else:
            kept.append((str(message), category))

    with warnings.catch_warnings():
        usual, warnings.showwarning = warnings.showwarning, show
        yield


_in_task = threading.local()
_RELAYING = SharedContext(_relay_warnings)
