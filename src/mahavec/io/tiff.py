"""TIFF files, with the conventions of OME, ImageJ and slide scanners."""

import logging
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mahavec.core.arrays import Array
from mahavec.io.data_bars import without_data_bar
from mahavec.io.interpretation import LABELS, Interpreter
from mahavec.io.raster import FORMAT_2, Raster, UnusableImageError
from mahavec.io.scenes import one_of
from mahavec.io.stacks import StackRule, flatten
from mahavec.io.tiff_metadata import recorded_in
from mahavec.io.tiff_planes import TiffSeries, all_pictures, own_pictures
from mahavec.runtime.limits import PAGES

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_DECODED_AS_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC)

# Its complaints would reach the terminal with no file's name. Missing parts are checked here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class NeedsPillow(Exception):
    """The colour model is one that tifffile leaves unconverted."""


def read_tiff(
    stream: BinaryIO, rule: StackRule, interpreter: Interpreter, scene: int | None = None
) -> Raster:
    with tifffile.TiffFile(stream) as tiff:
        everything, pictures = pictures_of(tiff, interpreter, scene)
        places = [(picture, n) for picture in pictures for n in range(picture.n_planes)]
        if len(places) == 1 and rule == _place_among(everything, pictures[0]):
            rule = 0  # A lone scan is also known by its number among the side pictures.
        recorded = cache(lambda picture: recorded_in(tiff, picture.series))

        def plane(index: int) -> Raster:
            picture, number = places[index]
            values, page = picture.plane(number), picture.page
            if number == picture.n_planes - 1:
                picture.release()
            raster = interpret(values, page, len(places) > 1, interpreter)
            raster = replace(raster, **recorded(picture))
            return raster.upright(int(page.tags.valueof("Orientation", 1)))

        whole = flatten([picture.shape for picture, _ in places], plane, rule)
        return without_data_bar(whole, tiff)


def pictures_of(
    tiff: Any, interpreter: Interpreter, scene: int | None
) -> tuple[list[TiffSeries], list[TiffSeries]]:
    """All its pictures, and those that make up the image."""
    _count_pages(tiff)
    everything = all_pictures(tiff, interpreter)
    if not (pictures := own_pictures(everything, tiff, interpreter)):
        raise UnusableImageError(
            "its metadata points to the pixels of other files only. Give it back its name."
        )
    PAGES.check(sum(picture.n_planes for picture in pictures))
    return everything, pictures if scene is None else [one_of(pictures, scene)]


def _place_among(pictures: list[TiffSeries], one: TiffSeries) -> int:
    return sum(picture.n_planes for picture in pictures[: pictures.index(one)])


def _count_pages(tiff: Any) -> None:
    """Walk the pages one by one, since a crafted chain can be very long."""
    for index in count(1):
        PAGES.check(index)
        try:
            tiff.pages._seek(index)  # noqa: SLF001 - tifffile's public ways walk the whole chain.
        except IndexError:
            break
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # tifffile stops there without a word.
        raise ValueError(f"it is cut short after page {index}")


def interpret(values: Array, page: Any, in_stack: bool, interpreter: Interpreter) -> Raster:
    kind, tiff = page.photometric, page.parent
    if values.dtype.kind == "c":
        raise UnusableImageError("it holds complex numbers. Save their magnitude or their phase.")
    if kind == PHOTOMETRIC.PALETTE and tiff.is_sem:  # Its few colours are for annotations.
        return replace(Raster.of(values), misread_until=FORMAT_2)
    if kind == PHOTOMETRIC.PALETTE and values.shape[2] == 1:
        colours = _palette(page)
        shares = colours / np.iinfo(colours.dtype).max
        if interpreter.applies_palette(shares, tiff.is_imagej or tiff.is_ome, in_stack):
            grey = (colours == colours[:, :1]).all()
            indices = values[..., 0].view(np.uint8) if values.dtype == bool else values[..., 0]
            return Raster.of((colours[:, 0] if grey else colours)[indices])
        interpreter.check_mask(colours, values)
    # scikit-image and imageio write through tifffile too.
    from_array = page.is_shaped or page.software.startswith("tifffile")
    if kind == PHOTOMETRIC.MINISWHITE and not (from_array or tiff.is_imagej):
        interpreter.check_mask(np.array([[1], [0]]), values.astype(bool))
    interpreter.reinterpreted |= kind == PHOTOMETRIC.MINISWHITE and interpreter.read_as == LABELS
    is_plain = page.compression == COMPRESSION.NONE and values.dtype == np.uint8
    if kind == PHOTOMETRIC.YCBCR and is_plain:  # Before version 13, Pillow cannot open these.
        picture = Image.frombytes("YCbCr", values.shape[1::-1], values.tobytes())
        return Raster.of(np.asarray(picture.convert("RGB")))
    decoded_as_rgb = kind == PHOTOMETRIC.YCBCR and page.compression in _DECODED_AS_RGB
    if kind not in _PLAIN and not decoded_as_rgb:
        if not in_stack and kind in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB):
            raise NeedsPillow
        name = getattr(kind, "name", kind)
        raise UnusableImageError(f"its colour model is {name}. Save it as grey or RGB.")
    extra = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    bits = page.bitspersample if isinstance(page.bitspersample, int) else None
    if extra == EXTRASAMPLE.UNSPECIFIED:
        raster = Raster.of(values, bits)
    else:
        by_default = from_array and extra == EXTRASAMPLE.UNASSALPHA
        raster = interpreter.with_alpha_channel(values, bits, by_default)
    return replace(
        raster,
        rgb=raster.rgb and (kind == PHOTOMETRIC.RGB or decoded_as_rgb),
        inverted=kind == PHOTOMETRIC.MINISWHITE and not interpreter.wants_stored_values,
        premultiplied=extra == EXTRASAMPLE.ASSOCALPHA,
    )


def _palette(page: Any) -> Array:
    colours: Array = page.colormap.T
    if colours.max() < 256 or not (colours & 255).any():  # 8-bit colours, unscaled or shifted
        return (colours >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
    return colours
