"""Outputs that are whole or absent."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
DRAFTS = ".mahavec-*.part"  # A kill can leave one behind.


def check_writable(path: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Fail now, not after the work, if `path` could not be written or is one of the `inputs`."""
    path = Path(path)
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten. Choose another name.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: there is no folder {path.parent}. Create it first."
        )
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another name.")
    if not is_stream(path):
        with explained(path):
            probe = _beside(path)
            probe.touch(exist_ok=False)
            probe.unlink()


@contextmanager
def atomic_write(
    path: PathLike, durable: bool = True, keep_draft: bool = True
) -> Iterator[BinaryIO]:
    """Write a new file beside `path`, and put it in place only once it is whole and on disk.

    What can be made again, and is checked when it is read, need not be `durable`. With
    `keep_draft`, a durable file that cannot be put in place is left beside it.
    """
    if durable:
        check_writable(path)
    path = Path(path)
    if is_stream(path):
        with explained(path), path.open("wb") as stream:
            yield stream
        return
    draft, is_kept = _beside(path), False
    try:
        with explained(path), draft.open("xb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        is_kept = durable and keep_draft  # It is whole, and may have taken hours.
        put_in_place(draft, path, is_kept)
    finally:
        if not is_kept:
            draft.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path, is_kept: bool = True) -> None:
    with suppress(OSError):  # There is no earlier file, or the file system has no permissions.
        shutil.copymode(path, draft)
    try:
        draft.replace(path.resolve())
    except OSError as error:  # On Windows, another program may have the earlier file open.
        remedy = (
            f"The new file is {draft}: rename it." if is_kept else "Close it in other programs."
        )
        raise type(error)(f"cannot replace {path}: {error.strerror or error}. {remedy}") from error


def version_of(file: Path) -> tuple[int, int]:
    """Its size and the time of its last change, or for a folder their sums over its files."""
    size = time = 0
    with suppress(OSError):
        for each in file.rglob("*") if file.is_dir() else [file]:
            status = each.stat()
            size, time = size + status.st_size, time + status.st_mtime_ns
    return size, time


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which must not be replaced."""
    return path.exists() and not path.is_file()


def _beside(path: Path) -> Path:
    return path.resolve().with_name(DRAFTS.replace("*", secrets.token_hex(8)))


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(
            f"Cannot write {path}: {error.strerror or error}. Choose another place, or make room."
        ) from error


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Give a draft that becomes `folder` once it is whole. Whatever lies beside it is removed."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists already. Remove it, or choose another with -o.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mahavec-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
