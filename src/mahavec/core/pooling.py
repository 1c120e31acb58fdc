"""Pooling: gather the weighted moments of z, for each word, over the cells of an image."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.core.blocks import Rule, assign
from mahavec.core.jit import inlined, kernel
from mahavec.core.layout import Words
from mahavec.core.search import Block
from mahavec.core.simd import operations as simd

_COLUMNS_AT_ONCE = 2 * simd.WIDTH


class Totals(NamedTuple):
    """What the descriptors in each of C cells add up to, with γ the rule's weights."""

    sizes: Indices  # (C): descriptors
    mass: Float64Array  # (C, K): Σγ
    lowest: Float64Array  # (C, K): min γ and max γ, counting 0 for those that chose other words
    highest: Float64Array
    moments: Float64Array  # (C, order, K, r): γz and γ(z² − 1), summed or of largest magnitude
    fit: float  # The sum of the blocks' `fit`.


def pool(
    values: Array,
    rule: Rule,
    order: int,
    maximum: bool = False,
    cells: Indices | None = None,
    n_cells: int = 1,
) -> Totals:
    """Run the assignment loop and keep `order` moments. `cells` (T×grids) places each row."""
    if cells is None:
        cells = np.zeros((len(values), 1), np.int64)
    return pool_parts([(slice(None), values)], rule, order, maximum, cells, n_cells)


def pool_parts(
    parts: Iterable[tuple[slice, Array]],
    rule: Rule,
    order: int,
    maximum: bool,
    cells: Indices,
    n_cells: int,
) -> Totals:
    """Do what `pool` does, for descriptors that come in parts, each with its span of rows."""
    n_words, rank = rule.words.means.shape
    picks, mass = np.zeros((2, n_cells, n_words))
    lowest, highest = np.full_like(mass, np.inf), np.full_like(mass, -np.inf)
    moments = np.zeros((n_cells, order, n_words, rank))
    fit = 0.0
    for span, values in parts:
        for block in assign(values, rule):
            fit += _add_weights(block, cells[span], picks, mass, lowest, highest)
            if order:
                _add_moments(block, rule.words, cells[span], maximum, moments)
    return totals_of(cells, picks, mass, lowest, highest, moments, fit)


def totals_of(
    cells: Indices,
    picks: Float64Array,
    mass: Float64Array,
    lowest: Float64Array,
    highest: Float64Array,
    moments: Float64Array,
    fit: float,
) -> Totals:
    """Complete the extremes, which cover only the `picks` descriptors that chose each word."""
    sizes = np.bincount(cells.ravel(), minlength=len(picks))
    unanimous = (picks == sizes[:, None]) & (picks > 0)
    lowest = np.where(unanimous, lowest, np.minimum(lowest, 0))
    highest = np.where(unanimous, highest, np.maximum(highest, 0))
    return Totals(sizes, mass, lowest, highest, moments, fit)


def pyramid_cells(fractions: Array, grids: Sequence[tuple[int, int]]) -> Indices:
    """For positions (x, y) in [0, 1], the cell in each grid; cells count on from grid to grid."""
    cells = np.empty((len(fractions), len(grids)), np.int64)
    first = 0
    for level, (rows, columns) in enumerate(grids):
        column = np.clip(fractions[:, 0] * columns, 0, columns - 1).astype(np.int64)
        row = np.clip(fractions[:, 1] * rows, 0, rows - 1).astype(np.int64)
        cells[:, level] = first + row * columns + column
        first += rows * columns
    return cells


@kernel
def _add_weights(
    block: Block,
    cells: Indices,
    picks: Float64Array,
    mass: Float64Array,
    lowest: Float64Array,
    highest: Float64Array,
) -> float:
    fit = 0.0
    for t in range(len(block.counts)):
        fit += block.fit[t]
        for slot in range(block.counts[t]):
            k, weight = block.words[slot, t], block.weights[slot, t]
            for level in range(cells.shape[1]):
                cell = cells[block.first + t, level]
                picks[cell, k] += 1
                mass[cell, k] += weight
                lowest[cell, k] = min(lowest[cell, k], weight)
                highest[cell, k] = max(highest[cell, k], weight)
    return fit


