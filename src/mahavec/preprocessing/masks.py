"""Masks of a scan's foreground: their files, and how much of each tile they cover."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.interpretation import LABELS
from mahavec.io.naming import beside, file_of
from mahavec.io.pixels import is_path
from mahavec.io.raster import Box, ImageSource, Raster
from mahavec.io.regions import spanned_by
from mahavec.io.slides import open_file
from mahavec.preprocessing.foreground import AUTOMATIC


def mask_path(pattern: str, image: Any) -> Path:
    if not is_path(image):
        raise ValueError(
            'A mask file goes with an image file, not with an array. Use mask="auto", or paths.'
        )
    return beside(pattern, image)


def masks_among(images: Sequence[Any], pattern: str | None) -> Array:
    """Which of these are the masks of the others, and so no images in their own right."""
    if pattern is None or pattern == AUTOMATIC or not all(map(is_path, images)):
        return np.zeros(len(images), bool)
    own = [os.path.realpath(image) for image in images]
    masks = [os.path.realpath(mask_path(pattern, image)) for image in images]
    of_others = {mask for mask, image in zip(masks, own, strict=True) if mask != image}
    return np.array([image in of_others for image in own], bool)


def read_mask(pattern: str, image: Any, scan: ImageSource) -> tuple[Array, tuple[int, int], Raster]:
    """True where the stored label is not 0; the height and width that this spans; and the file."""
    if not (path := mask_path(pattern, image)).is_file():
        raise FileNotFoundError(
            f"{image} has no mask {path}. Add it, or give another `mask`, such as auto."
        )
    if path.samefile(file_of(image)):
        raise ValueError(f"{image} would be its own mask under {pattern}. Rename the image.")
    source = open_file(path, read_as=LABELS).overview
    mask = source.read_region(source.box)
    if mask.alpha is not None:
        on_transparent_layer = not mask.alpha.all()
        mask = replace(mask, values=mask.alpha if on_transparent_layer else mask.values, alpha=None)
    # JPEG leaves specks around every edge, and a labelled mask may count 1, 2, 3.
    least = 0.5 * mask.extremes[1] / mask.white if path.suffix.lower() in (".jpg", ".jpeg") else 0
    found = np.concatenate([np.atleast_3d(s.pixels() > least).any(axis=2) for s in mask.strips()])
    return found, spanned_by("mask", path, found.shape, image, scan), mask


def covered_shares(mask: Array, boxes: Sequence[Box], shape: Sequence[int]) -> list[float]:
    """How much of each box is foreground, for a mask of any size that spans `shape`.

    A cell across the box's edge does not count: it may owe its mark to the neighbouring tile.
    """

    def span(start: int, length: int, axis: int) -> slice:
        cells, side = mask.shape[axis], shape[axis]
        first, last = -(-start * cells // side), (start + length) * cells // side
        middle = (2 * start + length) * cells // (2 * side)
        return slice(first, last) if first < last else slice(middle, middle + 1)

    return [float(mask[span(b.top, b.height, 0), span(b.left, b.width, 1)].mean()) for b in boxes]
