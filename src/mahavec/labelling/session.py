"""One run of the labelling page: what its requests and its background work share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.datasets.provenance import GIVEN
from mahavec.labelling.label_file import LabelFile
from mahavec.labelling.labels import Labels, class_name
from mahavec.labelling.listing import Listing
from mahavec.labelling.state import FeatureIndex, LabellingState
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.progress import Advance
from mahavec.runtime.text import counted, some_of

MODEL, PREDICTIONS, REPORT = "model.safetensors", "predictions.csv", "report.html"


class OutdatedError(ValueError):
    """An action was based on labels that have changed since."""


class Stage(NamedTuple):
    description: str
    share: float


class SavedModel(NamedTuple):
    """A trained model's folder, and what was measured."""

    folder: Path
    facts: dict[str, Any]


class Session:
    """Any thread may read `state`, which is replaced and never changed."""

    def __init__(self, file: LabelFile, listing: Listing, reading: Preprocessor, seed: int) -> None:
        self.file, self.reading = file, reading
        self.state = LabellingState(listing, file.labels, FeatureIndex(), seed)
        self.lock = threading.RLock()
        self.notices: list[str] = []  # The page shows each until it is dismissed.
        self.table_fault: str | None = None  # While there is one, nothing can be labelled.
        self.method: str | None = None
        self.stage: Stage | None = None
        self.task: str | None = None  # It has been asked for, and is not yet done.
        self.task_fault: str | None = None
        self.saved_model: SavedModel | None = None
        self.has_task = threading.Event()

    def start_from(self, labels: Labels | None) -> None:
        """Without a table of its own yet, take these labels, or else the class folders."""
        if labels is not None and self.file.exists:
            self.tell(f"The page goes on from {self.file.path}, and not from the table given.")
        elif labels is not None:
            self.act(self.file.revision, lambda _: (labels, "taking the table's labels"))
        elif not self.file.exists and (folders := self.state.listing.labels):
            given = {name: (class_name(top), GIVEN) for name, top in folders.items()}
            taken = Labels().with_labels(given)
            self.act(self.file.revision, lambda _: (taken, "taking the folders as classes"))
            self.tell(
                f"The folders {some_of(taken.classes)} were taken as classes. If they are not, "
                "press Undo."
            )
        self.tell(*self.state.listing.notes)
        self._tell_of_gaps()

    def act(self, revision: int, change: Callable[[LabellingState], tuple[Labels, str]]) -> None:
        """`change` gives the new labels, and words for what it did."""
        with self._at(revision):
            labels, description = change(self.state)
            self.file.change(labels.with_groups(self.state.listing.groups), description)

    def undo(self, revision: int) -> None:
        with self._at(revision):
            self.file.undo()

    @contextmanager
    def _at(self, revision: int) -> Iterator[None]:
        with self.lock:
            self.look_at_table()
            if self.table_fault:
                raise OutdatedError(f"{self.file.path.name} must be mended first.")
            if revision != self.file.revision:
                raise OutdatedError(
                    "the labels had changed, in another tab or program. The page now shows them "
                    "as they are. Do it again if you still want to."
                )
            yield
            self.update(labels=self.file.labels)

    def look_at_table(self) -> None:
        with self.lock:
            try:
                notice, self.table_fault = self.file.take_outside_edit(), None
            except (OSError, ValueError) as error:
                notice, self.table_fault = None, str(error)
            if notice:
                self.update(labels=self.file.labels)
                self.notices.append(notice)
                self._tell_of_gaps()

    def update(self, **parts: Any) -> None:
        with self.lock:
            self.state = replace(self.state, **parts)
        if "listing" in parts:
            self._tell_of_gaps()

    def tell(self, *notices: str) -> None:
        self.notices += [notice for notice in notices if notice not in self.notices]

    def ask_for(self, task: str) -> None:
        with self.lock:
            if self.task is not None:
                raise OutdatedError("an earlier job is still running. Wait for it to end.")
            self.task, self.task_fault = task, None
            self.has_task.set()

    def end_task(self, fault: str | None) -> None:
        with self.lock:
            self.task, self.task_fault = None, fault
            self.has_task.clear()

    @contextmanager
    def display(self, description: str, total: float) -> Iterator[Advance]:
        """An executor shows its progress here."""
        outer, done = self.stage, 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            self.stage = Stage(description, min(done / (total or 1), 1))

        advance(0)
        try:
            yield advance
        finally:
            self.stage = outer

    def _tell_of_gaps(self) -> None:
        now = self.state
        labelled = {name for name, entry in now.labels.entries.items() if entry.label}
        if absent := sorted(labelled.difference(now.listing.names)):
            self.tell(
                f"The table has labels for {counted(len(absent), 'file')} that the folder lacks: "
                f"{some_of(absent)}. Their rows are kept, and are not used."
            )
        loose = [
            name for name, own in zip(now.listing.names, now.groups, strict=True) if name == own
        ]
        if loose and now.has_groups:
            self.tell(
                f"There is no group for {counted(len(loose), 'image')} ({some_of(loose)}), so each "
                "counts as a specimen of its own. Give them one in the table, or by "
                "`group_pattern`."
            )
        named = zip(now.listing.names, now.given_groups, strict=True)
        if other := [name for name, own in named if now.listing.groups.get(name, own) != own]:
            self.tell(
                f"The table's groups are used, although the paths give another to "
                f"{counted(len(other), 'image')} ({some_of(other)}). To use the paths', delete "
                "the table's column group."
            )
