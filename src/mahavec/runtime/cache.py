"""A folder of finished results, named by the digest of all that they depend on."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from mahavec._version import __version__

_LIMIT_BYTES = 2 * 2**30
_SUFFIX = ".cached"


def default_folder() -> Path:
    return Path(os.environ.get("MAHAVEC_CACHE") or platformdirs.user_cache_path("mahavec"))


def cache_key(*parts: Any) -> str:
    """A digest of `parts`, which must be fit for JSON, and of the code that computes on them."""
    text = json.dumps([__version__, _source_digest(), parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _source_digest() -> str:
    """Installs from a git URL differ while their version stays the same."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class Cache:
    """Entries are written atomically, so runs may share the folder and be killed at any moment."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def path(self, key: str, kind: str) -> Path:
        """Where an entry lies, or would lie. Asking counts as using it."""
        path = self.folder / f"{key}.{kind}{_SUFFIX}"
        with suppress(OSError):
            os.utime(path)
        return path

    def trim(self, kind: str) -> None:
        """Remove the entries of one kind that were unused for longest, down to the limit."""
        with suppress(OSError):  # Another run is trimming too.
            entries = [(path.stat(), path) for path in self.folder.glob(f"*.{kind}{_SUFFIX}")]
            excess = sum(status.st_size for status, _ in entries) - _LIMIT_BYTES
            for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
                if excess <= 0:
                    break
                path.unlink()
                excess -= status.st_size
