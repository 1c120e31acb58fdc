"""Sharing pooled numbers back among the descriptors that made them."""

import numpy as np

from mahavec.core.arrays import Array, Doubles, Indices
from mahavec.core.jit import kernel
from mahavec.core.layout import Words
from mahavec.core.search import Tile
from mahavec.core.tiles import Rule, assign


def per_unit(credits: Array, pooled: Doubles) -> Doubles:
    """credits / pooled, and 0 where nothing was pooled."""
    return np.asarray(np.divide(credits, pooled, out=np.zeros(pooled.shape), where=pooled != 0))


def share_back(
    values: Array, rule: Rule, cells: Indices, mass_gains: Doubles, moment_gains: Doubles
) -> Doubles:
    """For each descriptor, Σ gain × its own term of `Totals.mass` and of `Totals.moments`."""
    out = np.zeros(len(values))
    for tile in assign(values, rule):
        _share(tile, rule.words, cells, mass_gains, moment_gains, out)
    return out


def favourite_words(values: Array, rule: Rule) -> tuple[Indices, Doubles]:
    """The word to which each descriptor gives most weight, and its ‖z‖² to that word."""
    words, favourites, squares = rule.words, np.empty(len(values), np.int64), np.empty(len(values))
    for tile in assign(values, rule):
        t, slots = np.arange(len(tile.counts)), np.arange(tile.counts.max())
        weights = np.where(slots[:, None] < tile.counts, tile.weights[: len(slots), t], -np.inf)
        k = tile.words[weights.argmax(axis=0), t]
        z = (tile.whitened[tile.banks[words.part[k], t], t] - words.means[k]) * words.precisions[k]
        favourites[tile.first + t], squares[tile.first + t] = k, (z * z).sum(axis=1)
    return favourites, squares


@kernel
def _share(
    tile: Tile, words: Words, cells: Indices, mass_gains: Doubles, gains: Doubles, out: Doubles
) -> None:
    whitened, means, precisions = tile.whitened, words.means, words.precisions
    for t in range(len(tile.counts)):
        for slot in range(tile.counts[t]):
            k = tile.words[slot, t]
            bank, earned = tile.banks[words.part[k], t], 0.0
            for cell in cells[tile.first + t]:
                earned += mass_gains[cell, k]
                for moment in range(gains.shape[1]):
                    for j in range(gains.shape[3]):
                        z = (whitened[bank, t, j] - means[k, j]) * precisions[k, j]
                        earned += gains[cell, moment, k, j] * (z * z - 1 if moment else z)
            out[tile.first + t] += tile.weights[slot, t] * earned
