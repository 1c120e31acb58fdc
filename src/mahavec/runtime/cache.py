"""A folder of finished results, named by the digest of all that they depend on."""

import hashlib
import json
import math
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors
import safetensors.numpy

from mahavec._version import __version__
from mahavec.core.arrays import Array
from mahavec.exceptions import warn
from mahavec.runtime.files import DRAFTS, PathLike, atomic_write, check_writable
from mahavec.runtime.limits import number_from_environment

_GIGABYTES = 10
_SUFFIX = ".cached"
# Trimming lists the whole folder, so it waits until this share of the limit has been written.
_SHARE_BETWEEN_TRIMS = 0.02
_CHECK = "crc32"
_OWNER_ALONE, _OTHERS = 0o700, 0o077


def default_folder() -> Path:
    return Path(os.environ.get("MAHAVEC_CACHE") or platformdirs.user_cache_path("mahavec"))


def make_private(folder: Path) -> None:
    """Features tell much of their images. A folder that holds other things too keeps its mode."""
    folder.mkdir(_OWNER_ALONE, parents=True, exist_ok=True)
    with suppress(OSError):  # It is another user's, or the file system has no permissions.
        if folder.stat().st_mode & _OTHERS and all(map(_is_ours, folder.iterdir())):
            folder.chmod(_OWNER_ALONE)


def _is_ours(path: Path) -> bool:
    return path.suffix == _SUFFIX or path.match(DRAFTS)


def limit_in_bytes() -> float:
    return 1e9 * number_from_environment("MAHAVEC_CACHE_GB", _GIGABYTES)


def cache_key(*parts: Any) -> str:
    """A digest of `parts`, which must be fit for JSON, and of this version."""
    return hashlib.sha256(json.dumps([__version__, parts], sort_keys=True).encode()).hexdigest()


def clear_cache(folder: PathLike | None = None) -> int:
    """Remove the kept features and evaluation results. Other files are left alone.

    Parameters
    ----------
    folder : path or None, default=None
        None is the folder in MAHAVEC_CACHE, or else the user's cache folder.

    Returns
    -------
    int
        The bytes that were freed.
    """
    folder = default_folder() if folder is None else Path(folder)
    found = entries(folder) + entries(folder, DRAFTS)
    for _, path in found:
        path.unlink(missing_ok=True)
    return sum(status.st_size for status, _ in found)


def entries(folder: Path, pattern: str = f"*{_SUFFIX}") -> list[tuple[os.stat_result, Path]]:
    found = []
    for path in folder.glob(pattern):
        with suppress(OSError):  # Another run has just removed it.
            found.append((path.stat(), path))
    return found


class Cache:
    """Entries are written atomically, so runs may share the folder and be killed at any moment.

    True is the default folder. If the cache is unwanted or cannot be written, a temporary folder
    serves, and goes with this object.
    """

    def __init__(self, setting: bool | PathLike = True) -> None:
        self._lock, self._untrimmed, self._full = threading.Lock(), math.inf, False
        self._limit, self._is_wanted = limit_in_bytes(), setting is not False
        self.seconds_saved = 0.0  # What it once took to compute the features that were read.
        if setting is not False:
            self.folder = default_folder() if setting is True else Path(setting)
            try:
                make_private(self.folder)
                check_writable(self.folder / "probe")
                return
            except OSError:
                warn(
                    f"Cannot write the cache {self.folder}, so this run could not resume. "
                    "Set MAHAVEC_CACHE to another folder."
                )
        self.folder = Path(tempfile.mkdtemp(prefix="mahavec-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._is_wanted,)  # A cluster's worker has a folder of its own.

    def count_saving(self, seconds: float) -> None:
        with self._lock:
            self.seconds_saved += seconds

    def path(self, key: str, kind: str) -> Path:
        """Where an entry lies, or would lie. Asking counts as using it."""
        path = self.folder / f"{key}.{kind}{_SUFFIX}"
        with suppress(OSError):
            os.utime(path)
        return path

    def read(self, key: str, kind: str) -> dict[str, Array] | None:
        """The arrays that `write` kept, if they are there and whole."""
        with suppress(OSError, safetensors.SafetensorError, KeyError, ValueError):
            arrays = safetensors.numpy.load(self.path(key, kind).read_bytes())
            if arrays.pop(_CHECK).tolist() == [_crc(arrays)]:
                return arrays
        return None

    def write(self, key: str, kind: str, arrays: dict[str, Array]) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        content = safetensors.numpy.save(arrays | {_CHECK: np.array([_crc(arrays)])})
        with self.writing(key, kind) as path, atomic_write(path, durable=False) as stream:
            stream.write(content)

    @contextmanager
    def writing(self, key: str, kind: str) -> Iterator[Path]:
        """Give the path to write. A full disk must not cost the run itself."""
        path = self.path(key, kind)
        try:
            yield path
            size = path.stat().st_size if path.exists() else 0
            with suppress(OSError):
                path.chmod(0o600)
        except OSError as error:
            if not self._full:
                self._full = True
                warn(f"Some results are not kept for reuse: {error}")
            return
        with self._lock:
            self._untrimmed += size
            if self._untrimmed > _SHARE_BETWEEN_TRIMS * self._limit:
                self._untrimmed = 0
                self._trim()

    def _trim(self) -> None:
        """Remove what was unused for longest. Results go last: they are small and slow to make."""
        found = entries(self.folder)
        excess = sum(status.st_size for status, _ in found) - self._limit
        for status, path in sorted(found, key=lambda e: (".result." in e[1].name, e[0].st_mtime)):
            if excess <= 0:
                break
            with suppress(OSError):
                path.unlink()
            excess -= status.st_size


class NoCache(Cache):
    """For images that will not come again: nothing of them is written."""

    def __init__(self) -> None:
        self.seconds_saved = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return NoCache, ()

    def read(self, key: str, kind: str) -> None:
        return None

    def write(self, key: str, kind: str, arrays: dict[str, Array]) -> None:
        pass


def _crc(arrays: dict[str, Array]) -> int:
    value = 0
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(
            array.reshape(-1).view(np.uint8).data,
            zlib.crc32(f"{name}{array.shape}".encode(), value),
        )
    return value
