"""How unlike every class an image is.

Two *indicators* show it. One is that no class scores the image's vector highly, which tells a new
class from the known ones. The other is the distance of its signature to the nearest class, which
catches noise, blanks and foreign images, whose vectors may land anywhere. The novelty is the mean
of the two, each standardised on held-out images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.heads.class_distances import ClassDistances
from mahavec.heads.linear import Linear
from mahavec.heads.ridge import fit_ridge
from mahavec.heads.thresholds import ConformalScores, false_alarm_promise
from mahavec.runtime.graph_values import Value, joined

# It learns from so many rows, of so many numbers. Their signatures are saved with the model.
MOST_ROWS, SKETCH_LENGTH = 1024, 4096
_LEAST_DEVIATION = 0.01


class Thresholds(NamedTuple):
    image: float
    tile: float
    group: float

    def for_groups(self, sizes: Indices) -> Float64Array:
        return np.where(sizes > 1, self.group, self.image)


class NoveltyScorer(Protocol):
    def score(self, vector: Float32Array, signature: Float32Array) -> float: ...

    def thresholds(self, rate: float) -> Thresholds: ...

    def shortfall(self, rate: float) -> list[str]:
        """A warning, if the held-out images are too few for this rate."""


class NoveltyFeatures(NamedTuple):
    """Count sketches of some images' vectors, at unit length, and of their signatures."""

    vectors: Float32Array
    signatures: Float32Array

    @classmethod
    def scaled(cls, vectors: Float32Array, signatures: Float32Array) -> "NoveltyFeatures":
        """The vectors are brought to unit length in place."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        vectors /= np.where(lengths > 0, lengths, 1)[:, None]
        return cls(vectors, signatures)

    def of(self, rows: Array) -> "NoveltyFeatures":
        return NoveltyFeatures(self.vectors[rows], self.signatures[rows])


@dataclass(frozen=True, eq=False)
class KnownClasses:
    ridge: Linear
    signatures: Array  # It has a row of float16 for each remembered image or tile.
    codes: Indices

    def indicators(self, features: NoveltyFeatures) -> Float64Array:
        """A row of two for each image."""
        scores = self.ridge.scores(features.vectors)
        return _indicators_of(
            scores, self.distances.nearest(features.signatures.astype(np.float16))
        )

    @cached_property
    def distances(self) -> ClassDistances:
        return ClassDistances(self.signatures, self.codes)


def learn_classes(
    features: NoveltyFeatures, codes: Indices, *levels: Indices
) -> tuple[KnownClasses, Float64Array]:
    """The classes, and each row's indicators with its own group left out.

    `levels` are groupings, from the coarsest. A class that is all one group would look new without
    it, so its rows take the first level that divides it.
    """
    groups, codes = levels[0].copy(), np.unique(codes, return_inverse=True)[1]
    for own in (codes == code for code in np.unique(codes)):
        for finer in (*levels[1:], np.arange(len(codes))):
            if len(np.unique(groups[own])) == 1:
                groups[own] = groups.max() + 1 + finer[own]
    ridge, scores = fit_ridge(features.vectors, codes, groups)
    known = KnownClasses(ridge, features.signatures.astype(np.float16), codes)
    distances = ClassDistances(known.signatures, codes).nearest_held_out(known.signatures, groups)
    return known, _indicators_of(scores, distances)


def _indicators_of(scores: Float64Array, distances: Float64Array) -> Float64Array:
    return np.column_stack([-scores.max(axis=1), np.log(distances)])


@dataclass(frozen=True, eq=False)
class ClassNovelty:
    known: KnownClasses
    standard: (
        Float64Array  # The held-out indicators' means in one row, and their deviations in the next.
    )
    images: ConformalScores
    tiles: ConformalScores
    groups: ConformalScores

    def score(self, vector: Float32Array, signature: Float32Array) -> float:
        indicators = self.known.indicators(
            NoveltyFeatures.scaled(count_sketch(vector[None]), count_sketch(signature[None]))
        )
        return float(standardised(indicators, self.standard)[0])

    def in_graph(self, vector: Value, signature: Value, lengths: Sequence[int]) -> Value:
        """`lengths` are those of the two."""
        vector, signature = map(_sketch_in_graph, (vector, signature), lengths)
        ridge, (means, deviations) = self.known.ridge, self.standard
        first = 0 - (vector.unit() @ ridge.coef.T + ridge.intercept).reduce("Max")
        second = self.known.distances.in_graph(signature).op("Log")
        indicators: Value = joined([first.reshape(1), second.reshape(1)]) - means
        return (indicators / vector.like(deviations)).reduce("Mean")

    def thresholds(self, rate: float) -> Thresholds:
        """The medians of a few wholes show less of the spread than all their parts do."""

        def of_wholes(wholes: ConformalScores, of_parts: float) -> float:
            own = wholes.threshold(rate)
            return own if wholes.suffices_for(rate) else max(own, of_parts)

        image = of_wholes(self.images, tile := self.tiles.threshold(rate))
        return Thresholds(image, tile, of_wholes(self.groups, image))

    def shortfall(self, rate: float) -> list[str]:
        enough = self.images.suffices_for(rate)
        return [] if enough else [false_alarm_promise(self.images, rate, "image")]


def count_sketch(vectors: Float32Array, member: int = 0, n_members: int = 1) -> Float32Array:
    """At most `SKETCH_LENGTH` numbers a row, with nearly the same products (a count sketch).

    Number i of a longer vector is added, with a fixed sign, to number i modulo that length. The
    parts of a vector that is joined from several members are sketched one at a time, and added up.
    """
    length = vectors.shape[1]
    first, width = member * length, min(n_members * length, SKETCH_LENGTH)
    flips, out = _flips(first, length), np.zeros((len(vectors), width), np.float32)
    for start in range(-(first % width), length, width):
        span = slice(max(start, 0), min(start + width, length))
        out[:, span.start - start : span.stop - start] += vectors[:, span] * flips[span]
    return out


def _sketch_in_graph(vector: Value, length: int) -> Value:
    width = min(length, SKETCH_LENGTH)
    return (
        (vector * _flips(0, length))
        .op("Pad", [0, -length % width])
        .reshape(-1, width)
        .reduce("Sum", 0)
    )


@lru_cache(maxsize=8)
def _flips(first: int, length: int) -> Float32Array:
    """They come from integers alone, so that no library's version can change a saved model."""
    mixed = np.arange(first, first + length, dtype=np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> 32) * np.uint64(0x9E3779B97F4A7C15)
    return np.where(mixed >> 63, np.float32(-1), np.float32(1))


def rows_to_remember(codes: Indices, seed: int) -> Indices:
    """All the rows, or a random part to which the classes contribute in turn."""
    shuffled, turns = np.random.default_rng(seed).permutation(len(codes)), np.empty(len(codes))
    for code in np.unique(codes):
        own = codes[shuffled] == code
        turns[own] = np.arange(own.sum())
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:MOST_ROWS]])


def standard_of(indicators: Float64Array) -> Float64Array:
    return np.array([indicators.mean(axis=0), np.maximum(indicators.std(axis=0), _LEAST_DEVIATION)])


def standardised(indicators: Float64Array, standard: Float64Array) -> Float64Array:
    return np.asarray(((indicators - standard[0]) / standard[1]).mean(axis=1))
