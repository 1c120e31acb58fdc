"""The images that are set aside at random, before any is shown, to measure the accuracy on.

The draw depends on the names alone. So a restart changes nothing, nobody can draw again for a
better figure, and images that are added have the same chance as the rest.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.provenance import GUIDED, REVISED, SAMPLE, SKIPPED
from mahavec.labelling.listing import Listing, key_of
from mahavec.runtime.text import counted

_SHARE, _MOST_GROUPS = 0.2, 200
_LEAST_GROUPS = 8  # With fewer, even a faultless model's interval reaches down to 50%.
_MOST_OBJECTS = 200  # The fields that are drawn may hold thousands.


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
    listing: Listing,
    groups: Sequence[str],
    made_by: Callable[..., Array],
    is_blind: Array,
    duplicates: Indices,
    readable: Array,
) -> RandomSample:
    """Whole groups are drawn. A file without a group has its own name as one.

    `made_by` says of each row whether its label was made in one of some ways.
    """
    ranks, n_groups = _ranks_of(tuple(groups))[listing.owners], len(set(groups))
    count = min(max(round(_SHARE * n_groups), _LEAST_GROUPS), _MOST_GROUPS)
    count *= 2 * count <= n_groups  # At least half must be left to learn from.
    count = n_groups if listing.is_a_sample else count
    by_lot = (ranks < count) | np.isin(ranks, ranks[made_by(SAMPLE, REVISED)])
    spoiled = by_lot & np.isin(ranks, ranks[made_by(*GUIDED)])
    withheld = drawn = by_lot & ~spoiled
    while not np.array_equal(
        wider := _with_copies_and_groups(_with_copies_and_groups(withheld, duplicates), ranks),
        withheld,
    ):
        withheld = wider
    order = listing.by_lot[(drawn & readable)[listing.by_lot]]
    order = order[:_MOST_OBJECTS] if listing.objects and not listing.is_a_sample else order
    waiting = np.zeros_like(drawn)
    waiting[order] = (~is_blind & ~made_by(SKIPPED))[order]
    reached = order[np.logical_and.accumulate(~waiting[order])]
    return RandomSample(
        drawn,
        withheld,
        waiting,
        order,
        counted=reached[is_blind[reached]],
        n_skipped=int((~is_blind[reached]).sum()),
        n_spoiled=int(spoiled.sum()),
        lack=None
        if listing.is_a_sample
        else _lack(n_groups, len(ranks), len(np.unique(ranks[drawn])), bool(count)),
    )


@lru_cache(1)
def _ranks_of(groups: tuple[str, ...]) -> Indices:
    return np.unique(list(map(key_of, groups)), return_inverse=True)[1]


def _with_copies_and_groups(chosen: Array, numbers: Indices) -> Array:
    return np.isin(numbers, numbers[chosen])


def _lack(n_groups: int, n_images: int, n_drawn: int, is_large_enough: bool) -> str | None:
    noun = "group" if n_groups < n_images else "image"
    if not is_large_enough:
        return (
            f"The page cannot measure an accuracy from {counted(n_groups, noun)}: it must set "
            f"{_LEAST_GROUPS} aside, and keep as many to learn from. Add more. Or label every "
            "image yourself, and run 'mahavec evaluate' on the table; or for objects, check the "
            "sample that 'mahavec count' draws."
        )
    if 2 * n_drawn < _LEAST_GROUPS:
        return (
            f"The random sample has only {counted(n_drawn, noun)} left, too few to measure an "
            "accuracy: the others have labels that a model had a part in. That happens when "
            "predictions are pasted in, or groups are added late. Undo that under History, or add "
            "new specimens."
        )
    return None