@kernel
def _add_moments(
    block: Block, words: Words, cells: Indices, maximum: bool, out: Float64Array
) -> None:
    """Moments of z about the word itself, so that nothing cancels later.

    Word by word, runs of descriptors in the same cells are pooled in float32 in the nearest
    cache, and only each run's result goes to the large float64 totals.
    """
    order, n_words, rank = out.shape[1:]
    ends, choosers, weights = _by_word(block, n_words)
    places, run = np.empty_like(choosers), np.empty((2, rank), np.float32)
    whitened, banks, start = block.whitened.reshape(-1), block.banks, 0
    for k in range(n_words):
        m, means, precisions = words.part[k], words.means[k], words.precisions[k]
        for pair in range(start, ends[k]):
            t = choosers[pair]
            places[pair] = (banks[m, t] * block.whitened.shape[1] + t) * rank
            here, run_ends = block.first + t, pair + 1 == ends[k]
            if not run_ends:
                for level in range(cells.shape[1]):
                    run_ends |= cells[here, level] != cells[block.first + choosers[pair + 1], level]
            if not run_ends:
                continue
            own, start = slice(start, pair + 1), pair + 1
            _pool_run(whitened, places[own], weights[own], means, precisions, maximum, run)
            for level in range(cells.shape[1]):
                cell = cells[here, level]
                for moment in range(order):
                    for j in range(rank):
                        old, new = out[cell, moment, k, j], np.float64(run[moment, j])
                        out[cell, moment, k, j] = _combine(old, new, maximum)


@inlined
def _pool_run(
    whitened: Float32Array,
    places: Indices,
    weights: Float32Array,
    means: Float32Array,
    precisions: Float32Array,
    maximum: bool,
    out: Float32Array,
) -> None:
    """γz and γ(z² − 1), over the descriptors that start at `places`."""
    rank, one = len(means), simd.splat(1.0)
    if maximum or rank < _COLUMNS_AT_ONCE:
        for j in range(rank):
            out[0, j] = out[1, j] = 0
        for n in range(len(places)):
            y, weight = whitened[places[n] :], weights[n]
            for j in range(rank):
                z = (y[j] - means[j]) * precisions[j]
                out[0, j] = _combine(out[0, j], weight * z, maximum)
                out[1, j] = _combine(out[1, j], weight * (z * z - np.float32(1)), maximum)
        return
    for column in range(0, rank, _COLUMNS_AT_ONCE):  # Their sums stay in registers.
        left = min(column, rank - _COLUMNS_AT_ONCE)  # The last ones step back to fit.
        right = left + simd.WIDTH
        centres = simd.load(means, left), simd.load(means, right)
        scales = simd.load(precisions, left), simd.load(precisions, right)
        a = b = c = d = simd.splat(0.0)
        for n in range(len(places)):
            share = simd.spread(weights, n)
            u = (simd.load(whitened, places[n] + left) - centres[0]) * scales[0]
            v = (simd.load(whitened, places[n] + right) - centres[1]) * scales[1]
            a, b = a + share * u, b + share * v
            c, d = c + share * (u * u - one), d + share * (v * v - one)
        simd.store(out, left, a)
        simd.store(out, right, b)
        simd.store(out, rank + left, c)
        simd.store(out, rank + right, d)


@inlined
def _combine(old: float, new: float, maximum: bool) -> float:
    if maximum:
        return new if abs(new) > abs(old) else old
    return old + new


@kernel
def _by_word(block: Block, n_words: int) -> tuple[Indices, Indices, Float32Array]:
    """Sort the block's choices by word: where each word's end, their descriptors and weights."""
    places = np.zeros(n_words + 1, np.int64)
    for t in range(len(block.counts)):
        for slot in range(block.counts[t]):
            places[block.words[slot, t] + 1] += 1
    for k in range(n_words):
        places[k + 1] += places[k]
    choosers, weights = np.empty(places[n_words], np.int64), np.empty(places[n_words], np.float32)
    for t in range(len(block.counts)):
        for slot in range(block.counts[t]):
            k = block.words[slot, t]
            choosers[places[k]], weights[places[k]] = t, block.weights[slot, t]
            places[k] += 1
    return places, choosers, weights
