"""The tile loop, which every encoding, k-means and EM share.

For each tile of descriptors small enough for the cache:

1. centre it, and whiten it for each part;
2. score it against every word with one matrix product a part, or directly if a part is small;
3. shortlist the words that could matter, and score those again from z itself, because the
   product expands ‖z‖² into large terms that cancel in float32;
4. let a `Rule` turn the shortlist into weights.

Whoever iterates adds up what they need. No T×K matrix exists for a whole image.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg  # noqa: F401  # The kernels' BLAS: thread limits only reach a loaded library.
from numpy.typing import NDArray

from mahavec.core import lanes
from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.core.checks import check_finite
from mahavec.core.codebook import Codebook
from mahavec.core.jit import kernel

# A generous bound on the product's rounding error, relative to the terms that it adds.
_ROUNDING = 4e-6
# For a part with no more words, BLAS would spend longer copying the tile than multiplying it.
_FEW_WORDS = 16
_LARGEST_SQUARE = 1e30


class Words(NamedTuple):
    """A codebook laid out for the kernels. Word k scores log_weights[k] − ‖z‖²/2."""

    center: Doubles
    whitening: Singles  # (M, d, r), or (0, d, r) where W = I
    bounds: Indices  # (M + 1): part m has the words bounds[m] to bounds[m + 1]
    part: Indices
    means: Singles
    precisions: Singles  # 1/σ
    log_weights: Singles
    coefficients: Singles  # (K, 2r) for [y, y²], or (K, r) for y where every σ is 1
    biases: Singles
    largest_term: float


class Tile(NamedTuple):
    """Some descriptors and the words that each chose. The arrays are reused for the next tile."""

    first: int  # The index of the tile's first descriptor in the set.
    whitened: Singles  # (M, ≥n, r)
    counts: Indices  # (n): descriptor t chose words[:counts[t], t]
    words: NDArray[np.int32]
    weights: Singles  # Laid out as `words`. They hold the scores until the rule has weighed them.
    fit: Singles  # (n): how well the codebook explains each descriptor; see the rules


class Rule(Protocol):
    """An assignment rule, bound to a codebook."""

    words: Words
    # The shortlist holds every word that scores within `margin` of the `n_best`-th best.
    n_best: int
    margin: float

    def weigh(self, tile: Tile) -> None:
        """Replace the shortlist and its scores by the chosen words and their weights."""


def lay_out(codebook: Codebook, log_weights: Doubles) -> Words:
    """Precompute the kernels' tables."""
    n_parts = len(codebook.whitening)
    linear = codebook.means / codebook.variances
    constant = np.einsum("kr,kr->k", linear, codebook.means)
    spherical = (codebook.variances == 1).all()
    multiplied = np.bincount(codebook.part)[codebook.part] > _FEW_WORDS

    def singles(array: Array) -> Singles:
        return np.ascontiguousarray(array, np.float32)

    return Words(
        center=codebook.center.copy(),  # Writable copies: a read-only array means another compile.
        whitening=singles(codebook.whitening.mT[: 0 if codebook.is_euclidean else n_parts]),
        bounds=np.searchsorted(codebook.part, np.arange(n_parts + 1)),
        part=codebook.part.copy(),
        means=singles(codebook.means),
        precisions=singles(1 / np.sqrt(codebook.variances)),
        log_weights=singles(log_weights),
        coefficients=singles(
            linear if spherical else np.hstack([linear, -0.5 / codebook.variances])
        ),
        biases=singles(log_weights - multiplied * constant / 2),
        largest_term=float(constant.max() + np.abs(log_weights).max()),
    )


