"""Sharing pooled numbers back among the descriptors that made them."""

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.core.blocks import Rule, assign
from mahavec.core.jit import kernel
from mahavec.core.layout import Words
from mahavec.core.search import Block


def per_unit(credits: Array, pooled: Float64Array) -> Float64Array:
    """credits / pooled, and 0 where nothing was pooled."""
    return np.asarray(np.divide(credits, pooled, out=np.zeros(pooled.shape), where=pooled != 0))


def share_back(
    values: Array, rule: Rule, cells: Indices, mass_gains: Float64Array, moment_gains: Float64Array
) -> Float64Array:
    """For each descriptor, Σ gain × its own term of `Totals.mass` and of `Totals.moments`."""
    out = np.zeros(len(values))
    for block in assign(values, rule):
        _share(block, rule.words, cells, mass_gains, moment_gains, out)
    return out


def favourite_words(values: Array, rule: Rule) -> tuple[Indices, Float64Array]:
    """The word to which each descriptor gives most weight, and its ‖z‖² to that word."""
    words, favourites, squares = rule.words, np.empty(len(values), np.int64), np.empty(len(values))
    for block in assign(values, rule):
        t, slots = np.arange(len(block.counts)), np.arange(block.counts.max())
        weights = np.where(slots[:, None] < block.counts, block.weights[: len(slots), t], -np.inf)
        k = block.words[weights.argmax(axis=0), t]
        z = (block.whitened[block.banks[words.part[k], t], t] - words.means[k]) * words.precisions[
            k
        ]
        favourites[block.first + t], squares[block.first + t] = k, (z * z).sum(axis=1)
    return favourites, squares


@kernel
def _share(
    block: Block,
    words: Words,
    cells: Indices,
    mass_gains: Float64Array,
    gains: Float64Array,
    out: Float64Array,
) -> None:
    whitened, means, precisions = block.whitened, words.means, words.precisions
    for t in range(len(block.counts)):
        for slot in range(block.counts[t]):
            k = block.words[slot, t]
            bank, earned = block.banks[words.part[k], t], 0.0
            for cell in cells[block.first + t]:
                earned += mass_gains[cell, k]
                for moment in range(gains.shape[1]):
                    for j in range(gains.shape[3]):
                        z = (whitened[bank, t, j] - means[k, j]) * precisions[k, j]
                        earned += gains[cell, moment, k, j] * (z * z - 1 if moment else z)
            out[block.first + t] += block.weights[slot, t] * earned
