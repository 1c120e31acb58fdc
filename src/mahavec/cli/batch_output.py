"""The outputs of `predict` and `encode`, written image by image and resumed after a kill."""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mahavec._source import source_digest
from mahavec.cli.findings import ImageFinding, note_of
from mahavec.cli.terminal import tell
from mahavec.embedding.branches import vector_length
from mahavec.embedding.embedding import ImageResult
from mahavec.embedding.estimator import READING_PARAMS, ImageEstimator, executor_of, state_of
from mahavec.models.recognising import recognising, seen_in
from mahavec.report.prediction_table import PredictionTable, as_cells, verdict_of
from mahavec.runtime.diagnostics import is_failure
from mahavec.runtime.files import is_stream
from mahavec.runtime.memory import check_space, scratch_folder
from mahavec.runtime.resuming import Output, resumable, side_files, stamp
from mahavec.runtime.spreadsheet import csv_bytes
from mahavec.runtime.text import counted

# A row takes about this much beside the image's name, with its record of progress.
_BYTES_A_ROW = 100


class Unit(NamedTuple):
    """The images that are written together: one, or a group."""

    files: list[Path]
    group: str | None = None


def units_of(files: list[Path], groups: Sequence[str | None] | None = None) -> list[Unit]:
    if groups is None:
        return [Unit([file]) for file in files]
    units = {group: Unit([], group) for group in groups}
    for file, group in zip(files, groups, strict=True):
        units[group].files.append(file)
    return list(units.values())


def write_predictions(
    estimator: Any,
    model: Path,
    units: list[Unit],
    table: PredictionTable,
    path: Path | None,
    near_copies: bool,
) -> list[ImageFinding]:
    def rows(unit: Unit, answers: list[ImageResult]) -> bytes:
        found = table.rows(estimator, answers, unit.files, unit.group)
        return csv_bytes(map(as_cells, found), path)

    def verdict(unit: Unit, answers: list[ImageResult]) -> Any:
        has_one = not all(answer.problem for answer in answers)
        return verdict_of(estimator, answers, unit.group is not None) if has_one else None

    scoring = recognising(estimator, near_copies, with_looks=True).scoring
    head, stamps = csv_bytes([table.header(estimator)], path), _stamps(estimator, units)
    size = sum(len(str(unit.files[0])) + _BYTES_A_ROW for unit in units)
    work = _work(estimator, model, table, estimator.false_alarms, near_copies)
    with _opened(path, work, head, stamps, size) as output:
        return _fill(output, estimator, units, stamps, scoring, rows, verdict)


def write_vectors(
    estimator: ImageEstimator[Any], model: Path, files: list[Path], path: Path
) -> list[ImageFinding]:
    """A row for each image without a problem."""
    length, units = vector_length(estimator.branches_), units_of(files)

    def row(_unit: Unit, answers: list[ImageResult]) -> bytes:
        return b"" if answers[0].problem else bytes(answers[0].values[-1].astype("<f4").data)

    def head(n_rows: int) -> bytes:
        """NumPy leaves it the same length whatever the number of rows."""
        layout = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, length)}
        np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
        return header.getvalue()

    stamps, size = _stamps(estimator, units), len(files) * (4 * length + _BYTES_A_ROW)
    with _opened(path, _work(estimator, model), head(0), stamps, size) as output:
        findings = _fill(output, estimator, units, stamps, state_of(estimator).vector_answers, row)
        output.head = head(sum(not each.answer.problem for each in findings))
    return findings


def _work(estimator: ImageEstimator[Any], model: Path, *more: Any) -> str:
    """An earlier run's rows are kept only if this is the same."""
    reading = [getattr(estimator, name) for name in ("tile", *READING_PARAMS)]
    return stamp([model], source_digest(), *reading, *more)


def _stamps(estimator: ImageEstimator[Any], units: list[Unit]) -> list[str]:
    files_of = state_of(estimator).preprocessor.files_of
    return [stamp([f for image in u.files for f in files_of(image)], u.group) for u in units]


def _fill(
    output: Output,
    estimator: ImageEstimator[Any],
    units: list[Unit],
    stamps: list[str],
    work: Callable[..., AbstractContextManager[Iterator[ImageResult]]],
    render: Callable[[Unit, list[ImageResult]], bytes],
    verdict: Callable[[Unit, list[ImageResult]], Any] = lambda *_: None,
) -> list[ImageFinding]:
    run = partial(work, executor=executor_of(estimator), strict=False)
    output.keep(done := _still_true(output.notes, units, run))
    left = [file for unit in units[done:] for file in unit.files]
    if done:
        kept = counted(sum(map(len, output.notes)), "image")
        tell("note", f"Resuming: an earlier run finished {kept}, which leaves {len(left):,}.")
    with run(left) as answers:
        for unit, inputs in zip(units[done:], stamps[done:], strict=True):
            own = list(islice(answers, len(unit.files)))
            shared = verdict(unit, own)
            notes = [
                note_of(each, None if each.problem else shared, seen_in(estimator, each))
                for each in own
            ]
            output.add(inputs, render(unit, own), notes)
    return [
        ImageFinding.from_note(file, note)
        for unit, notes in zip(units, output.notes, strict=True)
        for file, note in zip(unit.files, notes, strict=True)
    ]


def _still_true(notes: list[Any], units: list[Unit], run: Callable[..., Any]) -> int:
    """How many of an earlier run's units to keep: a failure's cause may have been mended since."""
    failed = [
        (number, file)
        for number, (unit, own) in enumerate(zip(units, notes, strict=False))
        for file, note in zip(unit.files, own, strict=True)
        if is_failure(ImageFinding.from_note(file, note).answer.problem)
    ]
    if failed:
        with run([file for _, file in failed]) as answers:
            for (number, _), answer in zip(failed, answers, strict=True):
                if not is_failure(answer.problem):
                    return number
    return len(notes)


@contextmanager
def _opened(
    path: Path | None, work: str, head: bytes, stamps: Sequence[str], size: int
) -> Iterator[Output]:
    if path is None:
        yield (printed := _Printed(head))
        printed.flush()
    elif is_stream(path):  # It cannot go back to its head.
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            with _opened(draft := Path(folder, "output"), work, head, stamps, size) as output:
                yield output
            with draft.open("rb") as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
    else:
        draft = side_files(path)[0]
        written = draft.stat().st_size if draft.exists() else 0
        check_space(draft.parent, size - written, path.name, "write to another disk")
        with resumable(path, work, head, stamps) as output:
            try:
                yield output
            except BaseException:
                if output.notes:
                    tell("note", f"{draft} has what is done. Repeat the command to resume.")
                raise


class _Printed(Output):
    """Standard output. On a screen it waits for the end, since the progress bar is there too."""

    def __init__(self, head: bytes) -> None:
        super().__init__(head)
        self._waiting = [head]

    def add(self, inputs: str, content: bytes, note: Any) -> None:
        self._waiting.append(content)
        self.notes.append(note)
        if not sys.stdout.isatty():
            self.flush()

    def flush(self) -> None:
        sys.stdout.buffer.write(b"".join(self._waiting))
        sys.stdout.buffer.flush()
        self._waiting.clear()
