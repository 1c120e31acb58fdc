"""Random points whose class a person has given, and the shares that they correct."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.loading import existing
from mahavec.datasets.places import TABLE
from mahavec.datasets.table_cells import TableOptions
from mahavec.datasets.tables import read_table
from mahavec.evaluation.shares import Correction, Shares
from mahavec.mapping.specimen import is_ignored
from mahavec.runtime.text import some_of, without_guard

POINTS = "points.csv"
OUTSIDE = "outside*"  # The label of a point that is no part of the specimen.
LEAST_POINTS = 20
_UNEVEN = 0.001  # Points that were drawn evenly lie so unevenly on the scans this seldom.


class Point(NamedTuple):
    x: int
    y: int
    label: str
    file: Path | None = None  # The table that it was read from.


def read_points(path: Path) -> dict[Path, list[Point]]:
    """By the resolved path of their image. Those without a label are left out."""
    found = read_table(existing(path), TableOptions(objects=TABLE), allow_missing=True)
    points = defaultdict(list)
    for each, label in zip(found.images, found.labels, strict=True):
        if label:
            x, y = map(round, each.centre)
            points[each.scan.resolve()].append(Point(x, y, without_guard(label), path))
    return dict(points)


class AreaTally(NamedTuple):
    """What the shares of one or more maps rest on. The last class is `OUTSIDE`."""

    labels: list[str]
    areas: Indices
    checked: Indices  # checked[i, j] counts the points that the map gives to i, and that are j.
    sizes: Array  # The areas by which the classes are weighed, in any unit.

    @classmethod
    def of(cls, labels: Sequence[str], areas: Indices, codes: Array, given: Sequence[str]) -> Self:
        """`codes` has the map's value at each point. One that is not mapped counts for nothing."""
        names = [*labels, OUTSIDE]
        if unknown := sorted(set(given) - set(names)):
            raise ValueError(
                f"The checked points have the label {some_of(unknown)}, and the map has only "
                f"{some_of(labels, 20)}. Correct that, or train a model that has this class."
            )
        checked = np.zeros((len(names),) * 2, np.int64)
        truths = np.array(list(map(names.index, given)), np.int64)
        np.add.at(checked, (codes[codes > 0] - 1, truths[codes > 0]), 1)
        return cls(names, areas := np.append(areas, 0), checked, areas)

    @classmethod
    def together(cls, tallies: Sequence["AreaTally"], pixel_areas: Array) -> Self:
        """The points count only if they lie on all the maps alike, by their areas."""
        areas, checked = (np.array([each[field] for each in tallies]) for field in (1, 2))
        counts, sizes = checked.sum(axis=(1, 2)), areas.sum(axis=1).clip(1) * pixel_areas
        expected = counts.sum() * sizes / sizes.sum()
        is_even = (
            len(counts) == 1 or not counts.any() or stats.chisquare(counts, expected)[1] > _UNEVEN
        )
        return cls(
            tallies[0].labels, areas.sum(axis=0), checked.sum(axis=0) * is_even, pixel_areas @ areas
        )

    @property
    def n_points(self) -> int:
        """It is 0 if they are too few to be used."""
        return total if (total := int(self.checked.sum())) >= LEAST_POINTS else 0

    def shares(self) -> Shares:
        """Of the specimen, for each of the map's labels."""
        counts = ~np.array(list(map(is_ignored, self.labels)))
        found = Correction(self.sizes, self.checked * bool(self.n_points)).of_the_whole(counts)
        return Shares(*(each[:-1] for each in found))


def relative_pixel_areas(pixel_sizes: Sequence[float | None]) -> Array:
    """Of the finest image's. Unless all the images record their scale, their pixels count alike."""
    if not pixel_sizes or not all(pixel_sizes):
        return np.ones(len(pixel_sizes))
    areas = np.array(pixel_sizes, np.float64) ** 2
    return np.asarray(areas / areas.min())


def in_words(share: float, low: float, high: float) -> str:
    """Such as "22% ± 3", with the interval's longer side; or "3% (1 to 9)" if it is lopsided."""
    if np.isnan(low):
        return f"{share:.1%}"
    shorter, longer = sorted([100 * (share - low), 100 * (high - share)])
    digits = int(longer < 2 or share < 0.02)
    if longer > min(2 * shorter, 100 * share):
        return f"{share:.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"
    return f"{share:.{digits}%} ± {longer:.{digits}f}"
