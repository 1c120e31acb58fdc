"""Resizing in an ONNX graph, with the very sums of Pillow and of torch.

The standard's own operator leaves the edges and the anti-aliasing to each runtime.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahavec.runtime.graph_values import Value


class Kernel(NamedTuple):
    weight: Callable[[Value], Value]  # At each distance.
    reach: int
    # It is widened when it shrinks, and leaves out what lies beyond the edges. Any other kernel
    # repeats the edges.
    antialias: bool = True


def cubic(a: float, antialias: bool) -> Kernel:
    """Keys's kernel."""

    def weight(x: Value) -> Value:
        near, far = ((a + 2) * x - (a + 3)) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
        return near.where(x < 1, far.where(x < 2, 0))

    return Kernel(weight, 2, antialias)


BILINEAR, BICUBIC = Kernel(lambda x: (1 - x).maximum(0), 1), cubic(-0.5, antialias=True)


def resized(pixels: Value, height: Value, width: Value, kernel: Kernel) -> Value:
    """Of H × W × C values. The columns come first, and each pass is rounded to their type."""
    for side in (width, height):
        pixels = _with_rows(pixels.transpose(1, 0, 2), side, kernel)
    return pixels


def _with_rows(pixels: Value, new: Value, kernel: Kernel) -> Value:
    """Each new row is a weighted sum of a few old ones."""
    old = pixels.side(0)
    width = (old / new).maximum(1) if kernel.antialias else old.like(1)
    centres = ((new.range() + 0.5) * old / new - 0.5).reshape(-1, 1)
    differs = (old - new).op("Abs") > 0  # Otherwise a row is its own only source.
    reach = (kernel.reach * width).where(differs, 0.5)
    sources = (centres - reach).op("Floor") + 1 + (2 * reach).op("Ceil").range()
    weights = kernel.weight((sources - centres).op("Abs") / width)
    if kernel.antialias:
        weights = weights.where(sources > -1, 0).where(sources < old, 0)
    weights = (weights / weights.reduce("Sum", 1, keep=True)).reshape(new, 1, -1)
    rows = pixels.reshape(old, -1).take(sources.maximum(0).minimum(old - 1)).astype(np.float64)
    return (weights @ rows).astype(pixels.dtype).reshape(new, pixels.side(1), pixels.side(2))
