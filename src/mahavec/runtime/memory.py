"""The memory budget, and arrays on disk for what exceeds it."""

import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.core.checks import is_count
from mahavec.exceptions import warn
from mahavec.runtime.cache import default_folder
from mahavec.runtime.files import check_writable
from mahavec.runtime.text import in_bytes
from mahavec.runtime.threads import thread_count

# The default ignores the machine's memory, since the budget chooses the solver and so the model.
_DEFAULT = 1.5 * 2**30
_PROGRAM, _TORCH = 400 * 2**20, 400 * 2**20  # What is taken before the first image.
# The vectors get this share of what the program leaves, and the threads the rest.
_FOR_VECTORS = 0.6
_AMOUNT = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([KMGT])(I?)B?\s*")
_KEPT_FREE = 100 * 2**20  # Scratch files leave this much, since a full disk harms other programs.


class Budget:
    """Shares `max_memory` out among the vectors and the threads."""

    def __init__(self, max_memory: Any, with_torch: bool = False) -> None:
        self._given = max_memory is not None
        total = _bytes_in(max_memory) if self._given else _DEFAULT
        program = _PROGRAM + _TORCH if with_torch else _PROGRAM
        if total < program:
            warn(
                f"`max_memory` is {in_bytes(total)}, but the program alone takes "
                f"about {in_bytes(program)}. It will use as little as it can."
            )
        self._spare = max(total - program, 0)
        self.for_vectors = _FOR_VECTORS * self._spare

    def threads(self, n_jobs: int | None, bytes_each: float) -> int:
        """The default budget uses every core: machines with many have memory to match."""
        fitting = int((self._spare - self.for_vectors) // bytes_each) if self._given else math.inf
        return int(max(1, min(thread_count(n_jobs), fitting)))


class Memo:
    """Values that one run keeps while they have room. Threads may share it.

    A run passes over its images in turn, so the first are kept, and none makes way for a later one.
    """

    def __init__(self) -> None:
        self._lock, self._kept = threading.Lock(), dict[Hashable, tuple[Any, int]]()
        self._size, self._limit = 0, 0.0

    def limit_to(self, limit: float) -> None:
        with self._lock:
            self._limit = limit
            while self._kept and self._size > limit:
                self._size -= self._kept.popitem()[1][1]

    def get(self, key: Hashable) -> Any:
        return self._kept.get(key, (None,))[0]

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            if key not in self._kept and self._size + size <= self._limit:
                self._kept[key] = (value, size)
                self._size += size


def _bytes_in(amount: Any) -> float:
    if is_count(amount):
        return int(amount)
    if isinstance(amount, str) and (found := _AMOUNT.fullmatch(amount.upper())):
        base = 1024 if found[3] else 1000
        return float(found[1]) * float(base ** (1 + "KMGT".index(found[2])))
    raise ValueError(f"max_memory must be an amount such as 4GB or 800MB; got {amount!r}.")


def scratch_folder() -> Path:
    """The cache's comes before the temporary one, which on many systems is itself in memory."""
    if given := os.environ.get("MAHAVEC_SCRATCH"):
        if not Path(given).is_dir():
            raise FileNotFoundError(f"MAHAVEC_SCRATCH is {given}, which is no folder. Create it.")
        return Path(given)
    with suppress(OSError):
        default_folder().mkdir(parents=True, exist_ok=True)
        check_writable(default_folder() / "probe")
        return default_folder()
    return Path(tempfile.gettempdir())


def free_bytes(folder: Path) -> int:
    return max(shutil.disk_usage(folder).free - _KEPT_FREE, 0)


def check_space(folder: Path, needed: int, purpose: str, remedy: str, kept_free: int = 0) -> None:
    if needed > (free := max(shutil.disk_usage(folder).free - kept_free, 0)):
        raise OSError(
            f"{purpose} would take {in_bytes(needed)} in {folder}, which has {in_bytes(free)} "
            f"to spare.\nMake room, or {remedy}."
        )


def check_scratch(needed: int) -> None:
    remedy = "set MAHAVEC_SCRATCH to a folder on another disk, or raise `max_memory`"
    purpose = "the vectors that do not fit in memory"
    check_space(scratch_folder(), needed, purpose, remedy, _KEPT_FREE)


def zeros(shape: tuple[int, int], on_disk: bool) -> Float32Array:
    """On disk, it is a mapped file without a name, so that not even a kill leaves it behind."""
    size = 4 * math.prod(shape)
    if not on_disk or not size:
        return np.zeros(shape, np.float32)
    check_scratch(size)
    with tempfile.TemporaryFile(dir=scratch_folder()) as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # Writing to a map on a full disk ends the process.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, np.float32, "r+", shape=shape).view(np.ndarray)
