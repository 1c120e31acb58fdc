"""Which parts of an image speak for a class.

With F the pooled vector, f its normalised form and w the class's weights, number j earns the
credit wⱼfⱼ, and each descriptor takes the share of it that it added to Fⱼ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.embedding.branches import Branch, networks_of, spans
from mahavec.embedding.estimator import executor_of, idle_warnings, state_of
from mahavec.exceptions import warn
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.io.pixels import ImageLike, image_list, name_of
from mahavec.io.raster import Box
from mahavec.models.fitted import FittedModel
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import requests_for
from mahavec.runtime.devices import CPU
from mahavec.runtime.diagnostics import Code, Diagnostic, summarised
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Chain, Step

# Single descriptors are noisy. The map is blurred by this share of the image's longer side.
_BLUR = 0.025
_BLUR_OF_A_TILE = 0.1
_BLUR_OF_A_STEP = 0.7  # Less would show a network's coarse grid.


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why an image has its score for one class.

    Attributes
    ----------
    label : str or int
        The class.
    score : float
        The class's SVM score.
    bias : float
        The part of it that no place in the image earns: the intercept, and without tiles any
        branch that has no positions, such as a network's pooled feature.
    contributions : array of shape (T,)
        One for each descriptor, or in a tiled scan for each pixel of `pixels` that has any. They
        add up to `score - bias`, unless the pooling is by maximum.
    xy : array of shape (T, 2)
        Where those lie in `pixels`.
    pixels : array
        The image as the classifier saw it, which may be scaled down; or a whole scan's overview.
    heatmap : array of shape (height, width)
        The contributions, blurred. It has the same sum.
    """

    label: Any
    score: float
    bias: float
    contributions: Float64Array
    xy: Float32Array
    pixels: Float32Array
    _blur: float

    @property
    def heatmap(self) -> Float64Array:
        points = _binned(self.xy, self.contributions, self.pixels.shape)
        return np.asarray(ndimage.gaussian_filter(points, self._blur))

    def __repr__(self) -> str:
        return f"<Explanation of the score {self.score:.3f} for {str(self.label)!r}>"


class _Evidence(NamedTuple):
    """What one tile adds to a class's score."""

    total: float
    placed: list[Float64Array]  # Each branch that has positions gives rows of x, y and credit.
    unplaced: float
    shape: Sequence[int]  # This is the tile's size as the model saw it.
    remarks: list[Diagnostic]


class _Attribute(Chain):
    """From a tile's descriptors to its `_Evidence`."""

    def __init__(self, vectorize: Step, branches: Sequence[Branch], weights: Float64Array) -> None:
        super().__init__(vectorize)
        self._branches, self._weights = branches, weights

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[_Evidence]:
        vectors = (encoded.vector for encoded in super().apply(values, numbers))
        return list(map(self._evidence, values, vectors))

    def _evidence(self, sets: Sequence[Descriptors], vector: Float32Array) -> _Evidence:
        credits, placed, unplaced, remarks = self._weights * vector, [], 0.0, []
        for branch, found, span in zip(self._branches, sets, spans(self._branches), strict=True):
            if not len(found := as_descriptors(found, in_bands=True)):
                continue
            earned = None if found.xy is None else branch.encoder.explain(found, credits[span])
            if found.xy is not None and earned is not None:
                if np.shape(earned) != (len(found),):
                    name = type(branch.encoder).__name__
                    raise ValueError(f"{name}.explain must return a number for each descriptor.")
                placed.append(np.column_stack([found.xy, earned]))
                continue
            unplaced += credits[span].sum()
            if not networks_of([branch]) or found.xy is not None:
                remarks.append(_left_out(branch, found))
        return _Evidence(credits.sum(), placed, unplaced, sets[0].image_shape or (), remarks)


def _left_out(branch: Branch, found: Descriptors) -> Diagnostic:
    step, lack = (
        (branch.extractor, "positions") if found.xy is None else (branch.encoder, "explain")
    )
    return Diagnostic(Code.NOT_IN_THE_MAP, (type(step).__name__, lack))


