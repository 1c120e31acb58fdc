"""The one rule that takes tiles to images, and images to groups."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.core.checks import names_array
from mahavec.runtime.diagnostics import Code, Diagnostic


class GroupScores(NamedTuple):
    """Each has an entry for each group, in the order in which they first appear."""

    names: Array
    scores: Float64Array
    novelty: Float64Array
    n_answered: Indices
    n_images: Indices


class Aggregator(NamedTuple):
    """A whole has the mean of its parts' scores, and the median or the highest of their novelty.

    `owners` gives the whole of each part. A whole without parts gets NaN.
    """

    takes_worst: bool  # One defect spoils a part, but one odd tile does not change a class.

    def scores(self, rows: Array, owners: Indices, n_owners: int) -> Float64Array:
        np.add.at(sums := np.zeros((n_owners, rows.shape[1])), owners, rows)
        counts = np.bincount(owners, minlength=n_owners)
        return np.asarray(sums / np.where(counts, counts, np.nan)[:, None])

    def novelty(self, values: Float64Array, owners: Indices, n_owners: int) -> Float64Array:
        """The median is the lower one, which exceeds a threshold just if most values do."""
        if self.takes_worst:
            np.fmax.at(highest := np.full(n_owners, np.nan), owners, values)
            return highest
        counts = np.bincount(owners, minlength=n_owners)
        ordered = np.append(values[np.lexsort((values, owners))], np.nan)
        return ordered[np.where(counts, np.cumsum(counts) - counts + (counts - 1) // 2, -1)]

    def by_group(
        self, groups: Any, scores: Float64Array, novelty: Float64Array, problems: Array
    ) -> GroupScores:
        """Each argument has an entry for each image. Those with a problem are left out."""
        names, owners = group_codes(groups, len(problems))
        answered, n_groups = problems == "", len(names)
        return GroupScores(
            names,
            self.scores(scores[answered], owners[answered], n_groups),
            self.novelty(novelty[answered], owners[answered], n_groups),
            np.bincount(owners[answered], minlength=n_groups),
            np.bincount(owners),
        )

    def novelty_by(self, values: Float64Array, names: Array) -> tuple[Array, Float64Array]:
        """The wholes that `names` holds, in sorted order, and the novelty of each."""
        wholes, owners = np.unique(names, return_inverse=True)
        return wholes, self.novelty(values, owners, len(wholes))


TYPICAL, WORST = Aggregator(takes_worst=False), Aggregator(takes_worst=True)


class TileScores(NamedTuple):
    """A row for each tile, or without tiling for each image, that could be scored."""

    values: Float64Array  # A column for each of the head's scores.
    novelty: Float64Array
    owners: Indices
    boxes: Indices
    problems: Sequence[Diagnostic | None]  # For each image, why it has no rows.

    @classmethod
    def joined(cls, parts: Sequence["TileScores"]) -> "TileScores":
        firsts = np.cumsum([0, *(len(each.problems) for each in parts)])
        return cls(
            np.vstack([each.values for each in parts]),
            np.concatenate([each.novelty for each in parts]),
            np.concatenate([each.owners + n for each, n in zip(parts, firsts, strict=False)]),
            np.vstack([each.boxes for each in parts]),
            [problem for each in parts for problem in each.problems],
        )

    @property
    def problem_texts(self) -> Array:
        return np.array([str(problem or "") for problem in self.problems], object)

    @property
    def is_too_small(self) -> Array:
        return np.array([each == Diagnostic(Code.TOO_SMALL) for each in self.problems], bool)

    def means(self) -> Float64Array:
        """Each image's scores."""
        return TYPICAL.scores(self.values, self.owners, len(self.problems))

    def of_images(self, is_kept: Array) -> "TileScores":
        rows, numbers = is_kept[self.owners], np.cumsum(is_kept) - 1
        return TileScores(
            self.values[rows],
            self.novelty[rows],
            numbers[self.owners[rows]],
            self.boxes[rows],
            list(compress(self.problems, is_kept)),
        )


def group_codes(groups: Any, n_images: int) -> tuple[Array, Indices]:
    """The groups in the order in which they first appear, and the number of each image's."""
    groups = names_array(groups, "group")
    if groups.shape != (n_images,):
        raise ValueError(f"Give one group for each of the {n_images} images.")
    codes = {name: code for code, name in enumerate(dict.fromkeys(groups.tolist()))}
    owners = np.array([codes[name] for name in groups.tolist()], np.int64)
    return np.array(list(codes), groups.dtype), owners
