"""The everyday formats, and Pillow's images. Pillow decodes whatever it does not cut to 8 bits."""

import io
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from mahavec.io.interpretation import Interpreter
from mahavec.io.raster import Raster
from mahavec.io.stacks import StackRule, check_size, flatten
from mahavec.io.units import Spacing
from mahavec.runtime.limits import PAGES

NETPBM_HEADER = re.compile(rb"P([56])" + 3 * rb"(?:\s|#[^\n]*\n)+(\d+)" + rb"\s")
_ORIENTATION = 0x0112
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def frames_of(image: Image.Image) -> tuple[int, int]:
    """The number of the frame that Pillow has before it, and how many it can reach."""
    try:
        # The further frames of a phone's JPEG are previews.
        return image.tell(), 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    except (AttributeError, ValueError):  # It has been pickled, or its file is closed.
        return 0, 1


def read_frames(image: Image.Image, stack: StackRule, interpreter: Interpreter) -> Raster:
    def frame(index: int) -> Raster:
        image.seek(index)
        return read_frame(image, interpreter)

    check_size(shape := (image.height, image.width))
    PAGES.check(n_frames := getattr(image, "n_frames", 1))
    return flatten([shape] * n_frames, frame, stack)


def read_frame(image: Image.Image, interpreter: Interpreter) -> Raster:
    """The frame that Pillow has before it, upright."""
    image.load()  # This turns a TIFF, and drops its orientation.
    return _described(values_of(image, interpreter), image)


def orientation_of(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode all to look.
        return 1
    return orientation if isinstance(orientation := image.getexif().get(_ORIENTATION), int) else 1


def read_jpeg(content: bytes, stack: StackRule, interpreter: Interpreter) -> Raster:
    place = _place_of_depth(content)
    if place is None or content[place] == 8:
        return read_frames(JpegImagePlugin.JpegImageFile(io.BytesIO(content)), stack, interpreter)
    import imagecodecs

    # Pillow knows 8 bits only. Told that these are 8, it still reads the size and the metadata.
    as_8_bits = content[:place] + b"\x08" + content[place + 1 :]
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(as_8_bits))
    check_size((image.height, image.width))
    if content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):  # libjpeg would fill in grey.
        raise ValueError("it is cut short")
    raster = Raster.of(imagecodecs.jpeg8_decode(content), bits=content[place])
    return _single(_described(raster, image), stack)


def read_png(content: bytes, stack: StackRule, interpreter: Interpreter) -> Raster:
    try:
        return _png(content, stack, interpreter)
    except ValueError:  # Pillow refuses a file for a long note, such as an editor's history.
        return _png(b"".join(_png_without_notes(content)), stack, interpreter)


def _png(content: bytes, stack: StackRule, interpreter: Interpreter) -> Raster:
    import imagecodecs

    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    if image.n_frames > 1 or (image.mode == "P" and interpreter.wants_stored_values):
        return read_frames(image, stack, interpreter)
    check_size((image.height, image.width))
    values = imagecodecs.png_decode(content)
    if values.shape[2:] not in ((2,), (4,)):
        raster = Raster.of(values)
    elif image.mode.endswith("A"):
        raster = interpreter.with_alpha_channel(values)
    else:
        raster = interpreter.with_transparent_colour(values)
    if b"eXIf" in content and "exif" not in image.info:
        image.load()  # It stands after the pixels.
    if image.mode == "P":
        raster = _grey_if_equal(raster)
    return _single(_described(raster, image), stack)


def read_netpbm(stream: BinaryIO, header: re.Match[bytes], stack: StackRule) -> Raster:
    """Binary PGM and PPM. Pillow would also round any depth but 8 and 16 bits."""
    kind, width, height, white = map(int, header.groups())
    check_size(shape := (height, width, 3 if kind == 6 else 1))
    if not 0 < white < 2**16:
        raise ValueError(f"its maximum is {white}")
    stored = np.dtype("u1" if white < 256 else ">u2")
    stream.seek(header.end())
    values = np.frombuffer(stream.read(math.prod(shape) * stored.itemsize), stored)
    native = values.reshape(shape).astype(stored.newbyteorder("="))
    return _single(replace(Raster.of(native), white=white), stack)


def values_of(image: Image.Image, interpreter: Interpreter) -> Raster:
    if image.mode.startswith("I"):  # Pillow may hold 16 bits in 32, and stretches PGM to 16.
        values = np.asarray(image)
        fits = values.min() >= 0 and values.max() < 2**16
        return Raster.of(values.astype(np.uint16) if fits else values)
    if image.mode == "LAB":
        from skimage.color import lab2rgb

        lab = np.asarray(image)
        lab = np.dstack([lab[..., 0] / 2.55, lab[..., 1:].view(np.int8)])
        return Raster.of(np.rint(255 * lab2rgb(lab)).astype(np.uint8))
    if image.mode == "P" and interpreter.wants_stored_values:
        return _indices(image, interpreter)
    mode = "L" if image.mode in ("1", "L", "LA") else "F" if image.mode == "F" else "RGB"
    if image.has_transparency_data:
        mode += "A"
    values = np.asarray(image if image.mode == mode else image.convert(mode))
    if image.mode in ("LA", "RGBA"):
        raster = interpreter.with_alpha_channel(values)
    elif image.has_transparency_data:
        raster = interpreter.with_transparent_colour(values)
    else:
        raster = Raster.of(values)
    # Palettes and WebP have no way to say that a picture is grey.
    maybe_grey = image.mode == "P" or image.format in ("WEBP", "GIF")
    return _grey_if_equal(raster) if maybe_grey else raster


def _indices(image: Image.Image, interpreter: Interpreter) -> Raster:
    indices = np.asarray(image)
    interpreter.check_mask(np.reshape(image.getpalette() or [], (-1, 3)), indices)
    return Raster.of(indices)


def _grey_if_equal(raster: Raster) -> Raster:
    values = raster.values
    if values.ndim == 2 or (values[..., 1:] != values[..., :1]).any():
        return raster
    return replace(raster, values=values[..., 0], rgb=False)


def _described(raster: Raster, image: Image.Image) -> Raster:
    """Apply the pixel size and the orientation that Pillow has found."""
    spacing = Spacing.of_dots_per_inch(*map(float, image.info.get("dpi", (0, 0))))
    return replace(raster, **spacing._asdict()).upright(orientation_of(image))


def _png_without_notes(content: bytes) -> Iterator[bytes]:
    yield content[: (start := 8)]
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        if kind not in _PNG_NOTES:
            yield content[start : start + length + 12]
        start += length + 12


def _place_of_depth(content: bytes) -> int | None:
    """Where a JPEG's frame header gives the bits of a sample."""
    start = 2
    while start + 4 < len(content) and content[start] == 0xFF:
        if content[start + 1] in _JPEG_FRAME_MARKERS:
            return start + 4
        start += 2 + int.from_bytes(content[start + 2 : start + 4])
    return None


def _single(raster: Raster, stack: StackRule) -> Raster:
    return flatten([raster.shape], lambda _: raster, stack)
