"""Which picture each file held when it got its label, so that a replaced one is noticed."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mahavec.io.naming import files_of
from mahavec.runtime.files import atomic_write, version_of

_BLOCK, _MOST_BLOCKS = 2**14, 16


def digest_of(image: Path) -> str:
    """Copying a file does not change it. It is empty text if the file cannot be read."""
    with suppress(OSError):
        return "".join(_digest(file, version_of(file)) for file in files_of(image))
    return ""


@lru_cache(2**17)
def _digest(file: Path, version: tuple[int, int]) -> str:
    """Of a large file, only some blocks from all over it are read."""
    digest = hashlib.sha256(str(size := version[0]).encode())
    if file.is_file():
        with file.open("rb") as stream:
            for start in range(0, size, max(_BLOCK, size // _MOST_BLOCKS)):
                stream.seek(start)
                digest.update(stream.read(_BLOCK))
    return digest.hexdigest()[:12]


class LabelledPictures:
    """For each image's name, the digest of the picture that its label is about."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, str] = {}
        self._saved: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._saved = dict(json.loads(path.read_bytes()))
        self._digests = dict(self._saved)

    def replaced(self, now: Mapping[str, str]) -> frozenset[str]:
        """A label that is new to it counts for the picture that is there `now`."""
        seen = [name for name, digest in now.items() if digest]
        found = [name for name in seen if self._digests.setdefault(name, now[name]) != now[name]]
        return frozenset(found)

    def judged(self, digests: Mapping[str, str]) -> None:
        """The user has just answered for these pictures."""
        self._digests |= {name: digest for name, digest in digests.items() if digest}

    def save(self) -> None:
        """A failure is left for the next time, since no label depends on it."""
        if self._digests != self._saved:
            with suppress(OSError), atomic_write(self._path, durable=False) as stream:
                stream.write(json.dumps(self._digests).encode())
                self._saved = dict(self._digests)
