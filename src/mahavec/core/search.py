"""Finding the words that matter to each descriptor of a block.

A product in 16 bits gives an upper bound on every word's score. Only the words whose bound
reaches the best scores so far are scored exactly, from z itself: the product expands ‖z‖² into
large terms that cancel. So the search is exact, unless a shortlist keeps words out of it.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  # The kernels' BLAS: thread limits only reach a loaded library.
from numpy.typing import NDArray

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.core.jit import inlined, kernel
from mahavec.core.layout import ROUNDING, Route, Screen, Words
from mahavec.core.simd import operations as simd
from mahavec.core.simd.packed import Rounded, multiply, round_rows
from mahavec.core.simd.products import COLUMNS

CHUNK = 32  # Rows whose bounds are made and used together.
UNSEEN = np.float32(-1e37)  # Under any score, and over what fills a panel.
_LARGEST_SQUARE = 1e30
_BITS = 64


class Block(NamedTuple):
    """Some descriptors and the words that each chose. The arrays are reused for the next block."""

    first: int  # The index of the block's first descriptor in the set.
    # Descriptor t, whitened for a chosen word's part m, is whitened[banks[m, t], t]. Banks fill
    # from the first, so that the memory of the many parts that go unchosen is never touched.
    whitened: Float32Array  # (M, ≥n, r)
    banks: Indices  # (M, n)
    counts: Indices  # (n): descriptor t chose words[:counts[t], t]
    words: NDArray[np.int32]
    weights: (
        Float32Array  # Laid out as `words`. They hold the scores until the rule has weighed them.
    )
    fit: Float32Array  # (n): how well the codebook explains each descriptor; see the rules


class SearchCriteria(NamedTuple):
    """Every word that scores within `margin` of the n-th best."""

    best: Float32Array  # (rows, n): each descriptor's best scores so far, descending
    margin: float
    filled: Indices  # (rows): the banks in use.


@kernel
def search_section(
    y: Float32Array,
    rounded: Rounded,
    places: Indices,
    members: Indices,
    section: int,
    words: Words,
    route: Route,
    wanted: SearchCriteria,
    block: Block,
) -> bool:
    """Offer a section's words to the descriptors `members`, at `places` in `y` and `rounded`.

    False if some descriptor could not be scored.
    """
    packed = route.screen.packed
    first, last = packed.bounds[section] * COLUMNS, packed.bounds[section + 1] * COLUMNS
    ids = packed.ids[first:last]
    if not route.screened[words.part[ids[0]]]:
        return _score_all(y, places, members, ids, words, wanted, block)
    bounds = np.empty((CHUNK, last - first), np.float32)
    for start in range(0, len(members), CHUNK):
        rows = places[start : start + CHUNK]
        multiply(rounded, rows, packed, section, bounds)
        if not _score_likely(y, rows, members[start:], bounds, ids, words, wanted, block):
            return False
    return True


@kernel
def round_for(screen: Screen, m: int, y: Float32Array, out: Rounded) -> bool:
    lengths, unit = round_rows(y, screen.units[m], screen.squares, out), screen.units[m, 0]
    for t in range(len(y)):
        if not lengths[t] < np.inf:
            return False
        if not screen.squares:
            out.offsets[t] = lengths[t] / unit / unit * np.float32(ROUNDING - 0.5)
    return True


@kernel
def _score_likely(
    y: Float32Array,
    rows: Indices,
    members: Indices,
    bounds: Float32Array,
    ids: Indices,
    words: Words,
    wanted: SearchCriteria,
    block: Block,
) -> bool:
    """First the highest bounds, whose scores then tell how far down the rest must be followed."""
    means = words.means
    precisions = words.precisions
    log_weights = words.log_weights
    best = wanted.best
    counts, chosen, scores, whitened = block.counts, block.words, block.weights, block.whitened
    filled, banks = wanted.filled, block.banks
    width, last, m = bounds.shape[1], best.shape[1] - 1, words.part[ids[0]]
    margin = np.float32(wanted.margin)
    for i in range(len(rows)):
        t, row, tops = members[i], rows[i], simd.load(bounds, i * width)
        others = simd.load(bounds, i * width + simd.WIDTH)
        for k in range(COLUMNS, width, COLUMNS):
            tops = simd.maximum(tops, simd.load(bounds, i * width + k))
            others = simd.maximum(others, simd.load(bounds, i * width + k + simd.WIDTH))
        tops = simd.maximum(tops, others)
        low = simd.largest(tops)
        if low < best[t, last] - margin:
            continue
        for _ in range(min(last, simd.WIDTH - 1)):
            low = simd.largest(simd.below(tops, simd.splat(low), simd.splat(UNSEEN)))
        low, high, before = max(low, best[t, last] - margin), np.float32(np.inf), counts[t]
        while low < high:
            lows, highs = simd.splat(low), simd.splat(high)
            for start in range(0, width, _BITS):
                passed = 0
                for k in range(0, min(_BITS, width - start), simd.WIDTH):
                    passed |= (
                        simd.between(simd.load(bounds, i * width + start + k), lows, highs) << k
                    )
                while passed:
                    column = start + simd.lowest_bit(passed)
                    passed &= passed - 1
                    word = ids[column]
                    square = _square(y, row, means, precisions, word)
                    if not square < _LARGEST_SQUARE:  # Also NaN; reordered sums defeat `isfinite`.
                        return False
                    score = log_weights[word] - np.float32(0.5) * square
                    _offer(word, score, t, margin, best, counts, chosen, scores)
            low, high = best[t, last] - margin, low
        if counts[t] > before and len(whitened) > 1:
            _bank(y, row, m, t, filled, banks, whitened)
    return True


@kernel
def _score_all(
    y: Float32Array,
    rows: Indices,
    members: Indices,
    ids: Indices,
    words: Words,
    wanted: SearchCriteria,
    block: Block,
) -> bool:
    means, precisions, log_weights = words.means, words.precisions, words.log_weights
    counts, chosen, scores, whitened = block.counts, block.words, block.weights, block.whitened
    filled, banks = wanted.filled, block.banks
    best, margin, m = wanted.best, np.float32(wanted.margin), words.part[ids[0]]
    found = np.empty(((ids >= 0).sum(), len(rows)), np.float32)
    for n in range(len(found)):
        for i in range(len(rows)):
            found[n, i] = _square(y, rows[i], means, precisions, ids[n])
    for i in range(len(rows)):
        t, before = members[i], counts[members[i]]
        for n in range(len(found)):
            if not found[n, i] < _LARGEST_SQUARE:
                return False
            score = log_weights[ids[n]] - np.float32(0.5) * found[n, i]
            if score >= best[t, -1] - margin:
                _offer(ids[n], score, t, margin, best, counts, chosen, scores)
        if counts[t] > before and len(whitened) > 1:
            _bank(y, rows[i], m, t, filled, banks, whitened)
    return True


@inlined
def _bank(
    y: Float32Array,
    row: int,
    m: int,
    t: int,
    filled: Indices,
    banks: Indices,
    whitened: Float32Array,
) -> None:
    banks[m, t] = bank = filled[t]
    filled[t] += 1
    for j in range(y.shape[1]):
        whitened[bank, t, j] = y[row, j]


@inlined
def _square(
    y: Float32Array, row: int, means: Float32Array, precisions: Float32Array, word: int
) -> Any:
    """‖z‖²"""
    rank, even, odd = y.shape[1], simd.splat(0.0), simd.splat(0.0)
    whole, here, there = rank - rank % simd.WIDTH, row * rank, word * rank
    for j in range(0, whole, simd.WIDTH):
        z = simd.load(y, here + j) - simd.load(means, there + j)
        z = z * simd.load(precisions, there + j)
        even, odd = odd, even + z * z
    square = simd.total(even + odd)
    for j in range(whole, rank):
        one = (y[row, j] - means[word, j]) * precisions[word, j]
        square += one * one
    return square


@inlined
def _offer(
    word: int,
    score: Any,
    t: int,
    margin: Any,
    best: Float32Array,
    counts: Indices,
    chosen: Array,
    scores: Float32Array,
) -> None:
    """Keep the word if it is within the margin so far, and insert its score among the best."""
    chosen[counts[t], t], scores[counts[t], t] = word, score
    counts[t] += score >= best[t, -1] - margin
    for place in range(best.shape[1]):
        best[t, place], score = max(best[t, place], score), min(best[t, place], score)


@kernel
def drop_overtaken(wanted: SearchCriteria, block: Block) -> bool:
    """Keep what is within the margin of the final best. False if a descriptor has too few words."""
    counts, chosen, scores, best = block.counts, block.words, block.weights, wanted.best
    for t in range(len(counts)):
        least, kept = best[t, -1] - np.float32(wanted.margin), 0
        for slot in range(counts[t]):
            chosen[kept, t], scores[kept, t] = chosen[slot, t], scores[slot, t]
            kept += scores[slot, t] >= least
        counts[t] = kept
        if kept < best.shape[1]:
            return False
    return True


@kernel
def centre(values: Array, center: Array, out: Float32Array) -> None:
    for t in range(len(values)):
        for j in range(len(center)):
            out[t, j] = values[t, j] - center[j]
