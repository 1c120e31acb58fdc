"""Every change that the labels have been through, in a file that only grows.

Each line is one step, in JSON. Undoing and redoing are steps too, so nothing is ever forgotten.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.labelling.facts import CLASS, LABEL, OF_THE_TABLE, FactChange, Facts, Key, labels_from
from mahavec.labelling.labels import Labels
from mahavec.runtime.files import explained

START, OUTSIDE = "start", "outside"  # Any other author is a tab of the page.


class HistoryStep(NamedTuple):
    author: str
    description: str
    changes: Sequence[FactChange] = ()
    reverts: int | None = None  # The number of the step that this one undoes or redoes.
    request: str = ""  # By this, a request that is sent twice is carried out once.
    columns: Mapping[str, str] = {}  # The headings that the user chose, by role.
    time: str = ""
    digests: Mapping[str, str] = {}  # Of the files of a painting, as the step has left them.


class History:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: list[HistoryStep] = []
        self.undone: dict[int, int] = {}  # For a step that is undone, the one that undid it.
        self.requests: set[str] = set()
        self.facts = Facts()  # As they stand now.
        self.all_classes: dict[str, tuple[str, int]] = {}  # By id, as each was last.
        self.all_labels: dict[tuple[str, str], str] = {}  # By image and class id, the last `how`.
        self._size = 0
        with suppress(FileNotFoundError), path.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):  # A kill may have cut the last one short.
                    self._read(line)
        self.n_earlier = len(self.steps)  # These are from before the page was started.

    @property
    def labels(self) -> Labels:
        return labels_from(self.facts, self.all_classes)

    @contextmanager
    def recording(self, step: HistoryStep) -> Iterator[None]:
        """The step is on disk before the block runs, and is struck out if the block fails."""
        step = step._replace(time=datetime.now().astimezone().isoformat(timespec="seconds"))
        line = _line_of(step)
        try:
            with explained(self.path):
                self.path.parent.mkdir(exist_ok=True)
                if not self.path.exists():  # It may even have been deleted while the page runs.
                    self._size = self.path.write_bytes(b"".join(map(_line_of, self.steps)))
                with self.path.open("ab") as stream:
                    stream.truncate(self._size)
                    stream.write(line)
                    stream.flush()
                    os.fsync(stream.fileno())
            yield
        except BaseException:
            with suppress(OSError):
                os.truncate(self.path, self._size)
            raise
        self._size += len(line)
        self._take(step)

    def step(self, number: int) -> HistoryStep:
        if number >= len(self.steps):
            raise ValueError("The history has no such step.")
        return self.steps[number]

    def to_undo(self, tab: str) -> int | None:
        own = (n for n in self._own(tab) if self.steps[n].reverts is None)
        return next((number for number in own if number not in self.undone), None)

    def to_redo(self, tab: str) -> int | None:
        """What the tab undid last, unless it has done something new since."""
        for number in self._own(tab):
            if (reverted := self.steps[number].reverts) is None:
                break
            if self.undone.get(reverted) == number:
                return reverted
        return None

    def reverted(self, number: int) -> tuple[Facts, int]:
        """The facts with a step undone, or if it is undone, redone. None is one that has gone.

        Whatever has changed since then stays. The number of such labels comes second.
        """
        if (step := self.step(number)).author == START or step.reverts is not None:
            raise ValueError("That step cannot be undone.")
        changes = step.changes if number in self.undone else [c.reversed() for c in step.changes]
        free = {key: after for key, before, after in changes if self.facts.get(key) == before}
        names = {own[0] for key, own in self.facts.items() if key.kind == CLASS and key not in free}
        for key, value in free.items():
            if key.kind == CLASS and value and key in self.facts and value[0] in names:
                raise ValueError(f"Another class is now called “{value[0]}”. Rename that first.")
        n_kept = sum(
            key.kind not in (CLASS, *OF_THE_TABLE) and self.facts.get(key) not in (before, after)
            for key, before, after in changes
        )
        return self.facts | free, n_kept

    def restored(self, number: int) -> Facts:
        """The labels and the classes as a step left them. The user's own cells stay."""
        self.step(number)
        later = (change for step in reversed(self.steps[number + 1 :]) for change in step.changes)
        earlier = {key: before for key, before, _ in later if key.kind not in OF_THE_TABLE}
        return self.facts | earlier

    def _own(self, tab: str) -> Iterator[int]:
        """The latest first. The tabs of earlier runs are gone, so their steps are anyone's."""
        for number in reversed(range(len(self.steps))):
            if (author := self.steps[number].author) == START:
                return
            if author == tab or (number < self.n_earlier and author != OUTSIDE):
                yield number

    def _read(self, line: bytes) -> None:
        try:
            step = HistoryStep(**json.loads(line))
            changes = [
                FactChange(Key(*key), *map(_frozen, values)) for key, *values in step.changes
            ]
            self._take(step._replace(changes=changes))
        except (TypeError, ValueError):
            raise ValueError(
                f"{self.path}, line {len(self.steps) + 1}: the labels' history is damaged. Move "
                "the file away, and a new history starts from the table."
            ) from None
        self._size += len(line)

    def _take(self, step: HistoryStep) -> None:
        if step.reverts is not None and self.undone.pop(step.reverts, None) is None:
            self.undone[step.reverts] = len(self.steps)
        self.steps.append(step)
        self.requests.add(step.request)
        for key, _, value in step.changes:
            if value is None:
                self.facts.pop(key, None)
                continue
            self.facts[key] = value
            if key.kind == CLASS:
                self.all_classes[key.subject] = value
            elif key.kind == LABEL:
                self.all_labels[key.subject, value[0]] = value[1]


def _line_of(step: HistoryStep) -> bytes:
    return json.dumps(step._asdict()).encode() + b"\n"


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
