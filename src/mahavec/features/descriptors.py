"""One image's descriptors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.features.bands import Bands
from mahavec.runtime.devices import is_tensor, on_host


@dataclass(frozen=True, eq=False)
class Descriptors:
    """The local descriptors of one image, and where they lie.

    Parameters
    ----------
    values : array of shape (T, d)
        A row for each descriptor. Straight from the `describe` of a very large image, it is a
        stand-in that computes a band at a time; `numpy.asarray` makes an array of it.
    xy : array of shape (T, 2) or None, default=None
        Each descriptor's column and row, in pixels; (0, 0) is the centre of the top left pixel.
    image_shape : (height, width) or None, default=None
        What a pyramid divides into cells. Without it, the box around `xy`.
    """

    values: Array
    xy: Array | None = None
    image_shape: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)


def as_descriptors(
    item: Any, on_device: bool = False, in_bands: bool = False, made_by: str | None = None
) -> Descriptors:
    """Take any T×d array, or anything with `.values`, in the form that the kernels need.

    With `on_device`, those that an extractor has left on a GPU stay there. With `in_bands`,
    those that it computes in bands are not joined.
    """
    values = item if is_tensor(item) else getattr(item, "values", item)
    stays = (on_device and is_tensor(values)) or (in_bands and isinstance(values, Bands))
    if stays:
        return item if isinstance(item, Descriptors) else Descriptors(values)
    # OpenCV gives None for an image without keypoints.
    array = np.asarray([] if values is None else on_host(values))
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or (len(array) and not array.size):
        found = f"a T×d array of numbers; got shape {array.shape} and type {array.dtype}."
        if made_by:
            raise ValueError(f"{made_by} must return {found}")
        raise ValueError(
            f"Each image's descriptors must be {found}\nGive a list with one such array an image; "
            "to make them from images, put an extractor such as DenseSIFT first."
        )
    exact_type = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    return Descriptors(
        np.ascontiguousarray(array, exact_type),
        getattr(item, "xy", None),
        getattr(item, "image_shape", None),
    )


def relative_positions(descriptors: Descriptors) -> Array:
    """Each descriptor's (x, y) as fractions of the image's width and height."""
    if descriptors.xy is None:
        raise ValueError(
            "A pyramid needs the descriptors' positions, and these have none. "
            "Pass mahavec.Descriptors(values, xy, image_shape), or set pyramid=None."
        )
    xy = np.asarray(descriptors.xy, np.float64)
    if xy.shape != (len(descriptors), 2) or not np.isfinite(xy).all():
        raise ValueError(
            f"xy must hold a finite (x, y) for each of the {len(descriptors)} descriptors; "
            f"got shape {xy.shape}."
        )
    if descriptors.image_shape is None:
        extent = np.ptp(xy, axis=0)
        return np.asarray((xy - xy.min(axis=0)) / np.where(extent > 0, extent, 1))
    height, width = descriptors.image_shape[:2]
    fractions = np.column_stack([(xy[:, 0] + 0.5) / width, (xy[:, 1] + 0.5) / height])
    if (xy < -0.5).any() or (xy[:, 0] > width).any() or (xy[:, 1] > height).any():
        raise ValueError(
            f"Some positions lie outside the image, {width} wide and {height} high. "
            "xy is (column, row), and image_shape is (height, width)."
        )
    return fractions
