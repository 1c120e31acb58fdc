"""Image files, and Pillow's images, to rasters and pixels."""

import io
import re
import sys
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image

from mahavec.core.arrays import Float32Array
from mahavec.exceptions import warn
from mahavec.io import common_formats
from mahavec.io.failures import decoding
from mahavec.io.formats.catalogue import START, by_content, format_of
from mahavec.io.interpretation import AUTOMATIC, Interpreter, check_read_as
from mahavec.io.joining import join_channels
from mahavec.io.levels import Level, judged_alone, own_white
from mahavec.io.naming import channel_files, has_file, split_scene
from mahavec.io.raster import FORMAT_1, Raster, finite
from mahavec.io.scenes import one_of
from mahavec.io.stacks import StackRule, check_stack_rule
from mahavec.runtime.diagnostics import Code
from mahavec.runtime.files import PathLike

EncodedImage: TypeAlias = bytes | bytearray | memoryview | BinaryIO
SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpe", ".jpeg", ".jfif", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
    | {".btf", ".ndpi", ".qptiff", ".svs", ".tf8", ".tif", ".tiff", ".webp"}
)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pillow drops some of what these hold: bits beyond 8, channels, or what the values stand for.
_RICHER_THAN_PILLOW = ("PNG", "PPM", "TIFF")
# Subtracting a background leaves values a little under zero: up to this share of the brightest.
_NOISE_BELOW_BLACK = 0.05


def read_image(
    path: PathLike | EncodedImage, *, stack: StackRule = None, read_as: str = "auto"
) -> Float32Array:
    """Read an image as numbers from 0 to 1.

    Integers are divided by the maximum of their declared depth, and gamma is ignored. Counts in
    32 bits, floats in any unit, and negative values are brought into range. The image is turned
    upright as its orientation tag says, and transparent areas are laid over white.

    Parameters
    ----------
    path : path, bytes or a file that is open in binary mode
        The file, or its content. One of a file's several scenes is named as in "plate.czi#2",
        and a field with a file for each channel as in "B02_w{1,2,3}.tif".
    stack : {"max", "min", "mean", "channels"}, int or None, default=None
        What to make of a file with several planes. "max", "min" and "mean" project them,
        "channels" takes them as channels, and a number takes that plane, counting from 0.
    read_as : {"auto", "picture", "data"}, default="auto"
        What a fourth channel and a palette are. "picture" takes them as transparency and colours,
        and "data" takes every channel's stored values. "auto" judges by the file, and warns where
        that leaves a doubt.

    Returns
    -------
    float32 array of shape (height, width) if it is grey, and otherwise (height, width, channels)

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    ValueError
        If the file is damaged, is no image, exceeds a limit, or is a stack and `stack` is None.
    """
    check_stack_rule(stack)
    check_read_as(read_as)
    name = "the image" if is_encoded(path) else path
    return unit_pixels(read_raster(path, stack, read_as), name)


def is_encoded(image: object) -> bool:
    """Whether it is an image file's content, or an open file that gives that."""
    return isinstance(image, bytes | bytearray | memoryview) or hasattr(image, "read")


def content_of(image: Any) -> bytes:
    """A file is read from its start and left where it was, so that it can be given again."""
    if not hasattr(image, "read"):
        return bytes(image)
    if isinstance(image, io.TextIOBase) or getattr(image, "closed", False):
        raise ValueError('An image file is closed, or is open as text. Open it with the mode "rb".')
    if not (hasattr(image, "seekable") and image.seekable()):
        return bytes(image.read())
    place = image.tell()
    image.seek(0)
    content = bytes(image.read())
    image.seek(place)
    return content


def unit_pixels(raster: Raster, name: object) -> Float32Array:
    """A file's pixels from 0 to 1, judged by themselves. Any remarks are given as warnings."""
    raster = judged_alone(raster)
    if raster.values.dtype.kind in "ub":
        pixels = raster.pixels()
    else:
        low, high = raster.extremes
        floats = raster.values.dtype.kind == "f" and raster.white == 1
        pixels = raster.pixels(own_white(Level("float", high)) if floats and high > 1 else None)
        if low < -_NOISE_BELOW_BLACK * high:
            pixels -= pixels.min()
            pixels /= pixels.max() or 1
    np.clip(pixels, 0, 1, out=pixels)
    for remark in raster.remarks:
        warn(f"{name}: {remark}")
    if (first := pixels.flat[0]) in (0, 1) and (pixels == first).all():
        shade = "white" if first else "black"
        warn(f"{name} comes out blank: every pixel is {shade}.")
    return pixels


