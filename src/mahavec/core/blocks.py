"""The assignment loop, which every encoding, k-means and EM share.

For each block of descriptors small enough for the cache:

1. centre it;
2. whiten it and search it for the words that could matter (`routes`, `search`);
3. let a `Rule` turn those words' scores into weights.

Whoever iterates adds up what they need. No T×K matrix exists for a whole image.
"""

from collections.abc import Iterator
from typing import NoReturn, Protocol

import numpy as np

from mahavec.core.arrays import Array
from mahavec.core.checks import check_finite
from mahavec.core.layout import Route, Words
from mahavec.core.routes import Workspace, search
from mahavec.core.search import UNSEEN, Block, SearchCriteria, centre, drop_overtaken
from mahavec.core.simd.packed import aligned


class Rule(Protocol):
    """An assignment rule, bound to a codebook."""

    words: Words
    route: Route
    # The search finds every word that scores within `margin` of the `n_best`-th best.
    n_best: int
    margin: float

    def weigh(self, block: Block) -> None:
        """Replace the found words and their scores by the chosen words and their weights."""


def block_rows(n_parts: int, rank: int) -> int:
    """Up to 2 MiB a part. Smaller blocks leave a cell few rows, and threads queue for the GIL."""
    return min(max(2**19 // (min(n_parts, 4) * rank) // 64 * 64, 256), 4096)


def check_length(values: Array, rule: Rule) -> None:
    if values.shape[1] != (length := len(rule.words.center)):
        raise ValueError(
            f"These descriptors have {values.shape[1]} numbers each, but the codebook is for "
            f"{length}. Use the extractor, and the number of channels, of its training."
        )


def refuse_unscored(values: Array) -> NoReturn:
    check_finite(values)
    raise ValueError(
        "The descriptors are too far from every word to be scored in float32. "
        "Scale them as those that the codebook was fitted to."
    )


def assign(values: Array, rule: Rule) -> Iterator[Block]:
    """Yield the blocks of `values` (T×d, float32 or float64, C order), weighed by `rule`."""
    words, route = rule.words, rule.route
    (n_words, rank), n_parts = words.means.shape, len(route.screened)
    check_length(values, rule)
    if len(values) < route.least:
        route = route._replace(floors=route.floors[:0], n_parts=min(3 * route.n_parts, n_parts))
    full = max(1, min(block_rows(n_parts, rank), len(values)))
    whitened = aligned((n_parts, full, rank), np.float32)
    unwhitened = not len(words.whitening) and not len(route.whitening.ids)
    centred = whitened[0] if unwhitened else aligned((full, len(words.center)), np.float32)
    # A stride of a power of two would put a descriptor's slots into one set of the cache.
    chosen = np.empty((n_words, full + 16), np.int32)
    weights = np.empty(chosen.shape, np.float32)
    workspace = Workspace.of(whitened, route)
    for first in range(0, len(values), full):
        rows = len(some := values[first : first + full])
        counts, fit = np.zeros(rows, np.int64), np.empty(rows, np.float32)
        block = Block(
            first, whitened, np.zeros((n_parts, rows), np.int64), counts, chosen, weights, fit
        )
        wanted = SearchCriteria(
            np.full((rows, rule.n_best), UNSEEN), rule.margin, np.zeros_like(counts)
        )
        centre(some, words.center, centred)
        found = search(centred[:rows], words, route, wanted, block, workspace)
        if not found or not drop_overtaken(wanted, block):
            refuse_unscored(some)
        rule.weigh(block)
        yield block