def explanation_of(estimator: Any, image: ImageLike, label: Any) -> Explanation:
    (image,) = image_list([image])
    explanation, remarks = explain(state_of(estimator), image, label, executor_of(estimator))
    warn(*idle_warnings(estimator), *remarks)
    return explanation


def explain(
    model: FittedModel[Any], image: ImageLike, label: Any, executor: Executor
) -> tuple[Explanation, list[str]]:
    """Explain `label`, or with None the predicted one, and give any remarks for the user."""
    executor = in_this_process(executor)
    code = _code_of(label, model, image, executor)
    weights, bias = model.head.linear.of_class(code)
    embedding, tile_side = model.for_head, model.preprocessor.tile
    pixels, scale = model.preprocessor.overview(image)
    score, totals, remarks = bias, np.zeros(pixels.shape[:2]), dict[Diagnostic, None]()
    step = _Attribute(embedding.vectorize(executor), embedding.branches, weights)
    with embedding.tiles(requests_for([image]), [step], executor, "Explaining") as results:
        for tile, found in results:
            if isinstance(found, Exception):
                raise refusal(found, image, 0)
            remarks |= dict.fromkeys([*([] if tile.number else tile.remarks), *found.remarks])
            score += found.total / tile.total
            if tile.total > 1:  # A model of whole images may take a larger field in tiles.
                tile_side = tile_side or tile.box.width
            if tile_side is not None:
                _add_tile(totals, tile.box, scale, found, 1 / tile.total)
    blur = max(3.0, _BLUR * max(pixels.shape[:2]))
    if tile_side is None:
        placed, bias = _joined(found.placed), bias + found.unplaced
        xy, contributions = placed[:, :2].astype(np.float32), placed[:, 2]
        fewest = min(map(len, found.placed), default=totals.size)
        blur = max(blur, _BLUR_OF_A_STEP * math.sqrt(totals.size / fewest))
    else:
        xy, contributions = np.argwhere(totals)[:, ::-1].astype(np.float32), totals[totals != 0]
        blur = min(blur, max(1.0, _BLUR_OF_A_TILE * scale * tile_side))
    explanation = Explanation(
        model.head.classes[code], score, bias, contributions, xy, pixels, blur
    )
    return explanation, summarised([(name_of(image, 0), remarks)])


def in_this_process(executor: Executor) -> Executor:
    """One image is not sent to a cluster. The device was meant for its workers."""
    return executor if executor.cluster is None else replace(executor, cluster=None, device=CPU)


def region_of(overview: Float64Array, box: Box, scale: float) -> Float64Array:
    """A view of the part that a tile covers, which has at least one pixel."""
    limits = np.array(overview.shape[::-1])
    first = np.minimum(np.round(scale * np.array(box[:2])).astype(int), limits - 1)
    last = np.clip(np.round(scale * np.add(box[:2], box[2:])).astype(int), first + 1, limits)
    return overview[first[1] : last[1], first[0] : last[0]]


def _code_of(label: Any, model: FittedModel[Any], image: ImageLike, executor: Executor) -> int:
    if label is None:
        return int((model.score([image], executor)[0].means() + model.head.offsets).argmax())
    if str(label) not in (names := list(map(str, model.head.classes))):
        raise ValueError(
            f"The model has no class {str(label)!r}. Choose one of {', '.join(names)}."
        )
    return names.index(str(label))


def _joined(placed: Sequence[Float64Array]) -> Float64Array:
    return np.vstack([np.empty((0, 3)), *placed])


def _add_tile(totals: Float64Array, box: Box, scale: float, found: _Evidence, share: float) -> None:
    """What has no place of its own covers the whole tile."""
    region, placed = region_of(totals, box, scale), _joined(found.placed)
    xy = (placed[:, :2] + 0.5) * region.shape[::-1] / (found.shape[1], found.shape[0]) - 0.5
    region += share * (_binned(xy, placed[:, 2], region.shape) + found.unplaced / region.size)


def _binned(xy: Array, values: Float64Array, shape: Sequence[int]) -> Float64Array:
    height, width = shape[:2]
    x, y = np.clip(np.round(xy), 0, (width - 1, height - 1)).astype(np.int64).T
    sums = np.bincount(y * width + x, values, height * width)
    return sums.astype(np.float64).reshape(height, width)
