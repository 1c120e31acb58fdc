"""k-means and diagonal EM on the assignment loop, and the iteration that they share.

The sample is float32, centred, and of about unit scale (see `learning`).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from mahavec.core.arrays import Float32Array, Float64Array, Indices, Map
from mahavec.core.assignment import Nearest, Posteriors
from mahavec.core.blocks import Rule
from mahavec.core.codebook import Codebook, euclidean_codebook
from mahavec.core.jit import kernel
from mahavec.core.pooling import Totals, pool

# Blocks have a fixed size and are added in order, so threads cannot change a single bit.
BLOCK_ROWS = 8192
VARIANCE_FLOOR = 1e-3
# A word with less posterior mass than this is empty. It also keeps every prior positive.
EMPTY = 0.1
_SEEDING_ROWS_PER_WORD = 20
_ROUNDING_VARIANCE = 1e-5


class Backend(Protocol):
    """Runs the passes over a sample, on a device."""

    def totals(self, values: Float32Array, rule: Rule) -> Totals:
        """Pool two moments of the values, in one cell."""

    def weights(self, values: Float32Array, rule: Rule) -> tuple[sparse.csr_array, float]:
        """The K×T matrix of the rule's weights, and the sum of its fit."""


@dataclass(frozen=True)
class Schedule:
    """When to stop iterating, where to run, and whom to tell after each iteration."""

    max_iter: int
    tol: float
    run: Map = map
    tick: Callable[[], None] = lambda: None
    device: Backend | None = None  # None is the threads of `run`.


class Iteration(NamedTuple):
    codebook: Codebook
    objective: float  # It scores the codebook before the step. A gain of 0.01 means about 1%.
    restarted: bool


class Clusters(NamedTuple):
    """The descriptors that chose each word: their mass, mean and per-axis variance."""

    mass: Float64Array
    means: Float64Array
    variances: Float64Array


def iterate(
    start: Codebook, step: Callable[[Codebook], Iteration], schedule: Schedule
) -> tuple[Codebook, int]:
    """Step until the objective gains less than `tol`. Returns the number of steps too."""
    codebook, previous = start, -math.inf
    for done in range(1, schedule.max_iter + 1):
        codebook, objective, restarted = step(codebook)
        schedule.tick()
        if abs(objective - previous) < schedule.tol and not restarted:
            return codebook, done
        previous = objective
    return codebook, schedule.max_iter


def seed_words(values: Float32Array, n_words: int, rng: np.random.Generator) -> Codebook:
    """k-means++, on a subsample so that it costs about one iteration."""
    size = min(len(values), max(_SEEDING_ROWS_PER_WORD * n_words, BLOCK_ROWS))
    candidates = values[rng.choice(len(values), size, replace=False)]
    return euclidean_codebook(candidates[_spread_out(candidates, rng.random(n_words))])


def kmeans(values: Float32Array, start: Codebook, schedule: Schedule) -> tuple[Codebook, int]:
    """Lloyd's algorithm. The priors are the words' shares of the sample."""

    def step(codebook: Codebook) -> Iteration:
        clusters, fit = _gather(values, codebook, Nearest(codebook), schedule)
        donors = restart_empty(clusters)
        moved = euclidean_codebook(clusters.means, priors=shares(clusters.mass))
        return Iteration(moved, -math.log(max(-fit, 1e-30)), bool(donors))

    return iterate(start, step, schedule)


def mixture_from_words(values: Float32Array, words: Codebook, schedule: Schedule) -> Codebook:
    """A diagonal Gaussian for the descriptors nearest to each word."""
    return _mixture(_gather(values, words, Nearest(words), schedule)[0], _variance_floor(values))


def diagonal_em(values: Float32Array, start: Codebook, schedule: Schedule) -> tuple[Codebook, int]:
    """Expectation–maximisation for a mixture of diagonal Gaussians."""
    floor = _variance_floor(values)

    def step(codebook: Codebook) -> Iteration:
        clusters, fit = _gather(values, codebook, Posteriors(codebook), schedule)
        donors = restart_empty(clusters)
        return Iteration(_mixture(clusters, floor), fit, bool(donors))

    return iterate(start, step, schedule)


