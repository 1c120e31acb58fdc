"""Image files to rasters and pixels."""

import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin

from mahavec.core.arrays import Singles
from mahavec.images.levels import Level, own_white
from mahavec.images.raster import Raster, UnusableImageError
from mahavec.images.stacks import StackRule, check_size, check_stack_rule, flatten
from mahavec.images.units import from_dots_per_inch
from mahavec.runtime.files import PathLike
from mahavec.runtime.limits import PAGES, LimitError

SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpe", ".jpeg", ".jfif", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
    | {".btf", ".svs", ".tf8", ".tif", ".tiff", ".webp"}
)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NETPBM_HEADER = re.compile(rb"P([56])" + 3 * rb"(?:\s|#[^\n]*\n)+(\d+)" + rb"\s")
_ORIENTATION = 0x0112
_CAMERA_DPI = 1000  # Up to here, a JPEG's resolution is a size for printing.
# Subtracting a background leaves values a little under zero: up to this share of the brightest.
_NOISE_BELOW_BLACK = 0.05


def read_image(path: PathLike, *, stack: StackRule = None) -> Singles:
    """Read an image as float32 in [0, 1]: H×W if it is grey, H×W×C otherwise.

    Integers are divided by the maximum of their declared depth, and gamma is ignored. Floats
    above 1 and negative values are brought into range. The image is turned upright as its
    orientation tag says, and transparent areas are laid over white.

    `stack` says what to make of a file with several planes: "max", "min" or "mean" project
    them, "channels" takes them as channels, and a number takes that plane, counting from 0.

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    ValueError
        If the file is damaged, is no image, exceeds a limit, or is a stack and `stack` is None.
    """
    check_stack_rule(stack)
    raster = read_raster(path, stack)
    if raster.values.dtype.kind in "ub":
        return np.minimum(pixels := raster.pixels(), 1, out=pixels)
    low, high = raster.extremes
    white = own_white(Level("float", high)) if raster.values.dtype.kind == "f" else raster.white
    pixels = raster.pixels(white)
    if low < -_NOISE_BELOW_BLACK * high:
        pixels -= pixels.min()
        pixels /= pixels.max() or 1
    return np.clip(pixels, 0, 1, out=pixels)


