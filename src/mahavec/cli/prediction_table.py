"""The rows that `mahavec predict` writes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.classify.predictions import Predictions
from mahavec.cli.terminal import tell
from mahavec.images.pieces import NO_FOREGROUND
from mahavec.runtime.text import counted, some_of

# The first cell, which of the answers to give, the last cells, and the problem.
_Entry = tuple[object, int | None, Sequence[object], str]


def prediction_rows(
    found: Predictions,
    files: list[Path],
    groups: Sequence[str | None],
    per: str,
    top: int,
    unsure_below: float | None,
) -> Iterator[list[object]]:
    """The header, then a row for each tile, image or group."""
    answers, extra, entries = _entries(found, files, groups, per)
    classes, flags = found._classes, {"unusual": answers.unusual}
    if unsure_below is not None:
        flags["unsure"] = answers.confidences < unsure_below
    ranks = range(2, min(top, len(classes)) + 1)
    others = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
    columns = ["label", "confidence", *flags, *others]
    yield ["group" if per == "group" else "image", *columns, *extra, "problem"]
    for name, index, last, problem in entries:
        cells: list[object] = [""] * len(columns)
        if not problem:
            chances = answers.probabilities[index]
            best = np.argsort(-chances, kind="stable")[:top]
            cells = [cell for code in best for cell in (classes[code], f"{chances[code]:.4f}")]
            cells[2:2] = ["true" if flag[index] else "false" for flag in flags.values()]
        yield [name, *cells, *last, problem]


def _entries(
    found: Predictions, files: list[Path], groups: Sequence[str | None], per: str
) -> tuple[Any, list[str], list[_Entry]]:
    if per == "image":
        return found, [], [(file, i, [], found.problems[i]) for i, file in enumerate(files)]
    if per == "group":
        rolled = found.by_group(groups)
        return (
            rolled,
            ["images"],
            [
                (name, index, [count], "" if count else "no image has an answer")
                for index, (name, count) in enumerate(
                    zip(rolled.groups, rolled.counts, strict=True)
                )
            ],
        )
    entries: list[_Entry] = []
    ends = np.searchsorted(found.tiles.images, np.arange(len(files) + 1))
    for index, file in enumerate(files):
        entries += [(file, t, found.tiles.boxes[t], "") for t in range(*ends[index : index + 2])]
        if found.problems[index]:
            entries.append((file, None, [""] * 4, found.problems[index]))
    return found.tiles, ["left", "top", "width", "height"], entries


def report_problems(problems: Iterable[str], files: list[Path]) -> None:
    """An empty scan is a finding. A broken file is a failure, though only of its own row."""
    named = [(str(file), text) for file, text in zip(files, problems, strict=True) if text]
    if empty := [name for name, text in named if text == NO_FOREGROUND]:
        tell("warning", f"{counted(len(empty), 'scan')} with no foreground: {some_of(empty)}.")
    if broken := [t if n in t else f"{n}: {t}" for n, t in named if t != NO_FOREGROUND]:
        count = f"{len(broken):,} of {counted(len(files), 'image')}"
        raise ValueError("\n".join([f"{count} could not be used; the rest are done.", *broken]))
