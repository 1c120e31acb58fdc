"""Whether the images are cut around single objects, and how much of each the object takes.

Objects that all lie in the middle show as a spot in the mean image. That needs no labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.io.pixels import resize, to_grey

SIDE = 48  # Of a thumbnail.
_RINGS = 16
_SIGNIFICANT = 5.0  # In standard errors.
_LEAST_CONTRAST = 0.5  # In an image's own deviations.
_MARGIN = 2.25  # The crop is so many times as wide as the spot at half its height.
_LEAST_CROP, _MOST_CROP = 0.25, 0.75  # A wider one would gain nothing over the whole image.


class Framing(NamedTuple):
    has_objects: bool = False
    crop: float = 1.0  # The share of each side, about the middle, that holds an object.


def thumbnail_of(pixels: Float32Array) -> Float32Array:
    grey = resize(to_grey(pixels), SIDE, SIDE)
    return np.asarray((grey - grey.mean()) / (grey.std() or 1))


def find_framing(thumbnails: Sequence[Float32Array]) -> Framing:
    radii = np.hypot(*np.indices((SIDE, SIDE)) - (SIDE - 1) / 2) / (SIDE / 2)
    rings = np.minimum((radii * _RINGS).astype(int), _RINGS - 1).ravel()  # The last has corners.
    sums = np.array([np.bincount(rings, each.ravel()) for each in thumbnails])
    profiles = sums / np.bincount(rings)
    profiles = profiles - profiles[:, -1:]
    mean, errors = profiles.mean(axis=0), profiles.std(axis=0) / len(profiles) ** 0.5
    peak = int(np.abs(mean).argmax())
    if abs(mean[peak]) < max(_SIGNIFICANT * errors[peak], _LEAST_CONTRAST):
        return Framing()
    radius = (np.flatnonzero(mean / mean[peak] > 0.5)[-1] + 1) / _RINGS
    crop = max(round(float(_MARGIN * radius), 2), _LEAST_CROP)
    return Framing(True, crop if crop <= _MOST_CROP else 1.0)
