"""The head that gives each pixel a class: a logistic regression, refined by the image itself.

`docs/mathematics.md` has the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.core.whitening import covariance, principal_axes
from mahavec.embedding.branches import Branch
from mahavec.features.pixel_features import SCALES, PixelSample, TileFeatures, reaches
from mahavec.heads.linear import Linear
from mahavec.heads.refinement import refined

PIXELS = "pixels"
UNMARKED, MOST_CLASSES = -1, 32
_KNOTS = (0.2, 0.4, 0.6, 0.8)  # A channel's effect may bend at these quantiles of the marks.
_N_EXAMPLES, _COST = 3000, 0.033
_FROM_A_BORDER = (0.5, 20)  # In pixels.
_TOKEN_REACH = 8  # In the network's pixels.
_MISPLACED = 0.12  # A token across a border is no exact mean of its sides.
_TINT = 0.4  # Of a channel's deviation.
_EDGE = 0.16  # A step of this share of the images' deviation stops the smoothing.
_ABSENT = -30  # The score of a class without marks.


@dataclass(frozen=True, eq=False)
class PixelHead:
    classes: Array
    linear: Linear  # On each branch's axes, then the filters, then the hinges.
    knots: Float32Array  # knots × channels
    guide: Float32Array  # From the channels to the planes whose edges count.

    def probabilities(self, branches: Sequence[Branch], tile: TileFeatures) -> Float32Array:
        """classes × height × width"""
        scores, shades = self.scores(branches, tile), tile.filters[: len(tile.pixels)]
        return refined(scores, _mixed(self.guide, tile.pixels), _mixed(self.guide, shades))

    def scores(self, branches: Sequence[Branch], tile: TileFeatures) -> Float32Array:
        """The tokens' part is worked out on their grid, and only then enlarged."""
        ends = np.cumsum([*(len(each.encoder.axes_) for each in branches), len(tile.filters)])
        *of_layers, of_filters, of_hinges = np.split(self.linear.coef, ends, axis=1)
        hinges = _hinges(tile.filters, self.knots[..., None, None])
        scores = _mixed(of_filters, tile.filters) + _mixed(of_hinges, hinges)
        for branch, grid, weights in zip(branches, tile.tokens, of_layers, strict=True):
            coarse = _mixed(weights, np.moveaxis(_projected(branch, grid.values), -1, 0))
            scores += grid.spread(coarse, scores.shape[1:])
        return np.asarray(scores + self.linear.intercept[:, None, None].astype(np.float32))


def fit_head(
    sample: PixelSample,
    codes: Indices,
    classes: Array,
    n_channels: int,
    branches: Sequence[Branch],
    seed: int,
) -> PixelHead:
    """The `UNMARKED` pixels, which were drawn at random, give each filter its unit."""
    is_marked, rng = codes != UNMARKED, np.random.default_rng(seed)
    usual = sample.filters[~is_marked]
    mean, deviation = usual.mean(axis=0), np.maximum(sample.filters.std(axis=0) / 2, 1e-6)
    deviation = np.maximum(usual.std(axis=0), deviation)
    filters, codes = ((sample.filters - mean) / deviation)[is_marked], codes[is_marked]
    layers = [_projected(b, t[is_marked]) for b, t in zip(branches, sample.tokens, strict=True)]
    zoom = max((each.extractor.get_params()["scales"][0] for each in branches), default=1)
    tokens = np.hstack([np.empty((len(codes), 0), np.float32), *layers])
    tokens, filters, codes = _near_borders(tokens, filters, codes, n_channels, zoom, rng)
    tints = rng.normal(0, _TINT, (len(codes), n_channels)) + rng.normal(0, _TINT, (len(codes), 1))
    filters[:, : len(SCALES) * n_channels] += np.tile(tints, len(SCALES))
    knots = np.quantile(filters[:, :n_channels], _KNOTS, axis=0)
    examples = np.hstack([tokens, filters, _hinges(filters.T, knots[..., None]).T])
    coef, intercept = _logistic_regression(examples, codes, len(classes))
    # The units are folded into the weights.
    of_filters = coef[:, tokens.shape[1] :][:, : len(mean)]
    coef[:, tokens.shape[1] :] /= np.append(deviation, np.tile(deviation[:n_channels], len(knots)))
    return PixelHead(
        classes,
        Linear(coef.astype(np.float32), intercept - of_filters @ mean),
        (knots * deviation[:n_channels] + mean[:n_channels]).astype(np.float32),
        _guide_of(sample.filters[:, :n_channels]),
    )


def _near_borders(
    tokens: Array,
    filters: Array,
    codes: Indices,
    n_channels: int,
    zoom: float,
    rng: np.random.Generator,
) -> tuple[Array, Array, Indices]:
    """Equally many examples of each class, each as if a border to another mark passed nearby.

    Strokes keep clear of borders, so they cannot show that a feature with a wide reach is blurred
    there. Here each takes as much of the other mark as a Gaussian of its reach would see.
    """
    chances = 1 / np.bincount(codes)[codes]
    own, other = rng.choice(len(codes), (2, _N_EXAMPLES), p=chances / chances.sum())
    distances = rng.uniform(*_FROM_A_BORDER, (_N_EXAMPLES, 1))
    of_filters = special.ndtr(-distances / reaches(n_channels))
    of_tokens = special.ndtr(-distances * zoom / _TOKEN_REACH)
    of_tokens += rng.normal(0, _MISPLACED, of_tokens.shape) * (of_tokens > 0.05)
    return (
        tokens[own] + of_tokens.clip(0, 1) * (tokens[other] - tokens[own]),
        filters[own] + of_filters * (filters[other] - filters[own]),
        codes[own],
    )


def _logistic_regression(
    examples: Array, codes: Indices, n_classes: int
) -> tuple[Float64Array, Float64Array]:
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    model = LogisticRegression(C=_COST, solver="newton-cg", tol=1e-3).fit(examples, codes)
    coef, intercept = np.zeros((n_classes, examples.shape[1])), np.full(n_classes, float(_ABSENT))
    intercept[model.classes_] = 0
    scored = model.classes_[-len(model.coef_) :]  # Of two classes, only the second has a score.
    coef[scored], intercept[scored] = model.coef_, model.intercept_
    return coef, intercept


def _hinges(filters: Array, knots: Array) -> Array:
    """They let a class lie between two shades of another. The first filters are the channels."""
    return np.concatenate([np.maximum(filters[: len(row)] - row, 0) for row in knots])


def _guide_of(colours: Array) -> Float32Array:
    """Up to three principal axes, in units of a step that counts as an edge."""
    variances, axes = principal_axes(covariance(colours))
    kept = axes[: max(1, min(3, int(np.sum(variances > 1e-6 * variances[0]))))]
    return np.asarray(kept / max(_EDGE * variances[0] ** 0.5, 1e-6), np.float32)


def _projected(branch: Branch, tokens: Array) -> Float32Array:
    center, axes = branch.encoder.center_, branch.encoder.axes_
    return np.asarray((tokens - center.astype(np.float32)) @ axes.T.astype(np.float32))


def _mixed(weights: Array, planes: Array) -> Float32Array:
    return np.tensordot(weights, planes, axes=1)
