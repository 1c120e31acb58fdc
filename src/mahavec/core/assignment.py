"""Assignment rules: which words a descriptor chooses, and with what weights."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.core.codebook import Codebook, Shortlist, is_euclidean
from mahavec.core.jit import kernel
from mahavec.core.layout import Words, lay_out
from mahavec.core.search import Block

# VLFeat's cut-off too. About two words a descriptor pass it.
SMALLEST_POSTERIOR = 1e-6
_SMALL_POSTERIOR = 3e-3  # The approximate search drops a posterior under this share of the largest.
RECONSTRUCTION_RIDGE = 1e-4
_SEEN_FROM: WeakKeyDictionary[Codebook, Float32Array] = WeakKeyDictionary()


def _log_densities(codebook: Codebook) -> Float64Array:
    log_volumes = np.zeros(len(codebook.part))
    if not is_euclidean(codebook):
        # √det(WWᵀ) from the QR factor: forming WWᵀ would square the condition number.
        factors = np.asarray(np.linalg.qr(codebook.whitening.mT, mode="r"))
        log_volumes = np.log(np.abs(factors.diagonal(0, 1, 2))).sum(axis=1)[codebook.part]
    log_norms = np.log(2 * np.pi * codebook.variances).sum(axis=1) / 2
    return np.asarray(np.log(codebook.priors) + log_volumes - log_norms)


def _no_weights(codebook: Codebook) -> Float64Array:
    return np.zeros(len(codebook.part))


class Posteriors:
    """γₖ ∝ πₖ · √det(WWᵀ) · Πσₖ⁻¹ · exp(−‖z‖²/2). A block's `fit` is the log-likelihood.

    This and the other rules are exact unless they are given a shortlist.
    """

    n_best = 1

    def __init__(self, codebook: Codebook, shortlist: Shortlist | None = None) -> None:
        self.words, self.route = lay_out(codebook, _log_densities, shortlist)
        self.margin = -math.log(SMALLEST_POSTERIOR if shortlist is None else _SMALL_POSTERIOR)

    def weigh(self, block: Block) -> None:
        _posteriors(block)


class Nearest:
    """Weights ∝ exp(−β‖z‖²) over the n nearest words. A block's `fit` is the nearest's −‖z‖²/2."""

    margin = 0.0

    def __init__(
        self,
        codebook: Codebook,
        shortlist: Shortlist | None = None,
        n_best: int = 1,
        beta: float = 0.0,
    ) -> None:
        self.words, self.route = lay_out(codebook, _no_weights, shortlist)
        self.n_best, self.beta = int(n_best), float(beta)

    def weigh(self, block: Block) -> None:
        _nearest(block, self.n_best, self.beta)


def _words_in_every_metric(codebook: Codebook) -> Float32Array:
    """(M, K, r): each word, whitened by each part's matrix."""
    unwhiten = np.linalg.pinv(codebook.whitening)
    places = np.concatenate(
        [codebook.means[codebook.part == m] @ back.T for m, back in enumerate(unwhiten)]
    )
    return np.asarray(places @ codebook.whitening.mT, np.float32)


class Reconstruction(Nearest):
    """Weights, summing to 1, that rebuild x from its n nearest words, in the nearest's metric."""

    def __init__(self, codebook: Codebook, shortlist: Shortlist | None, n_best: int) -> None:
        super().__init__(codebook, shortlist, n_best)
        if codebook not in _SEEN_FROM:
            _SEEN_FROM[codebook] = _words_in_every_metric(codebook)
        self.seen_from = _SEEN_FROM[codebook]

    def weigh(self, block: Block) -> None:
        super().weigh(block)
        _reconstruct(block, self.words, self.seen_from, self.n_best)


@kernel
def _posteriors(block: Block) -> None:
    counts, words, weights = block.counts, block.words, block.weights
    for t in range(len(counts)):
        best, mass = weights[0, t], np.float32(0)
        for slot in range(1, counts[t]):
            best = max(best, weights[slot, t])
        for slot in range(counts[t]):
            weights[slot, t] = np.exp(weights[slot, t] - best)
            mass += weights[slot, t]
        kept = 0
        for slot in range(counts[t]):
            if weights[slot, t] >= SMALLEST_POSTERIOR * mass:
                words[kept, t], weights[kept, t] = words[slot, t], weights[slot, t] / mass
                kept += 1
        counts[t], block.fit[t] = kept, best + np.log(mass)


@kernel
def _nearest(block: Block, n_best: int, beta: float) -> None:
    counts, words, weights = block.counts, block.words, block.weights
    for t in range(len(counts)):
        # An insertion sort of the best n. A tie goes to the earlier word.
        for slot in range(1, counts[t]):
            word, score, place = words[slot, t], weights[slot, t], min(slot, n_best)
            while place > 0 and (weights[place - 1, t], word) < (score, words[place - 1, t]):
                words[place, t], weights[place, t] = words[place - 1, t], weights[place - 1, t]
                place -= 1
            words[place, t], weights[place, t] = word, score
        best, mass = weights[0, t], np.float32(1)
        counts[t], block.fit[t], weights[0, t] = n_best, best, 1
        for slot in range(1, n_best):
            weights[slot, t] = np.exp(np.float32(2 * beta * (weights[slot, t] - best)))
            mass += weights[slot, t]
        for slot in range(n_best):
            weights[slot, t] /= mass


@kernel
def _reconstruct(block: Block, words: Words, seen_from: Float32Array, n_best: int) -> None:
    """Solve (G + 1e-4·tr G·I)w = 1, with G the Gram matrix of the residuals, and rescale."""
    rank = seen_from.shape[2]
    residuals = np.empty((n_best, rank), np.float32)
    gram, solution = np.empty((n_best, n_best)), np.empty(n_best)
    for t in range(len(block.counts)):
        m, trace = words.part[block.words[0, t]], 0.0
        bank = block.banks[m, t]
        for a in range(n_best):
            k = block.words[a, t]
            for j in range(rank):
                residuals[a, j] = block.whitened[bank, t, j] - seen_from[m, k, j]
            for b in range(a + 1):
                product = 0.0
                for j in range(rank):
                    product += np.float64(residuals[a, j]) * residuals[b, j]
                gram[a, b] = gram[b, a] = product
            trace += gram[a, a]
        for a in range(n_best):
            gram[a, a] += RECONSTRUCTION_RIDGE * trace if trace > 0 else 1.0
            solution[a] = 1.0
        _solve(gram, solution)
        mass = solution.sum()
        for a in range(n_best):
            block.weights[a, t] = solution[a] / mass


@kernel
def _solve(matrix: Float64Array, vector: Float64Array) -> None:
    """Gaussian elimination in place, for a positive definite matrix too small to hand to LAPACK."""
    n = len(vector)
    for a in range(n):
        for b in range(a + 1, n):
            factor = matrix[b, a] / matrix[a, a]
            for c in range(a, n):
                matrix[b, c] -= factor * matrix[a, c]
            vector[b] -= factor * vector[a]
    for a in range(n - 1, -1, -1):
        for b in range(a + 1, n):
            vector[a] -= matrix[a, b] * vector[b]
        vector[a] /= matrix[a, a]
