"""The table on disk, which holds each change before anyone is told that it is made."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.label_table import read_labels, table_bytes
from mahavec.labelling.labels import Labels
from mahavec.runtime.files import atomic_write, check_writable, explained
from mahavec.runtime.text import counted

_UNDO_STEPS = 200


class Change(NamedTuple):
    description: str
    before: Labels


class LabelFile:
    """`labels` is always what the file said when it was last looked at."""

    def __init__(self, path: Path, folder: Path, options: TableOptions) -> None:
        self.path, self._folder, self._options = path, folder, options
        self.results = path.with_name(f"{path.stem}-results")
        self.revision = 0  # It counts the changes, the page's own and others.
        self.history = deque[Change](maxlen=_UNDO_STEPS)
        self._content, self._is_ours = self._on_disk(), False
        self.labels = self._read(self._content)

    @property
    def exists(self) -> bool:
        return self._content is not None

    def change(self, labels: Labels, description: str) -> None:
        before = self.labels
        if labels != before:
            self._write(labels)
            self.history.append(Change(description, before))

    def undo(self) -> str:
        if not self.history:
            raise ValueError("there is nothing to undo.")
        self._write(self.history[-1].before)
        return self.history.pop().description

    def take_outside_edit(self) -> str | None:
        """If another program has changed the file, go on from that, and say what it did."""
        if (content := self._on_disk()) == self._content:
            return None
        before, labels = self.labels, self._read(content)
        changed = [
            labels.of(name).label
            for name, entry in before.entries.items()
            if entry.label not in ("", labels.of(name).label)
        ]
        # A spreadsheet that has been open for long writes its old rows over the newer ones.
        copy = self._keep_copy(self._content) if changed else None
        self.history.append(Change(f"the edit of {self.path.name}", before))
        self.labels, self._content, self._is_ours = labels, content, False
        self.revision += 1
        if not changed:
            return f"Another program changed {self.path.name}, and the page goes on from that."
        lost = changed.count("")
        return (
            f"Another program changed {counted(len(changed) - lost, 'label')} in {self.path.name}, "
            f"and removed {lost:,}. The page goes on from that. Undo brings the earlier labels "
            f"back, and they are also kept in {copy}."
        )

    def _on_disk(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def _read(self, content: bytes | None) -> Labels:
        return read_labels(self.path, self._folder, self._options) if content else Labels()

    def _write(self, labels: Labels) -> None:
        # A table from elsewhere may have a title, formulas or an order, which would be lost.
        if not self._is_ours and self._content not in (None, self._bytes(self.labels)):
            self._keep_copy(self._content)
        content = self._bytes(labels)
        with atomic_write(self.path, keep_draft=False) as stream:
            stream.write(content)
            if self._on_disk() != self._content:
                raise ValueError(f"another program is changing {self.path.name}. Try again.")
        self.labels, self._content, self._is_ours = labels, content, True
        self.revision += 1

    def _bytes(self, labels: Labels) -> bytes:
        return table_bytes(labels, self.path, self._folder)

    def _keep_copy(self, content: bytes | None) -> Path:
        content = content or b""
        path = self.results / f"earlier-{hashlib.sha256(content).hexdigest()[:8]}.csv"
        with explained(path):
            self.results.mkdir(exist_ok=True)
        with atomic_write(path) as stream:
            stream.write(content)
        return path


@contextmanager
def sole_use_of(path: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    check_writable(path)
    try:
        held = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"another 'mahavec label' is writing {path}. Use its page, or stop it first."
        ) from None
    with held:
        yield
