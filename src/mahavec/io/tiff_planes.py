"""Which pages of a TIFF file are its own planes, and their stored values."""

import math
import operator
import re
from functools import cached_property
from typing import Any

import numpy as np
from tifffile import COMPRESSION

from mahavec.core.arrays import Array, Indices
from mahavec.io.interpretation import Interpreter
from mahavec.io.raster import UnusableImageError
from mahavec.io.scenes import SIDE_PICTURE_NAME
from mahavec.io.stacks import check_size
from mahavec.runtime.limits import PIXELS

_OF_TIFFFILE = ("Thumbnail", "Label", "Macro")  # Its names for a scanner's side pictures.
_ENCODED_BYTES_AT_ONCE = 2**25


class TiffSeries:
    """Planes of one size: a series of tifffile's, or the part of it that lies in one file."""

    def __init__(self, series: Any, interpreter: Interpreter) -> None:
        self.series, self.page, self._axes = series, series.keyframe, series.axes
        if series.ndim >= 3 and interpreter.has_channels_last(self._axes[-3:], series.shape[-3:]):
            self._axes = self._axes[:-3] + "YXC"
        lengths = list(zip(self._axes, series.shape, strict=True))
        self._height, self._width = (dict(lengths).get(axis, 1) for axis in "YX")
        self._n_channels = math.prod(n for axis, n in lengths if axis in "CS")
        self.n_planes = math.prod(n for axis, n in lengths if axis not in "YXCS")
        self._leading = self._axes[: series.ndim - self.page.ndim]  # The axes that count pages.
        self._own_pages: Indices | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one plane."""
        sides = (self._height, self._width)
        return (*sides, self._n_channels) if self._n_channels > 1 else sides

    @property
    def is_side_picture(self) -> bool:
        names = (self.series.name, self.page.description, self.page.tags.valueof("PageName"))
        return any(isinstance(name, str) and SIDE_PICTURE_NAME.fullmatch(name) for name in names)

    def keep_pages_of(self, tiff: Any) -> bool:
        """Leave out the planes and channels that other files hold. Says whether there were any."""
        path, pages = tiff.filehandle.path, self.series.pages
        own = np.array([page is not None and page.parent.filehandle.path == path for page in pages])
        if own.all() or self._page_numbers is None:
            return False
        found = own[self._page_numbers]
        kept = np.ix_(found.any(axis=1), found.any(axis=0))
        self._own_pages = np.where(found, self._page_numbers, -1)[kept]
        self.n_planes, n_pages = self._own_pages.shape
        self._n_channels = self._n_channels * n_pages // found.shape[1]
        if own.any():
            self.page = pages[int(own.argmax())].keyframe
        return True

    def plane(self, number: int) -> Array:
        """H×W×C. Where pages hold whole planes, only this plane's are decoded."""
        PIXELS.check(self.page.tilelength * self.page.tilewidth)
        numbers = self._own_pages
        if numbers is None and self.n_planes > 1:
            numbers = self._page_numbers
        if numbers is None:
            return np.asarray(self._all_planes[number])
        values = np.stack([page.asarray(maxworkers=1) for page in self._pages(numbers[number])])
        return np.asarray(self._as_planes(values, "C" + self._axes[len(self._leading) :])[0])

    def tiled_pages(self) -> list[list[Any]] | None:
        """Each plane's pages, in the order of its channels. None unless they lie in flat tiles."""
        numbers = self._page_numbers if self._own_pages is None else self._own_pages
        page = self.page
        is_flat = page.imagedepth == 1 and (page.imagelength, page.imagewidth) == self.shape[:2]
        if numbers is None or not page.is_tiled or not is_flat:
            return None
        return [self._pages(row) for row in numbers]

    def _pages(self, numbers: Indices) -> list[Any]:
        return [_checked(self.series.pages[int(n)] if n >= 0 else None) for n in numbers]

    def release(self) -> None:
        """Forget the planes that had to be decoded together."""
        vars(self).pop("_all_planes", None)

    @cached_property
    def _page_numbers(self) -> Indices | None:
        """A row for each plane, with the page of each channel. None unless pages hold planes."""
        leading, within = self._leading, self._axes[len(self._leading) :]
        lengths = self.series.shape[: len(leading)]
        whole = set(within) <= set("YXCS") and not set(leading) & set("YX")
        if not whole or len(self.series.pages) != math.prod(lengths):
            return None
        channels_last = np.argsort([axis in "CS" for axis in leading], kind="stable")
        numbers = np.arange(math.prod(lengths)).reshape(lengths)
        return numbers.transpose(channels_last).reshape(self.n_planes, -1)

    @cached_property
    def _all_planes(self) -> Array:
        check_size((self._height * self.n_planes, *self.shape[1:]))
        for page in self.series.pages:
            _checked(page)
        values = self.series.asarray(maxworkers=1, buffersize=_ENCODED_BYTES_AT_ONCE)
        return self._as_planes(values, self._axes)

    def _as_planes(self, values: Array, axes: str) -> Array:
        order = np.argsort(["YXCS".find(axis) for axis in axes], kind="stable")
        return values.transpose(order).reshape(-1, self._height, self._width, self._n_channels)


def all_pictures(tiff: Any, interpreter: Interpreter) -> list[TiffSeries]:
    """Less the levels of pyramids, and the pictures that the file itself marks as no planes."""

    def is_pyramid(series: Any) -> bool:
        return bool(tiff.is_svs or tiff.is_ome or tiff.is_ndpi or series.keyframe.is_tiled)

    beside = (*_OF_TIFFFILE, *["Map"] * tiff.is_ndpi)
    levels = [
        level
        for series in tiff.series
        for level in series.levels[: 1 if is_pyramid(series) else None]
        if not level.keyframe.is_reduced and level.name not in beside
    ] or tiff.series[:1]
    declared = (tiff.imagej_metadata or {}).get("images", 0)
    if sum(each.size // each.keyframe.size for each in levels) < declared:
        raise ValueError(f"it is cut short, and should hold {declared} images")
    return [TiffSeries(level, interpreter) for level in levels]


def own_pictures(
    pictures: list[TiffSeries], tiff: Any, interpreter: Interpreter
) -> list[TiffSeries]:
    """Less a scanner's photographs of the slide, and all that lies in the other files of a set."""
    if _is_one_of_a_set(tiff):
        for picture in pictures:
            interpreter.reinterpreted |= picture.keep_pages_of(tiff)
    present = [picture for picture in pictures if picture.n_planes]
    scans = [picture for picture in present if not picture.is_side_picture] or present
    interpreter.reinterpreted |= len(scans) < len(present)
    return scans


def _is_one_of_a_set(tiff: Any) -> bool:
    """In any other file, a plane that is missing is damage."""
    names = set(re.findall(r"FileName=[\"']([^\"']+)", tiff.ome_metadata or ""))
    return len(names) > 1 or any(
        series.kind in ("ome", "mmstack", "ndtiff") and series.is_multifile
        for series in tiff.series
    )


def _checked(page: Any) -> Any:
    """Refuse a page that is not whole. tifffile would fill in zeros."""
    if page is None:
        raise UnusableImageError(
            "Some of its planes are missing. Copy it again, or export the image as one file."
        )
    ends, key = list(map(operator.add, page.dataoffsets, page.databytecounts)), page.keyframe
    size = page.parent.filehandle.size
    short = key.compression == COMPRESSION.NONE and key.size > 8 * size
    if short or len(ends) < math.prod(key.chunked) or max(ends) > size:
        raise ValueError("some of its pixels are missing")
    return page
