"""Extractor–encoder branches that feed one classifier from one decoding of each image."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.encoders.base import Encoder
from mahavec.encoders.sampling import Sample, draw_samples
from mahavec.features.base import Extractor
from mahavec.features.descriptors import Descriptors
from mahavec.images.pixels import ImageLike, fingerprint, load_pixels, name_of, shrink
from mahavec.runtime.progress import Advance
from mahavec.runtime.text import one_line


class Branch(NamedTuple):
    """`weight` is the branch's share of the kernel, relative to the other branches' weights."""

    extractor: Extractor
    encoder: Encoder
    weight: float = 1.0

    def __str__(self) -> str:
        return f"{one_line(self.extractor)} → {one_line(self.encoder)}, weight {self.weight:g}"


def describe(branches: Sequence[Branch], pixels: Singles) -> list[Descriptors]:
    return [branch.extractor._describe(pixels) for branch in branches]


def sample_images(
    branches: Sequence[Branch],
    images: Sequence[ImageLike],
    max_side: int | None,
    seed: int,
    run: Map,
) -> tuple[list[Sample], list[str]]:
    """Each branch's sample of descriptors, and each image's fingerprint."""
    fingerprints = [""] * len(images)

    def values(index: int) -> list[Array]:
        pixels = load_pixels(images[index])
        fingerprints[index] = fingerprint(pixels)
        return [found.values for found in describe(branches, shrink(pixels, max_side))]

    names = [name_of(image, index) for index, image in enumerate(images)]
    limits = [branch.encoder.max_samples for branch in branches]
    return draw_samples(values, names, limits, seed, run), fingerprints


def fit_branches(
    branches: Sequence[Branch],
    samples: Sequence[Sample],
    labels: Array,
    images: Indices,
    seed: int,
    run: Map,
    advance: Advance,
) -> list[Branch]:
    """Copies of `branches` with codebooks fitted on `images` alone. Advances by 1 a branch."""
    fitted = []
    for (extractor, template, weight), sample in zip(branches, samples, strict=True):
        encoder = clone(template)
        if encoder.codebook is None:
            encoder._fit_sample(sample.of(images), labels, seed, run, advance)
        else:
            encoder._adopt(encoder.codebook)
            advance(1)
        fitted.append(Branch(extractor, encoder, weight))
    return fitted


def vector_length(branches: Sequence[Branch]) -> int:
    return sum(branch.encoder._n_features_out for branch in branches)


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
        for encode, descriptors, (span, scale) in zip(encoders, sets, layout, strict=True):
            mass = np.maximum(encode(descriptors, vector[span]), 0)  # LLC's may be negative.
            profile.append(scale * np.sqrt(mass / (mass.sum() or 1)))
            vector[span] *= np.float32(scale)
        return np.concatenate(profile, dtype=np.float32)

    return vectorize
