"""What the page's requests and its background work share, whatever is being labelled."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from mahavec.runtime.progress import Advance


class OutdatedError(ValueError):
    """An action was based on something that has changed since."""


class Stage(NamedTuple):
    description: str
    share: float


class Jobs(ABC):
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.remarks: dict[str, Sequence[str]] = {}  # By topic. Each has one owner, who renews it.
        self.fault: str | None = None  # Of the user's files. While there is one, none is changed.
        self.stage: Stage | None = None
        self.task: str | None = None  # It has been asked for, and is not yet done.
        self.task_fault: str | None = None
        self.has_task = threading.Event()

    def look_at_files(self) -> None:
        with self.lock:
            try:
                self._take_outside_edits()
                self.fault = None
            except (OSError, ValueError) as error:
                self.fault = str(error)

    @abstractmethod
    def _take_outside_edits(self) -> None:
        """Go on from whatever another program has written."""

    def ask_for(self, task: str) -> None:
        with self.lock:
            if self.task is not None:
                raise OutdatedError("An earlier job is still running. Wait for it to end.")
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
