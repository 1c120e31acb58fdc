"""TIFF files, with the conventions of OME, ImageJ and slide scanners."""

import logging
import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from mahavec.core.arrays import Array
from mahavec.images.raster import Raster, UnusableImageError
from mahavec.images.stacks import StackRule, check_size, flatten
from mahavec.images.units import from_dots_per_inch, in_micrometres
from mahavec.runtime.limits import PAGES, PIXELS

_SIDE_PICTURES = {"Thumbnail", "Label", "Macro"}  # What slide scanners keep beside the scan.
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ENCODED_BYTES_AT_ONCE = 2**25

# Its complaints would reach the terminal with no file's name. Missing parts are checked here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class NeedsPillow(Exception):
    """The colour model is one that tifffile leaves unconverted."""


def read_tiff(path: Path, rule: StackRule) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        _count_pages(tiff)
        pictures = [
            level
            for series in tiff.series
            for level in series.levels[: 1 if tiff.is_svs or tiff.is_ome else None]
            if not level.keyframe.is_reduced and level.name not in _SIDE_PICTURES
        ] or tiff.series[:1]
        counts = [math.prod(_lengths(each, outside=True)) for each in pictures]
        PAGES.check(sum(counts))
        places = [(series, n) for series, total in enumerate(counts) for n in range(total)]
        shapes = [_plane_shape(pictures[series]) for series, _ in places]
        declared = (tiff.imagej_metadata or {}).get("images", 0)
        if sum(each.size // each.keyframe.size for each in pictures) < declared:
            raise ValueError(f"it is cut short, and should hold {declared} images")
        read = lru_cache(maxsize=1)(lambda index: _plane_reader(pictures[index]))

        def plane(index: int) -> Raster:
            series, number = places[index]
            values, page = read(series)(number), pictures[series].keyframe
            raster = _interpret(values, page, len(places) == 1)
            raster = replace(raster, pixel_size=_pixel_size(tiff, page))
            return raster.upright(int(page.tags.valueof("Orientation", 1)))

        return flatten(shapes, plane, rule)


def _count_pages(tiff: Any) -> None:
    """Walk the pages one by one, since a crafted chain can be very long."""
    for index in count(1):
        PAGES.check(index)
        try:
            tiff.pages._seek(index)
        except IndexError:
            break
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # tifffile stops there without a word.
        raise ValueError(f"it is cut short after page {index}")


def _lengths(series: Any, outside: bool) -> list[int]:
    """Of the axes that count planes, or of those that count channels."""
    pairs = zip(series.axes, series.shape, strict=True)
    return [n for axis, n in pairs if axis not in "YX" and (axis not in "CS") == outside]


def _plane_shape(series: Any) -> tuple[int, ...]:
    sides = dict(zip(series.axes, series.shape, strict=True))
    channels = math.prod(_lengths(series, outside=False))
    return (sides.get("Y", 1), sides.get("X", 1), channels)[: 2 + (channels > 1)]


def _plane_reader(series: Any) -> Callable[[int], Array]:
    """Gives a plane as H×W×C. Where pages hold whole planes, only that plane's are decoded."""
    height, width, *channels = _plane_shape(series)
    n_planes, first = math.prod(_lengths(series, outside=True)), series.keyframe
    PIXELS.check(first.tilelength * first.tilewidth)
    leading = series.axes[: series.ndim - first.ndim]

    def planes(values: Array, axes: str) -> Array:
        order = np.argsort(["YXCS".find(axis) for axis in axes], kind="stable")
        return values.transpose(order).reshape(-1, height, width, math.prod(channels))

    paged = len(series.pages) == math.prod(series.shape[: len(leading)])
    if n_planes == 1 or not paged or not set(series.axes[len(leading) :]) <= set("YXCS"):
        check_size((height * n_planes, width, *channels))
        for page in series.pages:
            _check_whole(page)
        values = series.asarray(maxworkers=1, buffersize=_ENCODED_BYTES_AT_ONCE)
        return planes(values, series.axes).__getitem__
    numbers = np.arange(len(series.pages)).reshape(series.shape[: len(leading)])
    by_plane = numbers.transpose(np.argsort([axis in "CS" for axis in leading], kind="stable"))

    def plane(number: int) -> Array:
        pages = [series.pages[int(n)] for n in by_plane.reshape(n_planes, -1)[number]]
        values = np.stack([_check_whole(page).asarray(maxworkers=1) for page in pages])
        return np.asarray(planes(values, "C" + series.axes[len(leading) :])[0])

    return plane


def _check_whole(page: Any) -> Any:
    """tifffile would fill in zeros."""
    if page is None:
        raise UnusableImageError("some of its planes are missing. Copy all its files again.")
    ends, key = list(map(operator.add, page.dataoffsets, page.databytecounts)), page.keyframe
    size = page.parent.filehandle.size
    short = key.compression == COMPRESSION.NONE and key.size > 8 * size
    if short or len(ends) < math.prod(key.chunked) or max(ends) > size:
        raise ValueError("some of its pixels are missing")
    return page


def _interpret(values: Array, page: Any, alone: bool) -> Raster:
    kind = page.photometric
    if values.dtype.kind == "c":
        raise UnusableImageError("it holds complex numbers. Save their magnitude or their phase.")
    if kind == PHOTOMETRIC.PALETTE and values.shape[2] == 1:
        colours = page.colormap.T
        if colours.max() < 256 or not (colours & 255).any():  # 8-bit colours, unscaled or shifted
            colours = (colours >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
        grey = (colours == colours[:, :1]).all()
        indices = values[..., 0].view(np.uint8) if values.dtype == bool else values[..., 0]
        return Raster.of((colours[:, 0] if grey else colours)[indices])
    decoded_as_rgb = kind == PHOTOMETRIC.YCBCR and page.compression in (
        COMPRESSION.JPEG,
        COMPRESSION.OJPEG,
        COMPRESSION.APERIO_JP2000_YCBC,
    )
    if kind not in (*_PLAIN, PHOTOMETRIC.PALETTE) and not decoded_as_rgb:
        if alone and kind in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB):
            raise NeedsPillow
        name = getattr(kind, "name", kind)
        raise UnusableImageError(f"its colour model is {name}. Save it as grey or RGB.")
    extra = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    bits = page.bitspersample if isinstance(page.bitspersample, int) else None
    raster = Raster.of(values, bits, has_alpha=extra != EXTRASAMPLE.UNSPECIFIED)
    return replace(
        raster,
        rgb=raster.rgb and (kind == PHOTOMETRIC.RGB or decoded_as_rgb),
        inverted=kind == PHOTOMETRIC.MINISWHITE,
        premultiplied=extra == EXTRASAMPLE.ASSOCALPHA,
    )


def _pixel_size(tiff: Any, page: Any) -> float | None:
    text = tiff.pages.first.description
    try:
        if size := re.search(r'PhysicalSizeX="([^"]+)"', text):
            unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', text)
            return in_micrometres(float(size[1]), unit[1] if unit else "um")
        if size := re.search(r"\bMPP = ([\d.]+)", text):  # Aperio
            return float(size[1])
        dots, length = page.tags.valueof("XResolution", (0, 1))
        if tiff.is_imagej and (unit := re.search(r"^unit=(.*)$", text, re.MULTILINE)):
            return in_micrometres(length / dots, unit[1])
        per_inch = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}[page.resolutionunit]
        return from_dots_per_inch(dots / length * per_inch)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return None
