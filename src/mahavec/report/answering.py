"""New images to the rows of a table, for `predict`, the server and the page alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from mahavec.anomalies.anomaly_detector import AnomalyDetector, detector_warnings
from mahavec.embedding.embedding import Answer
from mahavec.embedding.estimator import state_of
from mahavec.embedding.sizes import TOO_SMALL
from mahavec.models.classifier import flag_warnings
from mahavec.preprocessing.recognising import Recognising
from mahavec.preprocessing.remarks import summarised
from mahavec.preprocessing.tiles import NO_FOREGROUND
from mahavec.report.anomaly_table import AnomalyTable
from mahavec.report.prediction_table import Table
from mahavec.runtime.text import counted, some_of

# An empty scan or a speck of an image is a finding. Any other problem is a failure of its row.
NO_FAILURE = ("", NO_FOREGROUND, TOO_SMALL)
Record = dict[str, Any]  # A row, by its columns' names.
Reword = Callable[[str], str]  # The command line turns the parameters in a message into its flags.


def table_for(
    model: Any, per: str = "image", top: int = 1, unsure_below: float | None = None
) -> Table | AnomalyTable:
    if not isinstance(model, AnomalyDetector):
        return Table(per, top, unsure_below)
    if top > 1 or unsure_below is not None:
        raise ValueError("a model of good images has no classes. Drop `top` and `unsure_below`.")
    return AnomalyTable(per)


def limits_of(model: Any) -> list[str]:
    """Warnings that hold for all its answers."""
    if isinstance(model, AnomalyDetector):
        return detector_warnings(model)
    if state_of(model).calibration.held_out:
        return flag_warnings(model)
    return [
        *flag_warnings(model),
        "this model is not calibrated, so its confidences are only a ranking, and the rate at "
        "which it marks ordinary images as unusual is only rough.",
    ]


def warnings_of(images: Sequence[tuple[str, str, Sequence[str]]]) -> list[str]:
    """From each image's name, problem and remarks."""
    found = summarised((name, remarks) for name, _, remarks in images)
    if empty := [name for name, problem, _ in images if problem == NO_FOREGROUND]:
        found.append(f"{counted(len(empty), 'scan')} with no foreground: {some_of(empty)}.")
    if tiny := [name for name, problem, _ in images if problem == TOO_SMALL]:
        found.append(f"{counted(len(tiny), 'image')} too small for a label: {some_of(tiny)}.")
    return found


def recognising_scorer(
    model: Any, near_copies: bool
) -> Callable[..., AbstractContextManager[Iterator[Answer]]]:
    """The model's `scoring`, which also remarks on the images that trained it."""
    state = state_of(model)
    hashes = state.hashes if near_copies else state.hashes[:0]
    reading = Recognising(
        **vars(state.preprocessor), fingerprints=frozenset(state.fingerprints), hashes=hashes
    )
    return replace(state, preprocessor=reading).scoring  # type: ignore[no-any-return]


def records(
    table: Table | AnomalyTable,
    model: Any,
    answers: list[Answer],
    names: Sequence[object],
    reword: Reword,
    group: str | None = None,
) -> Iterator[Record]:
    """The rows of one image, or if the table is by group, of one group."""
    for row in table.rows(model, answers, names, group):
        record = dict(zip(table.header(model), row, strict=True))
        yield record | {"problem": record["problem"] and reword(record["problem"])}


def as_cells(record: Record) -> list[str]:
    return list(map(_cell, record.values()))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
