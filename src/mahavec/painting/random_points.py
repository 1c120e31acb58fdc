"""The points that a person checks. They lie at random, and owe nothing to any model."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mahavec.mapping.checked_points import Point


class Question(NamedTuple):
    image: str
    x: int
    y: int


def next_question(
    shapes: Mapping[str, Sequence[int]],
    answered: Mapping[str, Sequence[Point]],
    pixel_areas: Mapping[str, float],
) -> Question | None:
    """Each image has its own endless draw. The turn goes to the one with fewest for its area."""

    def density(name: str) -> float:
        count = len(answered.get(name, ())) + _seed(name) / 2**32
        return count / shapes[name][0] / shapes[name][1]

    name = min(shapes, key=lambda name: density(name) / pixel_areas.get(name, 1), default=None)
    if name is None or density(name) >= 1:
        return None
    done, rng = {point[:2] for point in answered.get(name, ())}, np.random.default_rng(_seed(name))
    while True:
        y, x = rng.integers(shapes[name][:2]).tolist()
        if (x, y) not in done:
            return Question(name, x, y)


def _seed(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))
