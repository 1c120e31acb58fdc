"""The random sample that a person checks: drawing it, and reading her labels."""

import heapq
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array
from mahavec.counting.fields import CountedObject
from mahavec.datasets.loading import existing
from mahavec.datasets.places import TO_CHECK
from mahavec.datasets.provenance import HOW, SAMPLE
from mahavec.datasets.table_cells import TableCells, TableOptions
from mahavec.datasets.tables import read_table
from mahavec.runtime.cache import cache_key
from mahavec.runtime.text import counted, some_of

_SIZE, _LEAST_A_CLASS = 200, 20


class SampleToCheck:
    """It is drawn within each predicted class, so that a rare one gets enough."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._drawn: list[list[tuple[str, Path, list[tuple[str, str]]]]] = [[] for _ in classes]

    def offer(self, number: int, image: Path, found: CountedObject) -> None:
        """The draw depends on names alone, so the same fields give the same sample."""
        if not found.trained_on:
            lot = cache_key(number, image.name, found.id, found.name)
            heapq.heappush(own := self._drawn[found.code], (lot, image, [*found.place.items()]))
            if len(own) > _SIZE:
                heapq.heappop(own)

    def rows(self, totals: Array, folder: Path) -> Iterator[Sequence[object]]:
        """A table for the labelling page, which says nothing of the model's answers."""
        sizes = np.maximum(_SIZE * np.sqrt(totals) / np.sqrt(totals).sum(), _LEAST_A_CLASS)
        best = (
            islice(sorted(own, reverse=True), round(n))
            for own, n in zip(self._drawn, sizes, strict=True)
        )
        drawn = sorted((each for own in best for each in own), key=lambda each: each[0][::-1])
        headings = list(dict(drawn[0][2])) if drawn else []
        yield ["image", *headings, "label", HOW, TO_CHECK]
        for number, (_, image, place) in enumerate(drawn, 1):
            path = Path(os.path.relpath(image.absolute(), folder.resolve())).as_posix()
            yield [path, *dict(place).values(), "", "", number]
        yield from ([*[""] * (1 + len(headings)), name, "", ""] for name in self._classes)


def has_labels(check: Path) -> bool:
    """Whether the user has begun to fill it in."""
    try:
        return bool(TableCells(check, TableOptions(), need_labels=True).sound_records())
    except (OSError, ValueError):
        return False


class CheckedLabels:
    """`table[i, j]` counts the objects that were taken for class i, and are j."""

    def __init__(self, path: Path | None, options: TableOptions, classes: Sequence[str]) -> None:
        self.path, self.table = path, np.zeros((len(classes),) * 2, np.int64)
        self._codes: dict[Path, dict[str, int]] = {}
        self._n_given = self._n_trained_on = 0
        if path is None:
            return
        found = read_table(existing(path), options._replace(image_column=None, group_column=None))
        hows = found.table.get(HOW, [""] * len(found.labels))
        rows = zip(found.images, found.labels, hows, strict=True)
        blind = [(each, label) for each, label, how in rows if label and how in ("", SAMPLE)]
        if not blind:
            raise ValueError(
                f"{path} has no label of a random sample, and others would bias the shares. Label "
                "the objects of check.csv, which a count without `checked` writes."
            )
        if unknown := sorted({label for _, label in blind} - set(classes)):
            raise ValueError(
                f"{path} has the label {some_of(unknown)}, and the model knows only "
                f"{some_of(classes, 20)}. Correct that, or train a model that has this class."
            )
        for each, label in blind:
            self._codes.setdefault(each.scan.resolve(), {})[each.name] = classes.index(label)
        self._n_given = sum(map(len, self._codes.values()))

    def note(self, image: Path, objects: Sequence[CountedObject]) -> None:
        codes = self._codes.get(image.resolve(), {})
        for each in objects if codes else ():
            if each.name in codes:
                self.table[each.code, codes[each.name]] += not each.trained_on
                self._n_trained_on += each.trained_on

    def warnings(self) -> Iterator[str]:
        if self._n_trained_on:
            yield (
                f"The correction leaves out {counted(self._n_trained_on, 'label')} of {self.path}, "
                "since those objects trained the model."
            )
        if n_absent := self._n_given - self._n_trained_on - int(self.table.sum()):
            yield (
                f"The correction leaves out {counted(n_absent, 'label')} of {self.path}, since "
                "those objects were not counted."
            )