def read_raster(file: Any, stack: StackRule = None, read_as: str = AUTOMATIC) -> Raster:
    """`file` is a path, or an `EncodedImage`."""
    interpreter, scene = Interpreter(read_as), None
    with ExitStack() as closing:
        stream: BinaryIO
        if is_encoded(file):
            stream, name = io.BytesIO(content := content_of(file)), "the image"
            if kind := by_content(content[:START]):  # These libraries take only paths.
                folder = closing.enter_context(TemporaryDirectory(prefix="mahavec-"))
                (path := Path(folder, f"image{kind.suffixes[0]}")).write_bytes(content)
        elif files := channel_files(file):
            channels = {part: read_raster(each, stack, read_as) for part, each in files.items()}
            with decoding(str(Path(file))):
                return join_channels(channels)
        elif has_file(file):
            (path, scene), name = split_scene(file), str(Path(file))
            if not (kind := format_of(path)):
                stream = closing.enter_context(path.open("rb"))
        else:
            raise FileNotFoundError(f"There is no image file {Path(file)}. Check the path.")
        with decoding(name, kind, interpreter.remarks):
            if kind:
                return finite(kind.open_scene(path, scene, closing).whole(stack))
            return finite(interpreter.finished(_decode(stream, stack, interpreter, scene)))


def size_of(file: Path) -> int:
    """The pixels that the header of a file in a common format claims; 0 if it is broken."""
    import tifffile

    try:
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(file) as tiff:
            return max(each.keyframe.imagelength * each.keyframe.imagewidth for each in tiff.series)
        with warnings.catch_warnings(action="ignore"), Image.open(file) as image:
            return image.height * image.width
    except Image.DecompressionBombError:
        return sys.maxsize
    except Exception:  # The decoders raise every kind of error on damaged files.
        return 0


def from_pillow(image: Image.Image, stack: StackRule = None, read_as: str = AUTOMATIC) -> Raster:
    """What the image's file would give. Without a `stack` rule, a stack is its current frame."""
    interpreter, (current, n_frames) = Interpreter(read_as), common_formats.frames_of(image)
    if current == 0 and (path := _richer_file(image)):
        with suppress(ValueError):  # A stack without a rule, or what only Pillow can read.
            raster = read_raster(path, stack, read_as)
            if np.array_equal(raster.values, np.asarray(image)):
                return raster
            return replace(raster, misread_until=max(raster.misread_until, FORMAT_1))
    if stack is not None and n_frames > 1:
        try:
            raster = common_formats.read_frames(image, stack, interpreter)
        finally:
            image.seek(current)
    else:
        raster = common_formats.read_frame(image, interpreter)
        if n_frames > 1 and current == 0:
            interpreter.remarks[Code.FIRST_FRAME] = None
    interpreter.reinterpreted |= n_frames > 1 or common_formats.orientation_of(image) != 1
    return finite(interpreter.finished(raster))


def _richer_file(image: Image.Image) -> Path | None:
    """The image's file, if that holds more, and if nobody has changed the image in place."""
    name = getattr(image, "filename", "")
    if not name or image.format not in _RICHER_THAN_PILLOW:
        return None
    with suppress(OSError, ValueError), Image.open(name) as again:
        if again.format == "PNG" and again.tile[0].args == again.mode:  # Stored as Pillow holds it.
            return None
        same = image.tobytes() == again.tobytes() and image.getpalette() == again.getpalette()
        if same and (image.mode, image.size) == (again.mode, again.size):
            return Path(name)
    return None


def _decode(
    stream: BinaryIO, stack: StackRule, interpreter: Interpreter, scene: int | None
) -> Raster:
    """Pillow's `open` is not used: its limit on pixels is a global, and below real scans."""
    start = stream.read(1024)
    stream.seek(0)
    if start.startswith(TIFF_SIGNATURES):
        return _tiff(stream, stack, interpreter, scene)
    one_of([stream], scene)  # The other formats hold one scene.
    if start.startswith(b"\x89PNG"):
        return common_formats.read_png(stream.read(), stack, interpreter)
    if start.startswith(b"\xff\xd8\xff"):
        return common_formats.read_jpeg(stream.read(), stack, interpreter)
    if header := common_formats.NETPBM_HEADER.match(start):
        return common_formats.read_netpbm(stream, header, stack)
    image: Image.Image
    if start.startswith(b"BM"):
        image = BmpImagePlugin.BmpImageFile(stream)
    elif start.startswith(b"GIF8"):
        image = GifImagePlugin.GifImageFile(stream)
    elif start[8:12] == b"WEBP" or re.match(rb"P[1-4f]\s", start):
        image = Image.open(stream, formats=("WEBP", "PPM"))
    else:
        raise ValueError("the formats are JPEG, PNG, TIFF, BMP, WebP, GIF and PGM")
    with image:
        return common_formats.read_frames(image, stack, interpreter)


def _tiff(
    stream: BinaryIO, stack: StackRule, interpreter: Interpreter, scene: int | None
) -> Raster:
    from PIL import TiffImagePlugin

    from mahavec.io.tiff import NeedsPillow, read_tiff

    try:
        return read_tiff(stream, stack, interpreter, scene)
    except NeedsPillow:
        stream.seek(0)
        with TiffImagePlugin.TiffImageFile(stream) as image:
            return common_formats.read_frame(image, interpreter)
