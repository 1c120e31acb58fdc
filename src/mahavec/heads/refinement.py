"""From a tile's scores to probabilities that keep to its own edges and shades.

These are the mean-field rounds of a random field. In each, a pixel leans towards the class of like
pixels nearby, and towards the class whose sure pixels in this tile have its shade.
"""

import numpy as np
from scipy import special

from mahavec.core.arrays import Float32Array
from mahavec.heads.guided_filter import GuidedFilter

_ROUNDS, _WINDOW = 4, 20
_OF_NEIGHBOURS, _OF_SHADES = 5, 1.25  # How much each counts beside the scores.
_SURENESS = 4  # A pixel weighs as its probability to this power, in its class's shades.
_RIDGE = 0.02
_LEAST_LIKELY = 0.02  # A shade alone never rules a class out.
_EVERY = 5  # So few pixels show the shades as well as all.


def refined(scores: Float32Array, guide: Float32Array, shades: Float32Array) -> Float32Array:
    """All are planes × height × width. The `shades` are the `guide` with less noise."""
    smooth, found = GuidedFilter(guide, _WINDOW), special.softmax(scores, axis=0)
    for number in range(_ROUNDS):
        pulls = _OF_NEIGHBOURS * smooth(found)
        if number:
            pulls += _OF_SHADES * np.log(_by_shade(found, shades) + _LEAST_LIKELY)
        found = special.softmax(scores + pulls, axis=0)
    return np.asarray(found)


def _by_shade(found: Float32Array, shades: Float32Array) -> Float32Array:
    """The probabilities under a Gaussian for each class. One that is absent gets the tile's own."""
    points = shades.reshape(len(shades), -1)
    some, logs = points[:, ::_EVERY], []
    ridge = (_RIDGE * some.var(axis=1).mean() + 1e-6) * np.eye(len(points))
    for weights in found.reshape(len(found), -1)[:, ::_EVERY] ** _SURENESS + 1e-4:
        mean = np.average(some, axis=1, weights=weights, keepdims=True)
        root = np.linalg.cholesky(np.cov(some, aweights=weights, bias=True) + ridge)
        whitened = np.linalg.inv(root).astype(np.float32) @ (points - mean)
        logs.append(-(whitened**2).sum(axis=0) / 2 - float(np.log(root.diagonal()).sum()))
    return np.asarray(special.softmax(np.array(logs), axis=0).reshape(found.shape))
