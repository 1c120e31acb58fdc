"""New images to the rows of a table, for `predict`, the server and the page alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mahavec.embedding.embedding import Answer
from mahavec.embedding.sizes import TOO_SMALL
from mahavec.heads.head import Verdict
from mahavec.heads.number import Measured
from mahavec.models.fitted import fitted_of, warnings_for
from mahavec.preprocessing.recognising import COPY_OF_TRAINING, TRAINED_ON, Recognising
from mahavec.preprocessing.remarks import summarised
from mahavec.preprocessing.tiles import NO_FOREGROUND
from mahavec.runtime.text import counted, some_of

# An empty scan or a speck of an image is a finding. Any other problem is a failure of its row.
NO_FAILURE = ("", NO_FOREGROUND, TOO_SMALL)
Row = dict[str, Any]  # By its columns' names. A cell without a value is None.
Reword = Callable[[str], str]  # The command line turns the parameters in a message into its flags.
_PLACE = {"tile": ["left", "top", "width", "height"], "image": [], "group": ["n_images"]}
_MARKS = {TRAINED_ON: "trained the model", COPY_OF_TRAINING: "a copy of it trained the model"}


class PredictionTable(NamedTuple):
    per: str = "image"
    top: int = 1
    unsure_below: float | None = None

    def header(self, model: Any) -> list[str]:
        own = fitted_of(model).head.columns(self.top, self.unsure_below)
        first = "group" if self.per == "group" else "image"
        return [
            *dict.fromkeys([first, *own, *_PLACE[self.per], "problem", "novelty", "trained_on"])
        ]

    def rows(
        self,
        model: Any,
        answers: list[Answer],
        names: Sequence[object],
        reword: Reword,
        group: str | None = None,
    ) -> Iterator[Row]:
        """The rows of one image, or if the table is by group, of one group."""
        fitted, header = fitted_of(model), self.header(model)
        head = fitted.head
        found = head.assess(fitted.tile_scores(answers), model.false_alarms)

        def row(name: object, level: Any, index: int, place: Any, problem: str = "") -> Row:
            cells = {header[0]: name, "problem": reword(problem) if problem else None}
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


def as_cells(row: Row) -> list[str]:
    return list(map(_cell, row.values()))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Measured):
        return f"{value:.15g}"
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def verdict_of(model: Any, answer: Answer) -> Verdict:
    fitted, rate = fitted_of(model), model.false_alarms
    verdict: Verdict = fitted.head.verdict(
        fitted.head.assess(fitted.tile_scores([answer]), rate), rate
    )
    return verdict._replace(marks=verdict.marks + _training_marks(answer))


def _training_marks(answer: Answer) -> list[str]:
    return [mark for remark, mark in _MARKS.items() if remark in answer.remarks]


def limits_of(model: Any) -> list[str]:
    """Warnings that hold for all the rows."""
    return [*warnings_for(model), *fitted_of(model).head.caveats]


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
    training = (fitted := fitted_of(model)).training
    reading = Recognising(
        **vars(fitted.preprocessor),
        fingerprints=frozenset(training.fingerprints),
        hashes=training.hashes if near_copies else training.hashes[:0],
    )
    return replace(fitted, preprocessor=reading).scoring
