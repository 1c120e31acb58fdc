"""The images that are set aside at random, before any is shown, to measure the accuracy on.

The draw depends on the names alone. So a restart changes nothing, nobody can draw again for a
better figure, and images that are added have the same chance as the rest.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.provenance import SAMPLE, SKIPPED, is_guided
from mahavec.labelling.labels import Entry
from mahavec.labelling.listing import key_of

_SHARE, _MOST_GROUPS, _LEAST_GROUPS_TO_DRAW_FROM = 0.2, 200, 3
_key_of = lru_cache(2**17)(key_of)


class RandomSample(NamedTuple):
    drawn: Array  # It says of each image whether it is in the sample.
    withheld: Array  # It adds their copies, and the groups of those. None of them may train.
    order: Indices  # The readable images of the sample, in a random order.
    # Only the labels up to the first unanswered image count, or the easy ones would come first.
    counted: Indices
    n_skipped: int  # Among the same images.
    n_spoiled: int  # These were drawn, but their group has labels that the model had a part in.


def draw_sample(
    keys: Sequence[str],
    groups: Sequence[str],
    entries: Sequence[Entry],
    duplicates: Indices,
    readable: Array,
) -> RandomSample:
    """Whole groups are drawn. An image without a group has its own name as one."""
    ranks = np.unique(list(map(_key_of, groups)), return_inverse=True)[1]
    n_groups = len(set(groups))
    count = min(max(round(_SHARE * n_groups), 1), _MOST_GROUPS)
    count *= n_groups >= _LEAST_GROUPS_TO_DRAW_FROM
    hows = np.array([entry.how for entry in entries], object)
    by_lot = (ranks < count) | np.isin(ranks, ranks[hows == SAMPLE])
    spoiled = by_lot & np.isin(ranks, ranks[np.fromiter(map(is_guided, hows), bool)])
    withheld = drawn = by_lot & ~spoiled
    while not np.array_equal(
        wider := _with_copies_and_groups(_with_copies_and_groups(withheld, duplicates), ranks),
        withheld,
    ):
        withheld = wider
    order = np.array(
        sorted(np.flatnonzero(drawn & readable).tolist(), key=keys.__getitem__), np.int64
    )
    labelled = np.array([bool(entries[row].label) for row in order], bool)
    reached = np.logical_and.accumulate(labelled | (hows[order] == SKIPPED))
    n_skipped = int((reached & ~labelled).sum())
    return RandomSample(
        drawn, withheld, order, order[reached & labelled], n_skipped, int(spoiled.sum())
    )


def _with_copies_and_groups(chosen: Array, numbers: Indices) -> Array:
    return np.isin(numbers, numbers[chosen])
