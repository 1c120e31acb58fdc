"""An output that is written piece by piece, and that a later run of the same work takes up.

NAME.partial grows until it is whole, and then becomes NAME. NAME.progress has a line that
identifies the work, and then a line for each piece: its inputs, its length and its checksum.
A piece counts only if all three still hold, so the two files may be cut off at any byte.
"""

import json
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from mahavec.runtime.cache import cache_key
from mahavec.runtime.files import explained, put_in_place, version_of


def stamp(files: Iterable[Path], *more: Any) -> str:
    """Changes if one of the files does, or appears or goes."""
    return cache_key([[str(file), version_of(file)] for file in files], more)[:16]


def side_files(path: Path) -> tuple[Path, Path]:
    path = path.resolve()
    return path.with_name(f"{path.name}.partial"), path.with_name(f"{path.name}.progress")


class Output(ABC):
    def __init__(self, head: bytes) -> None:
        self.head = head  # The first bytes. Until the end, others of that length may replace them.
        self.notes: list[Any] = []  # One for each piece, of this run or an earlier one.

    @abstractmethod
    def add(self, inputs: str, content: bytes, note: Any) -> None: ...

    def keep(self, count: int) -> None:
        """Before any is added, drop the earlier run's pieces after the first `count`."""
        del self.notes[count:]


class _Resumable(Output):
    def __init__(self, path: Path, head: bytes, data: BinaryIO, journal: BinaryIO) -> None:
        super().__init__(head)
        self._path, self._data, self._journal = path, data, journal

    def add(self, inputs: str, content: bytes, note: Any) -> None:
        with explained(self._path):
            _write(self._data, content)
            _write(self._journal, _line([inputs, len(content), zlib.crc32(content), note]))
        self.notes.append(note)

    def keep(self, count: int) -> None:
        del self.notes[count:], self._ends[count + 1 :]
        with explained(self._path):
            for file, end in zip((self._data, self._journal), self._ends[count], strict=True):
                file.truncate(end)
                file.seek(end)

    def resume(self, work: str, stamps: Sequence[str]) -> None:
        """Keep the pieces of an earlier run, as far as they still hold."""
        self._ends = [(len(self.head), len(title := _line(work)))]
        if self._journal.readline() == title:
            self._data.seek(len(self.head))
            for expected, line in zip(stamps, self._journal, strict=False):
                try:
                    inputs, length, checksum, note = json.loads(line[: line.index(b"\n")])
                    content = self._data.read(length)
                except (TypeError, ValueError):
                    break
                if (inputs, length, checksum) != (expected, len(content), zlib.crc32(content)):
                    break
                self.notes.append(note)
                self._ends.append((self._ends[-1][0] + length, self._ends[-1][1] + len(line)))
        for file, start in ((self._data, self.head), (self._journal, title)):
            file.seek(0)
            file.write(start)
        self.keep(len(self.notes))


@contextmanager
def resumable(path: Path, work: str, head: bytes, stamps: Sequence[str]) -> Iterator[Output]:
    """`work` identifies all that the pieces depend on, beside each one's own `stamps`."""
    partial, progress = side_files(path)
    _check_not_foreign(partial, progress)
    with _locked(path):
        with _opened(progress, path) as journal, _opened(partial, path) as data:
            output = _Resumable(path, head, data, journal)
            try:
                with explained(path):
                    output.resume(f"mahavec {work}", stamps)
                yield output
            except BaseException:
                if not output.notes:
                    _remove(partial, progress)
                raise
            with explained(path):
                data.seek(0)
                _write(data, output.head)
                os.fsync(data.fileno())
        put_in_place(partial, path)
        _remove(progress)


def _check_not_foreign(partial: Path, progress: Path) -> None:
    start, mark = b"", b'"mahavec '
    with suppress(FileNotFoundError), progress.open("rb") as file:
        start = file.read(len(mark))
    if not mark.startswith(start) or (partial.exists() and not progress.exists()):
        raise FileExistsError(
            f"{progress if start else partial} is in the way, and mahavec cannot resume from it. "
            "Move it, or choose another name for the output."
        )


@contextmanager
def _opened(file: Path, output: Path) -> Iterator[BinaryIO]:
    with explained(output):
        file.touch()
        stream = file.open("r+b")
    try:
        yield stream
    finally:
        with suppress(OSError):  # Only what a full disk has refused is left to write.
            stream.close()


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    file = output.resolve().with_name(f".{output.resolve().name}.lock")
    lock = FileLock(file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"Another run is writing {output}. Wait for it, or choose another name."
        ) from None
    except (NotImplementedError, OSError):
        pass  # Some network file systems have no locks.
    try:
        yield
    finally:
        _remove(file)
        lock.release()


def _remove(*files: Path) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()


def _write(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()


def _line(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
