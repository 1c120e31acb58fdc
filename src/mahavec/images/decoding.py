"""Image files to pixels."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mahavec.core.arrays import Array, Singles
from mahavec.runtime.files import PathLike

SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpe", ".jpeg", ".jfif", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Subtracting a background leaves values a little under zero: up to this share of the brightest.
_NOISE_BELOW_BLACK = 0.05


class _UnsupportedError(Exception):
    """A sound file that holds something other than one picture; the text is cause and remedy."""


def read_image(path: PathLike) -> Singles:
    """Read an image as float32 in [0, 1]: H×W if it is grey, H×W×C otherwise.

    Integers are divided by the maximum of their declared depth, and gamma is ignored. A JPEG is
    turned upright as its EXIF tag says, and transparent areas are laid over white.

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    ValueError
        If the file is damaged, is no image, or holds a stack of images.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no image file {path}. Check the path.")
    with path.open("rb") as stream:
        signature = stream.read(4)
    decode = {b"\x89PNG": _png, **dict.fromkeys(_TIFF_SIGNATURES, _tiff)}.get(signature, _pillow)
    try:
        return decode(path)
    except _UnsupportedError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise every kind of error on damaged files.
        raise ValueError(
            f"cannot read {path}: it is damaged or not an image ({error}).\n"
            "Replace or remove the file."
        ) from error


def to_unit_range(values: Array, bits: int | None = None) -> Singles:
    """Integers divided by the maximum of their depth; floats and booleans as they are."""
    if values.dtype.kind in "fb":
        return values.astype(np.float32, copy=False)
    bits = bits or 8 * values.dtype.itemsize
    maximum = 2 ** (bits - (values.dtype.kind == "i")) - 1
    return np.asarray(np.divide(values, np.float32(maximum), dtype=np.float32))


def _over_white(pixels: Singles, premultiplied: bool = False) -> Singles:
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    blended = np.minimum((colour if premultiplied else colour * alpha) + (1 - alpha), 1)
    return np.asarray(blended[..., 0] if blended.shape[2] == 1 else blended)


def _png(path: Path) -> Singles:
    import imagecodecs  # Pillow would cut 16-bit colour to 8 bits.

    pixels = to_unit_range(imagecodecs.png_decode(path.read_bytes()))
    return _over_white(pixels) if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else pixels


def _pillow(path: Path) -> Singles:
    try:
        opened = Image.open(path, formats=("JPEG", "BMP", "GIF", "WEBP", "PPM"))
    except UnidentifiedImageError:
        raise ValueError("the formats are JPEG, PNG, TIFF, BMP, WebP, GIF and PGM") from None
    with opened as image:
        # The further frames of a phone's JPEG (MPO) are previews and depth maps.
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise _UnsupportedError("it is an animation. Save the frames as single images.")
        ImageOps.exif_transpose(image, in_place=True)
        return from_pillow(image)


def from_pillow(image: Image.Image) -> Singles:
    if image.mode.startswith("I"):  # Pillow holds 16 bits in these modes, and stretches PGM to it.
        return to_unit_range(np.asarray(image).clip(0, 2**16 - 1).astype(np.uint16))
    if image.has_transparency_data:
        return _over_white(to_unit_range(np.asarray(image.convert("RGBA"))))
    plain = image.mode in ("L", "RGB", "F")
    converted = image if plain else image.convert("L" if image.mode == "1" else "RGB")
    return to_unit_range(np.asarray(converted))


def _tiff(path: Path) -> Singles:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        levels = (level for series in tiff.series for level in series.levels)
        pictures = [level for level in levels if not level.keyframe.is_reduced]
        series = pictures[0]
        extra = [axis for axis in series.axes if axis not in "YX"]
        if len(pictures) > 1 or len(extra) > 1 or not set(extra) <= set("SC"):
            shapes = ", ".join(f"{each.axes} {each.shape}" for each in pictures[:3])
            raise _UnsupportedError(
                f"it is a stack of images ({shapes}). Save one plane, or a projection, on its own."
            )
        values = series.asarray(maxworkers=1)
        if extra:
            values = np.moveaxis(values, series.axes.index(extra[0]), -1)
        return _tiff_pixels(values, series.keyframe)


def _tiff_pixels(values: Array, page: Any) -> Singles:
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

    kind = page.photometric
    if kind == PHOTOMETRIC.PALETTE and values.ndim == 2:
        return to_unit_range(page.colormap.T[values.astype(np.intp)])
    decoded_as_rgb = kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB) and (
        not decoded_as_rgb
    ):
        name = getattr(kind, "name", kind)
        raise _UnsupportedError(f"its colour model is {name}. Save it as grey or RGB.")
    pixels = to_unit_range(values, page.bitspersample)
    if -_NOISE_BELOW_BLACK * pixels.max() <= pixels.min() < 0:
        pixels = np.maximum(pixels, 0)
    if not 0 <= pixels.min() <= pixels.max() <= 1:
        raise _UnsupportedError(
            f"its values run from {values.min():g} to {values.max():g}, which gives no scale. "
            "Save it as unsigned integers, or as floats from 0 to 1."
        )
    if kind == PHOTOMETRIC.MINISWHITE:
        pixels = 1 - pixels
    if page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
        return _over_white(pixels, page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA)
    return np.ascontiguousarray(pixels)
