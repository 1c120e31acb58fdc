"""The table and its history on disk, which hold each change before anyone is told of it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.facts import FactChange, changes_between
from mahavec.labelling.history import OUTSIDE, START, History, HistoryStep
from mahavec.labelling.labels import Labels
from mahavec.labelling.outside_edits import in_words, reconciled
from mahavec.labelling.table_reading import new_table, read_label_table
from mahavec.runtime.files import atomic_write, check_writable


class LabelFile:
    """`labels` is what the table said when it was last looked at, and where the history ends."""

    def __init__(self, path: Path, folder: Path, options: TableOptions, separator: str) -> None:
        self.path, self._folder = path, folder
        self.results = path.with_name(f"{path.stem}-results")
        self.history = History(self.results / "history.jsonl")
        self.labels = self.history.labels
        self._options = _with_earlier_columns(options, self.history)
        self._table = self._blank = new_table(path, folder, separator)
        self._content: bytes | None = None
        self.take_outside_edit()

    @property
    def exists(self) -> bool:
        return bool(self._content)

    def change(self, labels: Labels, step: HistoryStep) -> list[FactChange]:
        changes = changes_between(self.labels, labels)
        if not changes and step.reverts is None:
            return []
        content = (table := self._table.saying(labels)).content
        with (
            self.history.recording(step._replace(changes=changes)),
            atomic_write(self.path, keep_draft=False) as stream,
        ):
            stream.write(content)
            if self._on_disk() != self._content:
                raise ValueError(f"Another program is changing {self.path.name}. Try again.")
        self.labels, self._table, self._content = labels, table, content
        return changes

    def take_outside_edit(self) -> None:
        """If another program has changed the file, go on from that. The file is not written."""
        if (content := self._on_disk()) == self._content:
            return
        table = read_label_table(self.path, self._folder, self._options) if content else self._blank
        is_first = not self.history.steps
        labels = table.labels if is_first else reconciled(table.labels, self.labels, self.history)
        if changes := changes_between(self.labels, labels):
            step = HistoryStep(OUTSIDE, in_words(changes) or "changed the rows", changes)
            if is_first:
                step = HistoryStep(START, f"took the labels of {self.path.name}", changes)
            with self.history.recording(step._replace(columns=self._options.headings)):
                pass
        self.labels, self._table, self._content = labels, table, content

    def _on_disk(self) -> bytes:
        with suppress(FileNotFoundError):
            return self.path.read_bytes()
        return b""


def _with_earlier_columns(options: TableOptions, history: History) -> TableOptions:
    """A restart without the options must not write into other columns."""
    earlier = {role: heading for step in history.steps for role, heading in step.columns.items()}
    chosen = earlier | options.headings
    return options._replace(
        image_column=chosen.get("image"),
        label_column=chosen.get("label"),
        group_column=chosen.get("group"),
    )


@contextmanager
def sole_use_of(path: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    check_writable(path)
    try:
        held = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"Another 'mahavec label' is writing {path}. Use its page, or stop it first."
        ) from None
    with held:
        yield
