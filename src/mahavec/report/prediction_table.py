"""New images to the rows of a table, for `predict`, the server and the page alike."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mahavec.embedding.embedding import ImageResult
from mahavec.heads.head import Verdict
from mahavec.heads.number import Measured
from mahavec.io.objects import FieldObject
from mahavec.models.fitted import fitted_of, warnings_for
from mahavec.report.flags import with_flags
from mahavec.runtime.diagnostics import Code, Diagnostic, summarised
from mahavec.runtime.text import counted, some_of

Row = dict[str, Any]  # By its columns' names. A cell without a value is None.
_PLACE = {"tile": ["left", "top", "width", "height"], "image": [], "group": ["n_images"]}
OF_AN_OBJECT = ("object", "x", "y")
_MARKS = {
    Code.TRAINED_ON: "trained the model",
    Code.COPY_OF_TRAINING: "a copy of it trained the model",
}
_WITHOUT_AN_ANSWER = {
    Code.NO_FOREGROUND: ("scan", "with no foreground"),
    Code.TOO_SMALL: ("image", "too small for a label"),
}


class PredictionTable(NamedTuple):
    per: str = "image"
    top: int = 1
    unsure_below: float | None = None
    of_objects: bool = False

    def header(self, model: Any) -> list[str]:
        own = fitted_of(model).head.columns(self.top, self.unsure_below)
        first = "group" if self.per == "group" else "image"
        which = OF_AN_OBJECT if self.of_objects and self.per != "group" else ()
        last = [*_PLACE[self.per], "problem", "novelty", "trained_on"]
        return [*dict.fromkeys([first, *which, *own, *last])]

    def rows(
        self,
        model: Any,
        answers: list[ImageResult],
        names: Sequence[object],
        group: str | None = None,
    ) -> Iterator[Row]:
        """The rows of one image, or if the table is by group, of one group."""
        fitted, header = fitted_of(model), self.header(model)
        head = fitted.head
        found = head.assess(fitted.tile_scores(answers), model.false_alarms)

        def row(name: object, level: Any, index: int, place: Any, problem: str = "") -> Row:
            cells = {header[0]: name, "problem": with_flags(problem) if problem else None}
            if isinstance(name, FieldObject):
                cells |= dict(zip(("image", *OF_AN_OBJECT), cells_of(name), strict=True))
            cells |= head.cells(level, index, self.unsure_below)
            cells |= dict(zip(_PLACE[self.per], map(int, place), strict=False))
            if not np.isnan(novelty := float(level.novelty[index])):
                cells |= {"novelty": novelty, "trained_on": any(map(_training_marks, answers))}
            return {column: cells.get(column) for column in header}

        if self.per == "group":
            (count,) = (whole := found.by_group([group] * len(names))).n_images
            problem = "" if count else "no image has an answer"
            if head.aggregator.takes_worst and count < len(names):
                problem = f"no answer for {len(names) - count} of its images"
            yield row(group, whole, 0, [count], problem)
        elif self.per == "image" or found.problems[0]:
            yield row(names[0], found, 0, [], found.problems[0])
        else:
            for tile, box in enumerate(found.tiles.boxes):
                yield row(names[0], found.tiles, tile, box)


def cells_of(found: FieldObject) -> tuple[object, ...]:
    """Its image, and then `OF_AN_OBJECT`."""
    return found.scan, found.id, *(f"{value:.10g}" for value in found.centre)


def as_cells(row: Row) -> list[str]:
    return list(map(_cell, row.values()))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Measured):
        return f"{value:.15g}"
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def verdict_of(model: Any, answers: list[ImageResult], of_a_group: bool) -> Verdict:
    """Of one image, or of all the images of one group."""
    fitted, rate = fitted_of(model), model.false_alarms
    found = fitted.head.assess(fitted.tile_scores(answers), rate)
    whole = found.by_group([0] * len(answers)) if of_a_group else found
    verdict: Verdict = fitted.head.verdict(whole, rate)
    marks = dict.fromkeys(mark for answer in answers for mark in _training_marks(answer))
    return verdict._replace(marks=[*verdict.marks, *marks])


def _training_marks(answer: ImageResult) -> list[str]:
    return [_MARKS[each.code] for each in answer.remarks if each.code in _MARKS]


def limits_of(model: Any) -> list[str]:
    """Warnings that hold for all the rows."""
    return [*warnings_for(model), *fitted_of(model).head.caveats]


def warnings_of(answers: Sequence[tuple[str, ImageResult]]) -> list[str]:
    """From each image's name and its answer."""
    found = summarised((name, each.remarks) for name, each in answers)
    for code, (noun, lack) in _WITHOUT_AN_ANSWER.items():
        if names := [name for name, each in answers if each.problem == Diagnostic(code)]:
            found.append(f"{counted(len(names), noun)} {lack}: {some_of(names)}.")
    return found
