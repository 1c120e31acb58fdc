"""Generated circuit boards, whose six components belong in fixed places."""

import numpy as np
from scipy import ndimage

SIDE = 192


def place_of(component):
    """The column and the row of its centre."""
    return 42 + 54 * (component % 3), 60 + 72 * (component // 3)


def board(seed, missing=None, turned=None, play=3, twist=0, light=1):
    """It lies up to `play` pixels and `twist` degrees from its place."""
    rng = np.random.default_rng(seed)
    ys, xs = np.indices((SIDE, SIDE)) - (SIDE / 2 + rng.uniform(-play, play, (2, 1, 1)))
    angle = np.radians(rng.uniform(-twist, twist))
    xs, ys = xs * np.cos(angle) + ys * np.sin(angle), ys * np.cos(angle) - xs * np.sin(angle)
    mottle = ndimage.gaussian_filter(rng.normal(0, 0.1, (SIDE, SIDE)), 2)
    picture = np.array([0.12, 0.43, 0.24]) + mottle[..., None]
    for component in set(range(6)) - {missing}:
        x, y = np.subtract(place_of(component), SIDE / 2)
        wide, high = (9, 20) if component == turned else (20, 9)
        beyond = np.maximum(np.abs(xs - x) - wide, np.abs(ys - y) - high)
        picture[beyond < 0.5] = 0.86
        picture[beyond < -1.5] = (0.78, 0.63, 0.35)
    picture = light * ndimage.gaussian_filter(picture, (0.6, 0.6, 0))
    return np.rint(255 * (picture + rng.normal(0, 0.008, picture.shape)).clip(0, 1)).astype(
        np.uint8
    )
