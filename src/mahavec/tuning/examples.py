"""The images that tune a network, and what it is to predict of them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.features.backbones.maps import scaled_shape
from mahavec.features.poses import middle_of
from mahavec.io.pixels import resize

SIZE = 112  # The tuned network sees a quarter of the pixels that `deep` gives the frozen one.
_SURROUNDINGS = 1.5  # A crop is kept with this much around it, to be turned and shifted.


class Objective(NamedTuple):
    loss: Literal["softmax", "sigmoid", "squared"]
    targets: Float64Array  # A row for each image.

    @classmethod
    def of_values(cls, values: Float64Array) -> "Objective":
        return cls("squared", ((values - values.mean()) / (values.std() or 1))[:, None])


class Examples(NamedTuple):
    """But for the last two, each has an entry for each image or tile."""

    pixels: list[Array]
    targets: Float64Array
    chances: Float64Array  # Of being drawn.
    groups: Indices
    loss: str
    crop: float

    def of(self, rows: Indices) -> "Examples":
        arrays = (self.targets[rows], self.chances[rows], self.groups[rows])
        return Examples([self.pixels[row] for row in rows], *arrays, self.loss, self.crop)

    @property
    def seen(self) -> float:
        """The share of each side of `pixels` that the network sees."""
        return self.crop / _kept(self.crop)


def kept_for_tuning(crop: float, pixels: Float32Array) -> Array:
    """H × W × C in 16 bits, with no more detail than the network will see."""
    kept = middle_of(pixels, _kept(crop))
    factor = SIZE * _kept(crop) / crop / math.sqrt(math.prod(kept.shape[:2]))
    if factor < 1:
        kept = resize(kept, *scaled_shape(kept.shape[:2], factor, patch=1))
    return np.atleast_3d(kept).astype(np.float16)


def _kept(crop: float) -> float:
    return min(1, _SURROUNDINGS * crop)
