"""EM for mixtures with a full or block-diagonal covariance.

Each word is a part of its own that whitens its covariance, so the assignment loop scores these
mixtures as it does any other.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from mahavec.core.arrays import Float32Array, Float64Array, Map
from mahavec.core.assignment import Nearest, Posteriors
from mahavec.core.blocks import Rule, assign
from mahavec.core.codebook import Codebook, Shortlist
from mahavec.core.fitting import Clusters, Iteration, Schedule, iterate, restart_empty, shares
from mahavec.core.whitening import covariance, whitening

# A share of the whole sample's λmax. A word's own is 0 if it has one descriptor.
COVARIANCE_RIDGE = 1e-3
# Smaller than the diagonal loop's blocks: these cost far more a row.
_BLOCK_ROWS = 1024
_PARTS_WHILE_FITTING = 16  # The assignment loop triples it for so few rows.


def gaussian_codebook(
    priors: Float64Array, means: Float64Array, covariances: Float64Array, block_size: int
) -> Codebook:
    """A part for each Gaussian, in the eigenbases of its covariance's diagonal blocks."""
    n_words, length = means.shape
    blocks = [slice(first, first + block_size) for first in range(0, length, block_size)]
    whitenings = np.stack(
        [linalg.block_diag(*(whitening(c[b, b], 0) for b in blocks)) for c in covariances]
    )
    whitened_means = np.einsum("krd,kd->kr", whitenings, means)
    return Codebook(
        np.zeros(length),
        whitenings,
        np.arange(n_words),
        whitened_means,
        np.ones_like(means),
        priors,
    )


def full_em(
    values: Float32Array, words: Codebook, block_size: int, schedule: Schedule, exact: bool = True
) -> tuple[Codebook, int]:
    """Start from the descriptors nearest to each of `words`, and iterate."""
    length = values.shape[1]
    ridge = COVARIANCE_RIDGE * np.linalg.eigvalsh(covariance(values))[-1] * np.eye(length)

    def refit(rule: Rule) -> Iteration:
        device = schedule.device
        weights, fit = (
            device.weights(values, rule) if device else _weights(values, rule, schedule.run)
        )
        moments = schedule.run(lambda k: _moments(values, weights, k), range(weights.shape[0]))
        mass, means, covariances = (np.array(column) for column in zip(*moments, strict=True))
        variances = np.diagonal(covariances, axis1=1, axis2=2).copy()
        donors = restart_empty(Clusters(mass, means, variances))
        for word, donor in donors.items():
            covariances[word] = covariances[donor]
        codebook = gaussian_codebook(shares(mass), means, covariances + ridge, block_size)
        return Iteration(codebook, fit / len(values), bool(donors))

    def step(codebook: Codebook) -> Iteration:
        likeliest = replace(Shortlist.empty(codebook), n_parts=_PARTS_WHILE_FITTING)
        return refit(Posteriors(codebook, None if exact or schedule.device else likeliest))

    return iterate(refit(Nearest(words)).codebook, step, schedule)


def _weights(values: Float32Array, rule: Rule, run: Map) -> tuple[sparse.csr_array, float]:
    """The sparse K×T matrix of the rule's weights, and the sum of its `fit`."""
    n_words = len(rule.words.part)

    def block_weights(first: int) -> tuple[sparse.csc_array, float]:
        columns, fit = [], 0.0
        for block in assign(values[first : first + _BLOCK_ROWS], rule):
            t, slot = np.nonzero(np.arange(block.counts.max()) < block.counts[:, None])
            entries = (block.weights[slot, t], (block.words[slot, t], t))
            columns.append(sparse.csc_array(entries, shape=(n_words, len(block.counts))))
            fit += float(block.fit.sum(dtype=np.float64))
        return sparse.hstack(columns), fit

    blocks, fits = zip(*run(block_weights, range(0, len(values), _BLOCK_ROWS)), strict=True)
    return sparse.hstack(blocks).tocsr(), sum(fits)


def _moments(
    values: Float32Array, weights: sparse.csr_array, word: int
) -> tuple[float, Float64Array, Float64Array]:
    """One word's mass, mean and covariance; zeros if nothing chose it."""
    span = slice(weights.indptr[word], weights.indptr[word + 1])
    members, gamma = values[weights.indices[span]], weights.data[span].astype(np.float64)
    mass = float(gamma.sum())
    gamma /= mass or 1.0
    mean = gamma @ members
    spread = (members - mean) * np.sqrt(gamma)[:, None]
    return mass, mean, spread.T @ spread
