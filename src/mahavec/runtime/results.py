"""A folder of results, which never mixes two runs and never loses what the user has changed."""

import hashlib
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mahavec.exceptions import warn
from mahavec.runtime.files import atomic_write, explained
from mahavec.runtime.text import some_of

_RECORD = ".mahavec-results.json"  # It has the digest of each file that the last run wrote.


def holds_results(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def results_in(folder: Path) -> Collection[str]:
    """The names of the files that a run has written there."""
    return _recorded(folder).keys()


def is_a_result(file: Path) -> bool:
    return name_as_written(file) in results_in(file.parent)


def check_folder(folder: Path) -> None:
    """Fail now, not after the work, if results could not be put there."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and the results need a folder. Name another.")
    with explained(folder):
        nearest = next(filter(Path.exists, [folder, *folder.absolute().parents]))
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def results_folder(folder: Path, earlier: Iterable[str] = ()) -> Iterator[Path]:
    """Give an empty folder, whose files replace the last run's once they are all written.

    Files with the names `earlier` count as the last run's too, whether it recorded them or not.
    """
    check_folder(folder)
    is_new = not folder.exists()
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".mahavec-", dir=folder)
    try:
        with scratch:
            (draft := Path(scratch.name, "new")).mkdir()
            yield draft
            with explained(folder):
                _replace(folder, draft, earlier)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _replace(folder: Path, draft: Path, earlier: Iterable[str]) -> None:
    """Every old file leaves before a new one comes. A failure undoes the moves."""
    files = sorted(each for each in draft.rglob("*") if each.is_file())
    new, recorded = {f.relative_to(draft).as_posix(): _digest(f) for f in files}, _recorded(folder)
    with atomic_write(draft / _RECORD) as stream:
        stream.write(json.dumps(new).encode())
    moves, kept, removed = [], [], []
    for number, name in enumerate(dict.fromkeys([*recorded, *earlier, *new, _RECORD])):
        if not (file := folder / name).is_file():
            continue
        if file.name == _RECORD or _digest(file) in (recorded.get(name), new.get(name)):
            moves.append((file, draft.with_name(str(number))))
            removed += [name] * (name != _RECORD)
        else:
            moves.append((file, name_to_keep(file)))
            kept.append(f"{name} as {moves[-1][1].name}")
    moves += [(draft / name, folder / name) for name in (_RECORD, *new)]
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source.rename(target), source))
    except BaseException:
        for target, source in reversed(done):
            target.rename(source)
        raise
    for name in recorded:
        with suppress(OSError):  # It goes only if it is empty.
            (folder / name).parent.rmdir()
    if gone := sorted({Path(name).parts[0] for name in removed} - {Path(n).parts[0] for n in new}):
        warn(
            f"These results of an earlier run are deleted from {folder}: {some_of(gone)}. Give "
            "each run that you want to keep a folder of its own."
        )
    if kept:
        warn(f"{folder} had files that may hold your changes. They are kept: {some_of(kept)}.")


def _recorded(folder: Path) -> dict[str, str]:
    """Without a sound record, every file may be the user's."""
    try:
        digests = json.loads((folder / _RECORD).read_bytes())
        inside = (n for n in digests if (folder / n).resolve().is_relative_to(folder.resolve()))
        return {name: digests[name] for name in inside}
    except (OSError, TypeError, ValueError):
        return {}


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def name_to_keep(file: Path) -> Path:
    stem, dot, ending = file.name.partition(".")
    names = (file.with_name(f"{stem}-kept-{number}{dot}{ending}") for number in count(1))
    return next(name for name in names if not name.exists())


def name_as_written(file: Path) -> str:
    """Its name before it was kept."""
    return re.sub(r"-kept-\d+(?=\.)", "", file.name, count=1)
