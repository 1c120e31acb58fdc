"""Extractor–encoder branches that feed one classifier from one decoding of each image."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.encoders.base import Encoder
from mahavec.encoders.sampling import Sample
from mahavec.features.base import Extractor
from mahavec.features.descriptors import Descriptors
from mahavec.runtime.progress import Advance
from mahavec.runtime.text import one_line


class Branch(NamedTuple):
    """`weight` is the branch's share of the kernel, relative to the other branches' weights."""

    extractor: Extractor
    encoder: Encoder
    weight: float = 1.0

    @property
    def is_pooled(self) -> bool:
        """Whether it passes on a network's pooled feature, centred and of unit length."""
        return bool(getattr(self.extractor, "pooled", False)) and self.encoder.n_words == 1

    def __str__(self) -> str:
        """Without what a network's pins make long."""
        pins = {
            key: None for key in ("fingerprint", "normalization") if hasattr(self.extractor, key)
        }
        extractor = copy(self.extractor).set_params(**pins)
        return f"{one_line(extractor)} → {one_line(self.encoder)}, weight {self.weight:g}"


def fit_branches(
    branches: Sequence[Branch],
    samples: Sequence[Sample],
    labels: Array,
    rows: Indices,
    seed: int,
    run: Map,
    advance: Advance,
) -> list[Branch]:
    """Copies of `branches` with codebooks fitted on `rows` alone. Advances by 1 a branch."""
    fitted = []
    for (extractor, template, weight), sample in zip(branches, samples, strict=True):
        encoder = clone(template)
        if encoder.codebook is None:
            encoder._fit_sample(sample.of(rows), labels[rows], seed, run, advance)
        else:
            encoder._adopt(encoder.codebook)
            advance(1)
        fitted.append(Branch(extractor, encoder, weight))
    return fitted


def vector_length(branches: Sequence[Branch]) -> int:
    return sum(branch.encoder._n_features_out for branch in branches)


def profile_length(branches: Sequence[Branch]) -> int:
    return sum(
        each.encoder._n_features_out if each.is_pooled else len(each.encoder.codebook_.part)
        for each in branches
    )


def spans_and_scales(branches: Sequence[Branch]) -> list[tuple[slice, float]]:
    """Where each branch lies in the joined vector, and its factor: the root of its share."""
    total, first, found = sum(branch.weight for branch in branches), 0, []
    for _, encoder, weight in branches:
        found.append(
            (slice(first, first := first + encoder._n_features_out), math.sqrt(weight / total))
        )
    return found


def vectorizer(branches: Sequence[Branch]) -> Callable[[Sequence[Descriptors], Singles], Singles]:
    """A thread-safe function of an image's descriptors, a set a branch, and a vector to fill.

    It returns the image's profile (see `novelty`).
    """
    encoders = [branch.encoder._prepare() for branch in branches]
    layout = spans_and_scales(branches)

    def vectorize(sets: Sequence[Descriptors], vector: Singles) -> Singles:
        profile = []
        for branch, encode, descriptors, (span, scale) in zip(
            branches, encoders, sets, layout, strict=True
        ):
            mass = np.maximum(encode(descriptors, vector[span]), 0)  # LLC's may be negative.
            vector[span] *= np.float32(scale)
            shares = scale * np.sqrt(mass / (mass.sum() or 1))
            profile.append(vector[span] if branch.is_pooled else shares)
        return np.concatenate(profile, dtype=np.float32)

    return vectorize