def read_raster(path: PathLike, stack: StackRule = None) -> Raster:
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no image file {path}. Check the path.")
    with path.open("rb") as stream:
        start = stream.read(1024)
    try:
        return finite(_decode(path, start, stack))
    except (UnusableImageError, LimitError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise every kind of error on damaged files.
        raise ValueError(
            f"cannot read {path}: it is damaged or not an image ({error}).\n"
            "Replace or remove the file."
        ) from error


def finite(raster: Raster) -> Raster:
    if not raster.values.size:
        raise UnusableImageError("the image has no pixels. Replace or remove it.")
    if raster.values.dtype.kind == "f" and not all(abs(x) < 3e38 for x in raster.extremes):
        raise UnusableImageError("the image contains NaN or infinity. Replace those pixels.")
    return raster


def from_pillow(image: Image.Image) -> Raster:
    if image.mode.startswith("I"):  # Pillow holds 16 bits in these modes, and stretches PGM to it.
        return Raster.of(np.asarray(image).clip(0, 2**16 - 1).astype(np.uint16))
    if image.mode == "LAB":
        from skimage.color import lab2rgb

        lab = np.asarray(image)
        lab = np.dstack([lab[..., 0] / 2.55, lab[..., 1:].view(np.int8)])
        return Raster.of(np.rint(255 * lab2rgb(lab)).astype(np.uint8))
    transparent = image.has_transparency_data
    mode = "L" if image.mode in ("1", "L", "LA") else "F" if image.mode == "F" else "RGB"
    mode += "A" * transparent
    raster = Raster.of(
        np.asarray(image if image.mode == mode else image.convert(mode)), None, transparent
    )
    # Palettes and WebP have no way to say that a picture is grey.
    return (
        _grey_if_equal(raster) if image.mode == "P" or image.format in ("WEBP", "GIF") else raster
    )


def _grey_if_equal(raster: Raster) -> Raster:
    values = raster.values
    if values.ndim == 2 or (values[..., 1:] != values[..., :1]).any():
        return raster
    return replace(raster, values=values[..., 0], rgb=False)


def _decode(path: Path, start: bytes, stack: StackRule) -> Raster:
    """Pillow's own `open` is passed by: its limit on pixels is a global, and below real scans."""
    if start.startswith(_TIFF_SIGNATURES):
        return _tiff(path, stack)
    if start.startswith(b"\x89PNG"):
        return _png(path, start, stack)
    if header := _NETPBM_HEADER.match(start):
        return _single(_netpbm(path, header), stack)
    if start.startswith(b"\xff\xd8\xff"):  # The further frames of a phone's JPEG are previews.
        return _frames(JpegImagePlugin.JpegImageFile(path), stack, _CAMERA_DPI)
    if start.startswith(b"BM"):
        return _frames(BmpImagePlugin.BmpImageFile(path), stack)
    if start.startswith(b"GIF8"):
        return _frames(GifImagePlugin.GifImageFile(path), stack)
    if start[8:12] == b"WEBP" or re.match(rb"P[1-4f]\s", start):
        return _frames(Image.open(path, formats=("WEBP", "PPM")), stack)
    raise ValueError("the formats are JPEG, PNG, TIFF, BMP, WebP, GIF and PGM")


def _frames(image: Image.Image, stack: StackRule, *least_dpi: float) -> Raster:
    def frame(index: int) -> Raster:
        image.seek(index)
        raster = replace(from_pillow(image), pixel_size=_pixel_size(image, *least_dpi))
        return raster.upright(image.getexif().get(_ORIENTATION, 1))

    with image:
        check_size(shape := (image.height, image.width))
        PAGES.check(n_frames := getattr(image, "n_frames", 1))
        return flatten([shape] * n_frames, frame, stack)


def _pixel_size(image: Image.Image, *least_dpi: float) -> float | None:
    return from_dots_per_inch(float(image.info.get("dpi", (0,))[0]), *least_dpi)


def _png(path: Path, start: bytes, stack: StackRule) -> Raster:
    import imagecodecs  # Pillow would cut 16-bit colour to 8 bits.

    width, height = struct.unpack(">II", start[16:24])
    check_size((height, width))
    with PngImagePlugin.PngImageFile(path) as image:
        if image.n_frames > 1:
            return _frames(image, stack)
        values = imagecodecs.png_decode(content := path.read_bytes())
        exif: Any = image.getexif() if b"eXIf" in content else {}  # Pillow decodes all to find it.
        raster = Raster.of(values, has_alpha=values.shape[2:] in ((2,), (4,)))
        raster = _grey_if_equal(raster) if image.mode == "P" else raster
        raster = replace(raster, pixel_size=_pixel_size(image)).upright(exif.get(_ORIENTATION, 1))
    return _single(raster, stack)


def _netpbm(path: Path, header: re.Match[bytes]) -> Raster:
    """Binary PGM and PPM. Pillow would cut 16-bit colour to 8 bits, and round other depths."""
    kind, width, height, white = map(int, header.groups())
    check_size(shape := (height, width, 3 if kind == 6 else 1))
    if not 0 < white < 2**16:
        raise ValueError(f"its maximum is {white}")
    stored = np.dtype("u1" if white < 256 else ">u2")
    values = np.fromfile(path, stored, height * width * shape[2], offset=header.end())
    native = values.reshape(shape).astype(stored.newbyteorder("="), copy=False)
    return replace(Raster.of(native), white=white)


def _tiff(path: Path, stack: StackRule) -> Raster:
    from PIL import TiffImagePlugin

    from mahavec.images.tiff import NeedsPillow, read_tiff

    try:
        return read_tiff(path, stack)
    except NeedsPillow:
        with TiffImagePlugin.TiffImageFile(path) as image:  # It turns a TIFF upright itself.
            return replace(from_pillow(image), pixel_size=_pixel_size(image))


def _single(raster: Raster, stack: StackRule) -> Raster:
    return flatten([raster.shape], lambda _: raster, stack)
