"""The images that are set aside at random, before any is shown, to measure the accuracy on.

The draw depends on the names alone. So a restart changes nothing, nobody can draw again for a
better figure, and images that are added have the same chance as the rest.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.provenance import REVISED, SAMPLE, SKIPPED, is_guided
from mahavec.labelling.labels import Entry
from mahavec.labelling.listing import key_of
from mahavec.runtime.text import counted

_SHARE, _MOST_GROUPS = 0.2, 200
_LEAST_GROUPS = 8  # With fewer, even a faultless model's interval reaches down to 50%.
_key_of = lru_cache(2**17)(key_of)


class RandomSample(NamedTuple):
    drawn: Array  # It says of each image whether it is in the sample.
    withheld: Array  # It adds their copies, and the groups of those. None of them may train.
    waiting: Array  # The images of the sample that have no blind label, and were not skipped.
    order: Indices  # The readable images of the sample, in a random order.
    # Only the labels up to the first unanswered image count, or the easy ones would come first.
    counted: Indices
    n_skipped: int  # Among the same images.
    n_spoiled: int  # These were drawn, but their group has labels that the model had a part in.
    lack: str | None  # Why the sample cannot measure a model, however it is labelled.


def draw_sample(
    keys: Sequence[str],
    groups: Sequence[str],
    entries: Sequence[Entry],
    is_blind: Array,
    duplicates: Indices,
    readable: Array,
) -> RandomSample:
    """Whole groups are drawn. An image without a group has its own name as one."""
    ranks = np.unique(list(map(_key_of, groups)), return_inverse=True)[1]
    n_groups = len(set(groups))
    count = min(max(round(_SHARE * n_groups), _LEAST_GROUPS), _MOST_GROUPS)
    count *= 2 * count <= n_groups  # At least half must be left to learn from.
    hows = np.array([entry.how for entry in entries], object)
    by_lot = (ranks < count) | np.isin(ranks, ranks[(hows == SAMPLE) | (hows == REVISED)])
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
    waiting = drawn & readable & ~is_blind & (hows != SKIPPED)
    reached = order[np.logical_and.accumulate(~waiting[order])]
    return RandomSample(
        drawn,
        withheld,
        waiting,
        order,
        counted=reached[is_blind[reached]],
        n_skipped=int((~is_blind[reached]).sum()),
        n_spoiled=int(spoiled.sum()),
        lack=_lack(n_groups, len(groups), len(set(ranks[drawn])), bool(count)),
    )


def _with_copies_and_groups(chosen: Array, numbers: Indices) -> Array:
    return np.isin(numbers, numbers[chosen])


def _lack(n_groups: int, n_images: int, n_drawn: int, is_large_enough: bool) -> str | None:
    noun = "group" if n_groups < n_images else "image"
    if not is_large_enough:
        return (
            f"The page cannot measure an accuracy from {counted(n_groups, noun)}: it must set "
            f"{_LEAST_GROUPS} aside, and keep as many to learn from. Add more; or label every "
            "image yourself, and run 'mahavec evaluate' on the table, which tests each in turn."
        )
    if 2 * n_drawn < _LEAST_GROUPS:
        return (
            f"The random sample has only {counted(n_drawn, noun)} left, too few to measure an "
            "accuracy: the others have labels that a model had a part in. That happens when "
            "predictions are pasted in, or groups are added late. Undo that under History, or add "
            "new specimens."
        )
    return None