def restart_empty(clusters: Clusters) -> dict[int, int]:
    """Give each empty word half of the most scattered one, in place. Returns {word: donor}.

    Moving it onto a badly explained descriptor would only make a word for one outlier.
    """
    mass, means, variances = clusters
    donors = {}
    for word in np.flatnonzero(mass < EMPTY):
        divisible = (mass >= 2) & (variances.max(axis=1) > _ROUNDING_VARIANCE)
        if not divisible.any():  # Fewer distinct descriptors than words.
            break
        donor = int(np.argmax(divisible * mass * variances.sum(axis=1)))
        axis = variances[donor].argmax()
        # Each half of a Gaussian has its mean √(2/π)·σ from the cut.
        shift = math.sqrt(2 / math.pi * variances[donor, axis])
        variances[donor, axis] -= shift**2
        mass[donor] /= 2
        mass[word], means[word], variances[word] = mass[donor], means[donor], variances[donor]
        means[donor, axis] -= shift
        means[word, axis] += shift
        donors[int(word)] = donor
    return donors


def shares(mass: Float64Array) -> Float64Array:
    """Positive priors in proportion to `mass`."""
    floored = np.maximum(mass, EMPTY)
    return np.asarray(floored / floored.sum())


def _mixture(clusters: Clusters, floor: float) -> Codebook:
    variances = np.maximum(clusters.variances, floor)
    return euclidean_codebook(clusters.means, variances, shares(clusters.mass))


def _variance_floor(values: Float32Array) -> float:
    squares = np.einsum("tj,tj->j", values, values, dtype=np.float64) / len(values)
    largest = float((squares - values.mean(axis=0, dtype=np.float64) ** 2).max())
    # A class of blank images varies along no axis: take the sample's unit scale.
    return VARIANCE_FLOOR * (largest if largest > 1e-12 else 1.0)


def _gather(
    values: Float32Array, codebook: Codebook, rule: Rule, schedule: Schedule
) -> tuple[Clusters, float]:
    """One pass over the sample: the clusters, and the mean of the rule's `fit`."""
    blocks = (values[first : first + BLOCK_ROWS] for first in range(0, len(values), BLOCK_ROWS))
    mass, moments, fit = np.zeros(len(codebook.part)), np.zeros((2, *codebook.means.shape)), 0.0
    for totals in (
        [schedule.device.totals(values, rule)]
        if schedule.device
        else schedule.run(lambda rows: pool(rows, rule, order=2), blocks)
    ):
        mass += totals.mass[0]
        moments += totals.moments[0]
        fit += totals.fit
    shift, excess = moments / np.where(mass > 0, mass, 1)[:, None]  # The means of z and z² − 1.
    means = codebook.means + shift * np.sqrt(codebook.variances)
    variances = codebook.variances * np.maximum(1 + excess - shift**2, 0)
    return Clusters(mass, means, variances), fit / len(values)


@kernel
def _spread_out(values: Float32Array, draws: Float64Array) -> Indices:
    """Pick a row for each draw, with odds that grow as its squared distance to earlier picks."""
    n_rows, rank = values.shape
    picks, squares = np.empty(len(draws), np.int64), np.empty(n_rows)
    squares[:] = np.inf
    pick = int(draws[0] * n_rows)
    for k in range(len(draws)):
        picks[k], total = pick, 0.0
        for t in range(n_rows):
            square = np.float32(0)
            for j in range(rank):
                difference = values[t, j] - values[pick, j]
                square += difference * difference
            squares[t] = min(squares[t], square)
            total += squares[t]
        remaining, pick = draws[(k + 1) % len(draws)] * total, 0
        while pick < n_rows - 1 and remaining >= squares[pick]:
            remaining -= squares[pick]
            pick += 1
    return picks
