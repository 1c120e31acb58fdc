"""HEIC, of phones. The library turns a picture upright."""

import struct
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from PIL import Image

from mahavec.core.arrays import Array
from mahavec.io.raster import Raster
from mahavec.io.scenes import Scene


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    _check_whole(path)
    file = pi_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    return [partial(_scene, image) for image in file]


def _check_whole(path: Path) -> None:
    """Each box of the file states its length. The library would paint what is lost green."""
    start, end = 0, path.stat().st_size
    with path.open("rb") as stream:
        while start + 8 <= end:
            stream.seek(start)
            length, kind, long_length = struct.unpack(">I4sQ", stream.read(16).ljust(16, b"\0"))
            if (length := long_length if length == 1 else length) < 8 or not kind.isalnum():
                return  # A length of 0 runs to the end, and phones append data of their own.
            if (start := start + length) > end:
                raise ValueError("it is cut short")


def _scene(image: Any) -> Scene:
    def interpret(values: Array) -> Raster:
        raster = Raster.of(values, image.info["bit_depth"], image.has_alpha)
        return replace(raster, premultiplied=image.premultiplied_alpha)

    (width, height), bands = image.size, image.mode.partition(";")[0]
    shape = (height, width, Image.getmodebands(bands))
    # Its rows may be padded.
    return Scene.of_planes(shape, 1, lambda _: np.asarray(image)[:, :width], interpret)
