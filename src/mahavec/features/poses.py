"""The eight ways to mirror and turn an image, and the cut of its middle.

A pose is a sum: 1 mirrors left and right, 2 top and bottom, and 4 then swaps rows and columns.
"""

from typing import Any

from mahavec.core.arrays import Float32Array
from mahavec.runtime.devices import library_of

N_POSES = 8
SWAP = 4


def posed(image: Any, pose: int) -> Any:
    """Of an array or a tensor, whose first two axes are the rows and the columns."""
    mirrored = _mirrored(image, pose)
    return mirrored.swapaxes(0, 1) if pose & SWAP else mirrored


def unposed(image: Any, pose: int) -> Any:
    return _mirrored(image.swapaxes(0, 1) if pose & SWAP else image, pose)


def mirrored_axes(pose: int) -> list[int]:
    return [axis for axis, bit in ((1, 1), (0, 2)) if pose & bit]


def _mirrored(image: Any, pose: int) -> Any:
    axes = mirrored_axes(pose)
    return library_of(image).flip(image, axes) if axes else image


def margins(shape: tuple[int, ...], crop: float) -> tuple[int, int]:
    """The rows and the columns that are cut from each side, to leave that share of them."""
    top, left = (min(round(side * (1 - crop) / 2), (side - 1) // 2) for side in shape[:2])
    return top, left


def middle_of(pixels: Float32Array, crop: float) -> Float32Array:
    top, left = margins(pixels.shape, crop)
    return pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]
