"""What the encodings on k-means words share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.assignment import Nearest
from mahavec.core.blocks import Rule, assign
from mahavec.core.checks import check_count
from mahavec.core.codebook import Codebook, Shortlist, euclidean_codebook
from mahavec.core.pooling import Totals
from mahavec.encoders.codebook_encoder import CodebookEncoder

_ROWS_FOR_DISTANCES = 20_000
_WORDS_FOR_DISTANCES = 256


@dataclass(repr=False, eq=False)
class WordEncoder(CodebookEncoder):
    """An encoding that assigns descriptors to their nearest words."""

    @classmethod
    def from_words(cls, centers: Any, **settings: Any) -> Self:
        """Return a fitted encoder on someone else's words, which `clone` and `fit` keep.

        Parameters
        ----------
        centers : array of shape (K, d)
            scikit-learn's `cluster_centers_`, faiss's `centroids`, or the transpose of VLFeat's
            MATLAB result.
        **settings : dict
            They go to the constructor.

        Returns
        -------
        Encoder
        """
        centers = np.array(centers, np.float64)
        if centers.ndim != 2 or not centers.size:
            raise ValueError(f"centers must be a K×d array; got shape {centers.shape}.")
        center = centers.mean(axis=0)
        codebook = replace(euclidean_codebook(centers - center), center=center)
        return cls._from_codebook(codebook, settings)

    def _rule_with(self, shortlist: Shortlist | None) -> Rule:
        return Nearest(self.codebook_, shortlist)

    def _check_neighbors(self, n_neighbors: int) -> None:
        check_count("n_neighbors", n_neighbors)
        n_words = self.n_words if self.codebook is None else len(self.codebook.part)
        if n_neighbors > n_words:
            raise ValueError(
                f"n_neighbors is {n_neighbors}, but there are only {n_words} words. "
                "Lower it, or raise `n_words`."
            )


@dataclass(repr=False, eq=False)
class HistogramEncoder(WordEncoder):
    """An encoding with one number a word: its pooled weight."""

    n_words: int = 1024

    _order = 0

    def _has_weights(self) -> bool:
        return True

    def _write(self, totals: Totals, out: Float32Array) -> None:
        out[:] = self._pooled_weights(totals) / self._divisors(totals)


def typical_distances(codebook: Codebook, sample: Array | None) -> Float64Array:
    """‖z‖ to the nearest word, over the sample: the scale of an encoding's defaults.

    An imported codebook has no sample. Each word's distance to its own nearest stands in.
    """
    if sample is not None:
        rows = np.ascontiguousarray(sample[:: -(-len(sample) // _ROWS_FOR_DISTANCES)])
        found = [np.sqrt(-2.0 * tile.fit) for tile in assign(rows, Nearest(codebook))]
    else:
        parts = (codebook.means[codebook.part == m] for m in range(len(codebook.whitening)))
        pairs = (
            scipy.spatial.distance.cdist(words[:: 1 + len(words) // _WORDS_FOR_DISTANCES], words)
            for words in parts
        )
        found = [np.partition(each, 1)[:, 1] for each in pairs if each.shape[1] > 1]
    distances = np.concatenate([np.zeros(0), *found])
    return distances if distances.any() else np.ones(1)
