"""What a detector says of tiles, of images and of groups."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.heads.aggregation import WORST


@dataclass(frozen=True, eq=False)
class _Flagged:
    novelty: Float64Array
    unusual: Array


@dataclass(frozen=True, eq=False)
class TileAnomalies(_Flagged):
    """A detector's answers for each tile with foreground.

    Attributes
    ----------
    novelty, unusual : arrays
        As in `Anomalies`, with an entry for each tile.
    image_indices : array of shape (n_tiles,)
        Which image each is from.
    boxes : array of shape (n_tiles, 4)
        Each one's left, top, width and height.
    """

    image_indices: Indices
    boxes: Indices


@dataclass(frozen=True, eq=False)
class GroupAnomalies(_Flagged):
    """A detector's answers for whole parts.

    Attributes
    ----------
    novelty, unusual : arrays
        As in `Anomalies`, with an entry for each group.
    groups : array of shape (n_groups,)
        Their names.
    n_images : array of shape (n_groups,)
        How many of the group's images had an answer.
    """

    groups: Array
    n_images: Indices


@dataclass(frozen=True, eq=False)
class Anomalies(_Flagged):
    """What `AnomalyDetector.assess` finds, with an entry for each image.

    Attributes
    ----------
    novelty : array of shape (n_images,)
        How far the image departs from the good ones, of which a usual one has about 1. A scan has
        its highest tile's. It is NaN where there is a problem.
    unusual : array of shape (n_images,)
        True where that exceeds the threshold, and where there is a problem: an image that could
        not be inspected never passes.
    problems : array of shape (n_images,)
        Why an image has no answer, such as "no foreground" or "too small"; otherwise empty.
    tiles : TileAnomalies
        The answers for single tiles. Without tiling, each image is one tile.
    """

    problems: Array
    tiles: TileAnomalies
    _threshold_for: Callable[[int], float] = field(repr=False)  # For a group of so many images.

    def by_group(self, groups: Any) -> GroupAnomalies:
        """Give each group its highest novelty, and flag it if that is high for a group of its size.

        So `false_alarms` is the share of good groups that are flagged. A warning says if too few
        were held out for that. A group with an image that has a problem never passes.

        Parameters
        ----------
        groups : sequence of shape (n_images,)
            Each image's part.

        Returns
        -------
        GroupAnomalies
            The groups keep the order in which they first appear.
        """
        no_scores = np.empty((len(self.problems), 0))
        found = WORST.by_group(groups, no_scores, self.novelty, self.problems)
        thresholds = list(map(cache(self._threshold_for), found.n_images.tolist()))
        unusual = (found.novelty > thresholds) | (found.n_answered < found.n_images)
        return GroupAnomalies(found.novelty, unusual, groups=found.names, n_images=found.n_answered)


def threshold_of(found: Anomalies) -> float:
    return found._threshold_for(1)  # noqa: SLF001 - kept out of the names that are promised for good.
