"""Images as the extractors take them, from paths, arrays or the content of files."""

import hashlib
import os
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from mahavec.core.arrays import Array, Float32Array
from mahavec.core.checks import one_column
from mahavec.io.decoding import (
    EncodedImage,
    content_of,
    from_pillow,
    is_encoded,
    read_raster,
    unit_pixels,
)
from mahavec.io.interpretation import AUTOMATIC
from mahavec.io.levels import judged_alone
from mahavec.io.objects import FieldObject
from mahavec.io.raster import ImageSource, Raster, finite
from mahavec.io.regions import Region
from mahavec.io.stacks import StackRule
from mahavec.runtime.files import PathLike

ImageLike: TypeAlias = PathLike | Array | EncodedImage | ImageSource | Region | FieldObject
_GLANCE = 1024  # So many pixels show that most colour images are not grey.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as JPEG and OpenCV use.


def is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def has_name(image: object) -> bool:
    return is_path(image) or isinstance(image, Region | FieldObject)


def image_list(images: Any) -> list[ImageLike]:
    """The images of any collection, refusing a lone image, whose rows would pass for images.

    Open files are read here, since an image may be needed several times, and on other machines.
    """
    numbers = isinstance(images, np.ndarray) and images.dtype.kind in "biuf" and images.size
    lone = numbers and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    if is_path(images) or is_encoded(images) or lone or not np.iterable(images):
        raise ValueError(
            "Expected a list of images (paths or arrays). Put a single image in a list, "
            "and read a folder or a table with load_images."
        )
    return [content_of(each) if is_encoded(each) else each for each in one_column(images, "image")]


def name_of(image: ImageLike, index: int) -> str:
    """What to call an image in a message."""
    return str(image) if has_name(image) else f"image {index}"


def load_pixels(image: Any) -> Float32Array:
    """float32, H×W or H×W×C with C > 1."""
    raster = load_raster(image)
    if is_path(image):
        return unit_pixels(raster, image)
    if is_encoded(image):
        return unit_pixels(raster, "the image")
    if isinstance(image, Image.Image):
        return unit_pixels(raster, getattr(image, "filename", "") or "a Pillow image")
    return judged_alone(raster).pixels()


def as_pixels(image: Any) -> Float32Array:
    """Pixels that are ready are left as they are."""
    ready = isinstance(image, np.ndarray) and image.dtype == np.float32 and image.ndim in (2, 3)
    return image if ready and image.shape[2:] != (1,) else load_pixels(image)


def load_raster(image: Any, stack: StackRule = None, read_as: str = AUTOMATIC) -> Raster:
    if is_path(image) or is_encoded(image):
        return read_raster(image, stack, read_as)
    if isinstance(image, Image.Image):  # As an array, a palette image would be its indices.
        return from_pillow(image, stack, read_as)
    if isinstance(image, Region):
        raise ValueError(f"{image} is an annotated region, which only a model with `tile` reads.")
    if isinstance(image, FieldObject):
        raise ValueError(f"{image} is an object, which only a model or an ImageEncoder reads.")
    array = np.asarray(image)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(
            "An image must be a path, a file's bytes, or an array of H×W or H×W×C numbers; "
            f"got shape {array.shape} and type {array.dtype}."
        )
    if array.ndim == 3 and array.shape[0] <= 4 and min(array.shape[1:]) > 16:
        raise ValueError(
            f"An image of shape {array.shape} seems to have its channels first. Move them last, "
            "with numpy.moveaxis(image, 0, -1)."
        )
    if array.dtype.kind in "iu" and array.dtype.itemsize > 4:  # NumPy's default, and no camera's.
        raise ValueError(
            f"An image of type {array.dtype} does not say which value is white. "
            "Convert it to uint8, uint16, uint32, or floats from 0 to 1."
        )
    return finite(Raster.of(array))


def to_grey(pixels: Float32Array) -> Float32Array:
    """Luma for three channels, and the mean for any other number."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] != 3:
        return np.asarray(pixels.mean(axis=2))
    return np.asarray(sum(pixels[..., channel] * _LUMA[channel] for channel in range(3)))


def resize(
    pixels: Float32Array,
    height: int,
    width: int,
    kernel: Image.Resampling = Image.Resampling.BILINEAR,
) -> Float32Array:
    """Resize each channel, with anti-aliasing."""
    if pixels.shape[:2] == (height, width):
        return pixels
    planes = [
        np.asarray(Image.fromarray(np.ascontiguousarray(plane)).resize((width, height), kernel))
        for plane in np.moveaxis(np.atleast_3d(pixels), -1, 0)
    ]
    return planes[0].copy() if pixels.ndim == 2 else np.stack(planes, axis=-1)


def shrunk_shape(shape: tuple[int, ...], max_side: int | None) -> tuple[int, int]:
    longest = max(shape[:2])
    height, width = (
        max(1, round(n * min(max_side or longest, longest) / longest)) for n in shape[:2]
    )
    return height, width


def shrink(
    source: ImageSource, convert: Callable[[Raster], Float32Array], max_side: int | None
) -> Float32Array:
    """Convert to pixels, scaled down so that no side exceeds `max_side`."""
    return scaled(source, convert, *shrunk_shape(source.shape, max_side))


def scaled(
    source: ImageSource,
    convert: Callable[[Raster], Float32Array],
    height: int,
    width: int,
    binning: bool = False,
) -> Float32Array:
    """Convert to pixels of this height and width. `binning` takes plain means of whole pixels."""
    kernel = Image.Resampling.BOX if binning else Image.Resampling.BILINEAR
    if (height, width) != source.shape[:2]:
        source = source.at_least(height, width)
    if (height, width) == source.shape[:2]:
        return convert(source.read_region(source.box))
    narrow = [resize(convert(strip), strip.shape[0], width, kernel) for strip in source.strips()]
    return resize(np.concatenate(narrow), height, width, kernel)


def fingerprint(source: ImageSource) -> str:
    """The same text for the same pixels, whatever the file's name or format."""
    shape, channels, source = source.shape, None, source.overview
    parts = chain([source.thumbnail(_GLANCE)], source.strips())
    if shape[2:] == (3,) and all((part.values == part.values[..., :1]).all() for part in parts):
        shape, channels = shape[:2], [0]  # Grey, saved as colour.
    digest = hashlib.sha256(repr(shape).encode())
    for strip in source.strips():
        digest.update(strip.pixels(channels=channels).data)
    return digest.hexdigest()[:32]
