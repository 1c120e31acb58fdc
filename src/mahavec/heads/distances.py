"""How far each place of a tile lies from the good images."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.core.assignment import Nearest
from mahavec.core.blocks import assign
from mahavec.core.codebook import Codebook
from mahavec.embedding.branches import Branch
from mahavec.features.bands import parts_of
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.heads.template import Template, shades_of
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step

HIGHEST = 0.01


class Departures(NamedTuple):
    """The distances of one tile."""

    words: list[Descriptors]  # For each branch, each descriptor's ‖z‖² to its nearest word.
    places: list[Descriptors]  # Those from the template, if there is one.
    pixels: Float32Array | None = None


class Distances(Step):
    """A set for each branch to their `Departures`."""

    def __init__(
        self,
        branches: Sequence[Branch],
        template: Template | None = None,
        with_pixels: bool = False,
    ) -> None:
        self._codebooks: list[Codebook] = [branch.encoder.codebook_ for branch in branches]
        self._template, self.takes_pixels = template, with_pixels or template is not None

    def prepare(self, executor: Executor) -> None:
        self._rules = list(map(Nearest, self._codebooks))

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[Departures]:
        return [self._departures(*each if self.takes_pixels else [each]) for each in values]

    def _departures(self, sets: Sequence[Any], pixels: Float32Array | None = None) -> Departures:
        places = []
        if self._template is not None and pixels is not None:
            shades = shades_of(pixels, self._template.mean.shape)
            places = [self._template.distances(shades, pixels.shape)]
        return Departures(list(map(_distances, sets, self._rules)), places, pixels)


def _distances(item: Any, rule: Nearest) -> Descriptors:
    found = as_descriptors(item, in_bands=True)
    parts = (part for _, part in parts_of(found.values) if len(part))
    squares = [-2.0 * block.fit for part in parts for block in assign(part, rule)]
    return Descriptors(np.concatenate([np.zeros(0), *squares]), found.xy, found.image_shape)


def anomaly_scores(distances: Sequence[Descriptors]) -> Float64Array:
    """One for each branch; NaN if it has no descriptors."""
    highest = (np.sort(each.values)[-math.ceil(HIGHEST * len(each)) :] for each in distances)
    return np.array([each.mean() if len(each) else math.nan for each in highest])


def novelty_of(found: Float64Array, usual: Float64Array) -> float:
    """From a tile's departures. A tile that no branch can describe is not known to be good."""
    known = ~np.isnan(found)
    return float((found / usual)[known].mean()) if known.any() else math.inf