def tile_rows(numbers_a_row: int) -> int:
    """About 1 MiB a tile. Smaller ones starve BLAS, and make threads queue for the GIL."""
    return min(max(2**18 // numbers_a_row // 64 * 64, 256), 2048)


def assign(values: Array, rule: Rule) -> Iterator[Tile]:
    """Yield the tiles of `values` (T×d, float32 or float64, C order), weighed by `rule`."""
    words = rule.words
    (n_words, rank), n_parts = words.means.shape, len(words.bounds) - 1
    if values.shape[1] != len(words.center):
        raise ValueError(
            f"these descriptors have {values.shape[1]} numbers each, but the codebook is for "
            f"{len(words.center)}. Use the extractor, and the number of channels, of its training."
        )
    rows, full = 0, tile_rows(n_words + (n_parts + 1) * rank)
    for first in range(0, len(values), full):
        block = values[first : first + full]
        if rows != len(block):
            rows = len(block)
            padded = -(-rows // lanes.WIDTH) * lanes.WIDTH
            whitened = np.zeros((n_parts, padded, rank), np.float32)
            centred = whitened[0]
            if len(words.whitening):
                centred = np.zeros((padded, len(words.center)), np.float32)
            scores, weights = (np.empty((n_words, padded), np.float32) for _ in range(2))
            chosen = np.empty((n_words, padded), np.int32)
            counts, fit = np.empty(rows, np.int64), np.empty(rows, np.float32)
        tile = Tile(first, whitened, counts, chosen, weights, fit)
        _centre(block, words.center, centred)
        if not _shortlist(centred, words, rule.n_best, rule.margin, scores, tile):
            check_finite(block)
            raise ValueError(
                "the descriptors are too far from every word to be scored in float32. "
                "Scale them as those that the codebook was fitted to."
            )
        rule.weigh(tile)
        yield tile


@kernel
def _centre(values: Array, center: Doubles, out: Singles) -> None:
    for t in range(len(values)):
        for j in range(len(center)):
            out[t, j] = values[t, j] - center[j]


@kernel
def _shortlist(
    centred: Singles, words: Words, n_best: int, margin: float, scores: Singles, tile: Tile
) -> bool:
    """Steps 1 to 3. False if some descriptor could not be scored."""
    offsets = _score(centred, words, tile.whitened, scores)
    thresholds = _nth_best(words, scores, offsets, n_best)
    for t in range(len(thresholds)):
        slack = _ROUNDING * (words.largest_term + abs(thresholds[t]))
        thresholds[t] = thresholds[t] - margin - slack if t < len(tile.counts) else np.nan
    _select(words, scores, offsets, thresholds, tile)
    return _rescore(words, n_best, tile)


@kernel
def _score(centred: Singles, words: Words, whitened: Singles, scores: Singles) -> Singles:
    """Fill `scores` and return `offsets`: a score is scores[k, t] + biases[k] + offsets[m, t]."""
    n_parts, rows, rank = whitened.shape
    spherical = words.coefficients.shape[1] == rank
    offsets = np.zeros((n_parts, rows), np.float32)
    powers = np.empty((0 if spherical else rows, 2 * rank), np.float32)
    for m in range(n_parts):
        y, first, last = whitened[m], words.bounds[m], words.bounds[m + 1]
        if len(words.whitening):
            np.dot(centred, words.whitening[m], y)
        if last - first <= _FEW_WORDS:
            _score_directly(y, words.means, words.precisions, first, last, scores)
            continue
        for t in range(rows):
            if spherical:
                square = np.float32(0)
                for j in range(rank):
                    square += y[t, j] * y[t, j]
                offsets[m, t] = -square / 2
            else:
                whole = rank - rank % lanes.WIDTH
                for j in range(0, whole, lanes.WIDTH):
                    values = lanes.load(y, t * rank + j)
                    lanes.store(powers, 2 * t * rank + j, values)
                    lanes.store(powers, (2 * t + 1) * rank + j, values * values)
                for j in range(whole, rank):
                    powers[t, j], powers[t, rank + j] = y[t, j], y[t, j] * y[t, j]
        np.dot(words.coefficients[first:last], (y if spherical else powers).T, scores[first:last])
    return offsets


@kernel
def _score_directly(
    y: Singles, means: Singles, precisions: Singles, first: int, last: int, scores: Singles
) -> None:
    """−‖z‖²/2 for some words, four descriptors at a time so that they share each word's loads."""
    rows, rank = y.shape
    whole = rank - rank % lanes.WIDTH
    for t in range(0, rows, 4):
        for k in range(first, last):
            a = b = c = d = lanes.splat(0.0)
            for j in range(0, whole, lanes.WIDTH):
                mean, scale = lanes.load(means, k * rank + j), lanes.load(precisions, k * rank + j)
                za = (lanes.load(y, t * rank + j) - mean) * scale
                zb = (lanes.load(y, (t + 1) * rank + j) - mean) * scale
                zc = (lanes.load(y, (t + 2) * rank + j) - mean) * scale
                zd = (lanes.load(y, (t + 3) * rank + j) - mean) * scale
                a, b, c, d = a + za * za, b + zb * zb, c + zc * zc, d + zd * zd
            squares = (lanes.total(a), lanes.total(b), lanes.total(c), lanes.total(d))
            for i in range(4):
                square = squares[i]
                for j in range(whole, rank):
                    z = (y[t + i, j] - means[k, j]) * precisions[k, j]
                    square += z * z
                scores[k, t + i] = np.float32(-0.5) * square


@kernel
def _nth_best(words: Words, scores: Singles, offsets: Singles, n_best: int) -> Singles:
    """Each descriptor's n-th best score. Scores sink through n ranks without a branch."""
    n_words, rows = scores.shape
    ranks = np.empty(n_best * rows, np.float32)
    ranks[:] = np.finfo(np.float32).min
    last = (n_best - 1) * rows
    for k in range(n_words):
        bias, part = lanes.splat(words.biases[k]), words.part[k] * rows
        for t in range(0, rows, lanes.WIDTH):
            score = lanes.load(scores, k * rows + t) + bias + lanes.load(offsets, part + t)
            for rank in range(n_best - 1):
                holder = lanes.load(ranks, rank * rows + t)
                lanes.store(ranks, rank * rows + t, lanes.maximum(score, holder))
                score = lanes.minimum(score, holder)
            lanes.store(ranks, last + t, lanes.maximum(score, lanes.load(ranks, last + t)))
    return ranks[last:]


@kernel
def _select(
    words: Words, scores: Singles, offsets: Singles, thresholds: Singles, tile: Tile
) -> None:
    n_words, rows = scores.shape
    counts, chosen = tile.counts, tile.words
    counts[:] = 0
    for k in range(n_words):
        bias, part = lanes.splat(words.biases[k]), words.part[k] * rows
        for start in range(0, rows, lanes.WIDTH):
            score = lanes.load(scores, k * rows + start) + bias + lanes.load(offsets, part + start)
            passed = lanes.at_least(score, lanes.load(thresholds, start))
            while passed:
                t = start + lanes.lowest_bit(passed)
                chosen[counts[t], t] = k
                counts[t] += 1
                passed &= passed - 1


@kernel
def _rescore(words: Words, n_best: int, tile: Tile) -> bool:
    whitened, means, precisions = tile.whitened, words.means, words.precisions
    for t in range(len(tile.counts)):
        if tile.counts[t] < n_best:
            return False
        for slot in range(tile.counts[t]):
            k = tile.words[slot, t]
            m, square = words.part[k], np.float32(0)
            for j in range(means.shape[1]):
                z = (whitened[m, t, j] - means[k, j]) * precisions[k, j]
                square += z * z
            if not square < _LARGEST_SQUARE:  # Also NaN; reordered sums defeat `isfinite`.
                return False
            tile.weights[slot, t] = words.log_weights[k] - np.float32(0.5) * square
    return True
