"""What an encoder declares of itself, so that no other code needs to know its type."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.encoders.sampling import Quota
from mahavec.features.descriptors import Descriptors
from mahavec.runtime.graph_values import Value

# From the two results of `encode_batch` for one set, to what the novelty detector compares.
Signature = Callable[[Float32Array, Float64Array], Array]


class WordEvidence(NamedTuple):
    credits: Float64Array  # What each word adds to a score.
    words: Indices  # The word to which each descriptor gives most weight.
    distances: Float64Array  # Their squared distance, in the word's metric.


def root_shares(vector: Float32Array, counts: Float64Array) -> Array:
    """The square roots of the words' shares. Without any words, the vector at unit length."""
    if not len(counts):
        return np.asarray(vector / (np.linalg.norm(vector.astype(np.float64)) or 1.0))
    counts = np.maximum(counts, 0)  # LLC's may be negative.
    return np.asarray(np.sqrt(counts / max(counts.sum(), 1e-30)))


class Traits(NamedTuple):
    """The defaults are the cautious ones, which suit a user's own encoder."""

    quota: Quota
    # Whether it may encode its own training images so that they are easier than new ones.
    can_overfit: bool
    safe_sample_size: float = math.inf  # From so many short descriptors on, it does not.
    needs_example: bool = True  # Only an encoded set shows the length of its vectors.
    n_words: int = 0
    is_always_exact: bool = False  # It searches for nothing, so `exact` cannot change it.
    signature: Signature = root_shares
    signature_length: int | None = None  # None is the vector's. It is known after a fit.
    # From a set, and from what each number of its vector adds to a score.
    word_evidence: Callable[[Descriptors, Float64Array], WordEvidence] | None = None
    # From descriptors in an ONNX graph, to the vector and the signature there.
    in_graph: Callable[[Value], tuple[Value, Value]] | None = None
