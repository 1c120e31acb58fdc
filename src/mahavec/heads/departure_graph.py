"""The distances of a detector in an ONNX graph, from its words and from its template."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array
from mahavec.core.codebook import Codebook
from mahavec.features.network_graph import GraphDescriptors
from mahavec.heads import template as places
from mahavec.heads.distances import HIGHEST
from mahavec.heads.template import Template
from mahavec.io.resampling_graph import BILINEAR, resized
from mahavec.runtime.graph_values import Value, joined


def word_distances(found: GraphDescriptors, codebook: Codebook) -> Value:
    """rows × columns of ‖z‖² to the nearest word."""
    z: Value = (found.values - codebook.center) @ codebook.whitening[0].T
    nearest = (z.like(np.sum(codebook.means**2, axis=1)) - z @ z.like(2 * codebook.means.T)).reduce(
        "Min", 1
    )
    return ((z**2).reduce("Sum", 1) + nearest).reshape(found.rows, -1)


def departure_of(distances: Value) -> Value:
    flat = distances.reshape(-1)
    return flat.highest((HIGHEST * flat.side(0)).op("Ceil")).reduce("Mean")


def spread(grid: Value, pixels: Value) -> Value:
    """Over the pixels' height and width."""
    planes = grid.reshape(grid.side(0), grid.side(1), 1)
    linear = BILINEAR._replace(antialias=False)
    return resized(planes, pixels.side(0), pixels.side(1), linear).take(0, axis=2)


def place_distances(pixels: Value, template: Template) -> Value:
    """The grid has a fixed size, so each filter is a pair of matrices."""
    height, width, depth = template.mean.shape

    def filtered(planes: Value, along_rows: Callable[[Array], Array]) -> Value:
        down, across = (along_rows(np.eye(side)) for side in (height, width))
        return planes.like(down) @ planes @ across.T

    def blur(deviation: float) -> Callable[[Array], Array]:
        return partial(ndimage.gaussian_filter1d, sigma=deviation, axis=0)

    def box(side: int) -> Callable[[Array], Array]:
        return partial(ndimage.uniform_filter1d, size=side, axis=0)

    rows, columns = (pixels.like(side, np.float64) for side in (height, width))
    small = resized(pixels, rows, columns, BILINEAR)
    small = small.transpose(2, 0, 1) * np.ones((depth - 1, 1, 1))
    small = small / small.op("Abs").reduce("Mean").maximum(places.DARKEST)
    grey = small.reduce("Mean", 0, keep=True)
    down, across = (np.asarray(np.gradient(np.eye(side), axis=0)) for side in (height, width))
    roughness = 2 * filtered(
        ((down @ grey) ** 2 + (grey @ across.T) ** 2) ** 0.5, blur(places.WIDE)
    )
    shades = joined([filtered(small, blur(places.FINE)), roughness])

    reach, kernel = template.reach, np.moveaxis(places.detail_of(template.mean), 2, 0)[None]
    detail = (shades - filtered(shades, box(places.DETAIL))).reshape(1, depth, height, width)
    best = detail.op("Conv", kernel, pads=[*reach, *reach]).reshape(-1).argmax()
    shifts = np.indices(tuple(2 * reach + 1)).reshape(2, -1) - reach[:, None]
    expected = pixels.like(np.moveaxis(np.array([*template.limits, template.variance]), 3, 1))
    for axis, side in enumerate((height, width)):
        sources = best.like(np.arange(side)) - best.like(shifts[axis]).take(best)
        expected = expected.take(sources.maximum(0).minimum(side - 1), axis + 2)
    low, high, variance = map(expected.take, range(3))
    squares = ((shades - shades.maximum(low).minimum(high)) ** 2 / variance).reduce("Sum", 0)
    return (1 + filtered(squares, box(3))) ** 0.5
