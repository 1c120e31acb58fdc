"""The binary SVMs of `svm`, for vectors too many for a Gram matrix, read a block at a time.

This is dual coordinate descent (Hsieh et al. 2008), on all binary SVMs at once. One product scores
a block of rows, and the block's own Gram matrix keeps those scores true while its rows take
their steps.

That method would penalise the intercept, and `svm` does not. So the intercept is the multiplier
of the constraint Σαy = 0, and moves after each pass: both solvers then have the same optimum.
"""

from collections.abc import Iterator

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array, Indices, Map
from mahavec.core.jit import kernel
from mahavec.exceptions import warn
from mahavec.heads.linear import positive_classes

_GAP = 0.002  # Stop when every SVM's objective is within this share of its optimum.
_ALARMING_GAP = 0.25
_MOST_PASSES = 300
_NUMBERS_A_BLOCK, _MOST_ROWS = 2**20, 128
# The weight of that constraint, in mean squared lengths. More would couple all the rows' steps.
_PENALTY = 0.1


def blocks_of(vectors: Float32Array, rows: Indices) -> Iterator[Indices]:
    """Places in `rows`, a few megabytes' worth at a time."""
    size = min(max(_NUMBERS_A_BLOCK // vectors.shape[1], 4), _MOST_ROWS)
    return (np.arange(first, min(first + size, len(rows))) for first in range(0, len(rows), size))


def fit_streaming(
    vectors: Float32Array,
    rows: Indices,
    codes: Indices,
    n_classes: int,
    costs: Float64Array,
    seed: int,
    run: Map,
) -> tuple[Float32Array, Float64Array]:
    """The coefficients and intercepts for `vectors[rows]`, which have these codes and costs."""
    mean, variance = _spread(vectors, rows, run)
    penalty, positives = _PENALTY * (variance or 1.0), np.array(positive_classes(n_classes))
    duals = np.zeros((len(rows), len(positives)), np.float32)  # αy
    coef = np.zeros((len(positives), vectors.shape[1]), np.float32)
    intercept, rng = np.zeros(len(positives)), np.random.default_rng(seed)

    def load(places: Indices) -> tuple[Indices, Float32Array, Float64Array]:
        block = vectors[rows[places]]
        block -= mean  # What all vectors share would couple their steps too.
        return places, block, (block @ block.T).astype(np.float64) + penalty

    for _ in range(_MOST_PASSES):
        order, gaps = rng.permutation(len(rows)), np.zeros((2, len(positives)))
        for places, block, gram in run(load, (order[b] for b in blocks_of(vectors, rows))):
            scores = coef @ block.T + intercept[:, None]
            steps = _descend(places, gram, scores, positives, codes, costs, duals, gaps)
            coef += steps @ block
            intercept += penalty * steps.sum(axis=1)
        imbalance = duals.sum(axis=0, dtype=np.float64)
        objective = gaps[1] - np.einsum("mj,mj->m", coef, coef, dtype=np.float64) / 2
        gap = ((gaps[0] + np.abs(intercept * imbalance)) / np.maximum(objective, 1e-30)).max()
        if gap <= _GAP:
            break
        intercept += penalty * imbalance
    if gap > _ALARMING_GAP:
        warn(
            f"The SVM has not settled after {_MOST_PASSES} passes, which may cost accuracy. "
            "Lower C, or raise `max_memory`."
        )
    return coef, intercept - coef @ mean


def _spread(vectors: Float32Array, rows: Indices, run: Map) -> tuple[Float32Array, float]:
    """The mean vector, and the mean squared distance from it."""

    def sums(places: Indices) -> tuple[Float64Array, float]:
        block = vectors[rows[places]].astype(np.float64)
        return block.sum(axis=0), float(np.vdot(block, block))

    mean, square = np.zeros(vectors.shape[1]), 0.0
    for total, squares in run(sums, blocks_of(vectors, rows)):
        mean += total / len(rows)
        square += squares / len(rows)
    return mean.astype(np.float32), max(float(square - mean @ mean), 0.0)


@kernel
def _descend(
    places: Indices,
    gram: Float64Array,
    scores: Float64Array,
    positives: Indices,
    codes: Indices,
    costs: Float64Array,
    duals: Float32Array,
    gaps: Float64Array,
) -> Float32Array:
    """Step each row's dual once for each SVM, and return the steps.

    gaps[0] gathers the rows' shares of the duality gap, and gaps[1] their α.
    """
    steps = np.zeros(scores.shape, np.float32)
    for m in range(len(positives)):
        for i, place in enumerate(places):
            sign = 1.0 if codes[place] == positives[m] else -1.0
            old, shortfall = sign * duals[place, m], 1 - sign * scores[m, i]
            new = min(max(old + shortfall / gram[i, i], 0.0), costs[place])
            gaps[0, m] += costs[place] * max(shortfall, 0.0) - old * shortfall
            gaps[1, m] += new
            if new != old:
                duals[place, m], steps[m, i] = sign * new, sign * (new - old)
                for j in range(i + 1, len(places)):
                    scores[m, j] += steps[m, i] * gram[i, j]
    return steps
