"""From an image to the pixels that a model sees: planes, channels, levels, tiles and size."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.datasets.painted_sizes import check_painted_size
from mahavec.io.levels import (
    HEADROOM,
    Level,
    is_in_another_unit,
    level_of,
    percentile_range,
    white_of,
)
from mahavec.io.naming import files_of
from mahavec.io.objects import FieldObject
from mahavec.io.pixels import (
    ImageLike,
    is_path,
    load_pixels,
    load_raster,
    scaled,
    shrink,
    shrunk_shape,
)
from mahavec.io.raster import FORMAT_1, Box, ImageSource, Raster
from mahavec.io.regions import Cutout, Region
from mahavec.io.slides import large_slide, open_file
from mahavec.preprocessing import foreground, masks
from mahavec.preprocessing.looks import Looks
from mahavec.preprocessing.settings import ReadingSettings
from mahavec.preprocessing.tiling import USUAL_TILE, grid, within
from mahavec.preprocessing.windows import ObjectWindow, side_for, window_of
from mahavec.preprocessing.zoom import MOST_ZOOM, SAME_SIZE, check_zoom
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks
from mahavec.runtime.text import counted

_OVERVIEW_SIDE = 1024
_MOST_FIELDS = 256  # A larger image is a scan, which needs a mask and the threads of `tile`.
MISREAD_FILES = Diagnostic(Code.MISREAD, ("files",))
_FAINTEST = 0.5 / 255  # A screen would not show a difference under this share of white.

# Each object of a field needs that field's percentiles.
_RANGES: WeakKeyDictionary[ImageSource, dict[str, Any]] = WeakKeyDictionary()


class Contrast(NamedTuple):
    """What tells whether an image is blank, once the white of its set is known."""

    range: float  # This is the range of the stored values, in the channel where it is widest.
    declared: float  # The white that the file declares.
    level: Level | None


class Extent(Protocol):
    """An image's size and scale, as its source or its inspection has them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def pixel_size(self) -> float | None: ...


def cutout_of(region: Region, scan: ImageSource) -> Cutout:
    check_painted_size(region.annotations, region.scan, scan.shape)
    return region.cut_from(scan)


@dataclass(frozen=True)
class Preprocessor(ReadingSettings):
    def open(self, image: ImageLike) -> ImageSource:
        if isinstance(image, Region):
            self.check_can_read([image])
            return cutout_of(image, self.open(image.scan))
        if isinstance(image, FieldObject):
            return self.window_of(image, self.open(image.scan))
        source = image if isinstance(image, ImageSource) else self._read(image)
        name = str(image) if is_path(image) else "the image"
        check_zoom(self.scale, source.pixel_size, name)
        if self.match_channels and (
            order := self.conditions.channel_order(source, self.channels, name)
        ):
            source = source.with_channels(order)
        if self.channels is None:
            self.conditions.check_signals(source, name)
        elif max(self.channels) >= (found := source.n_channels):
            raise ValueError(
                f"{name} has {counted(found, 'channel')}, and "
                f"channel {max(self.channels)} is wanted; they count from 0. Correct "
                "`channels`, or give an image like those of the training."
            )
        return source

    def window_of(self, found: FieldObject, scan: ImageSource) -> ObjectWindow:
        """A model that learned from crops gets such a crop, with whatever neighbours it shows."""
        side = round(self.window_side * self.zoom(scan.pixel_size))
        return window_of(found, scan, side, is_alone=bool(self.conditions.object_side))

    @property
    def window_side(self) -> int:
        if side := self.conditions.object_side or round(math.sqrt(self.conditions.usual_area or 0)):
            return side
        raise ValueError("This model does not record its images' size. Train it on `objects`.")

    def for_objects(
        self, images: Sequence[ImageLike], pixel_sizes: Sequence[float | None] = ()
    ) -> "Preprocessor":
        """With a window that suits these, if they are objects."""
        if not (objects := [each for each in images if isinstance(each, FieldObject)]):
            return self
        zooms = list(map(self.zoom, pixel_sizes or [None] * len(objects)))
        side = side_for(objects, self.open, zooms)
        return replace(self, conditions=replace(self.conditions, object_side=side))

    def _read(self, image: Any) -> ImageSource:
        return (open_file if is_path(image) else load_raster)(image, self.stack, self.read_as)

    def is_slide(self, image: Any) -> bool:
        with suppress(OSError, ValueError):
            return bool(is_path(image) and large_slide(image, self.stack, self.read_as))
        return False

    def check_can_read(self, images: Sequence[ImageLike]) -> None:
        kinds = {isinstance(image, FieldObject | ObjectWindow) for image in images}
        if True in kinds and self.tile is not None:
            raise ValueError("Each object is seen whole. Leave out `tile`, or `objects`.")
        if False in kinds and self.conditions.object_side:
            raise ValueError(
                "This model classifies objects, and not whole images. Name their masks or their "
                "table with `objects`."
            )
        if self.tile is None and any(isinstance(image, Region) for image in images):
            raise ValueError(
                f"Annotated regions are read in tiles. Set `tile`, for example to {USUAL_TILE}."
            )
        for image in images if isinstance(self.stack, int) else ():
            if isinstance(image, Region) and image.depth not in (0, self.stack):
                raise ValueError(
                    f"The outlines in {image.annotations} were drawn on plane {image.depth}, "
                    f"counting from 0, and `stack` takes plane {self.stack}. Set it to "
                    f"{image.depth}, or to a projection."
                )

    def contrast_of(self, source: ImageSource) -> Contrast:
        ranges = source.contrasts()
        widest = float(ranges.max() if self.channels is None else ranges[[*self.channels]].max())
        return Contrast(widest, source.white, level_of(source))

    def remarks_on_levels(self, contrast: Contrast) -> Remarks:
        """If the model would see one even shade, or cannot use the white that it learned."""
        level = contrast.level
        if self.stretch is not None:
            return () if contrast.range else (Diagnostic(Code.BLANK),)
        white = white_of(level, self.whites) if level else contrast.declared
        if contrast.range < _FAINTEST * white:
            return (Diagnostic(Code.BLANK),)
        return (
            (Diagnostic(Code.ANOTHER_UNIT),)
            if level and is_in_another_unit(level, self.whites)
            else ()
        )

    def remarks_on_file(self, source: ImageSource) -> Remarks:
        unscaled = self.pixel_size and source.pixel_size is None
        remarks = (*source.remarks, Diagnostic(Code.NO_PIXEL_SIZE)) if unscaled else source.remarks
        return (*remarks, MISREAD_FILES) if self._was_misread(source) else remarks

    def _was_misread(self, source: ImageSource) -> bool:
        if self.trained_in_format == FORMAT_1 and (level := level_of(source)) and level.is_minute:
            return True
        return self.trained_in_format is not None and source.misread_until >= self.trained_in_format

    def _remarks_on_scale(self, source: ImageSource) -> Remarks:
        if self.pixel_size is not None or (zoom := self.zoom(source.pixel_size)) == 1:
            return ()
        change = "shrunk over four times" if zoom > SAME_SIZE * MOST_ZOOM else "resampled"
        return (Diagnostic(Code.RESAMPLED, (self.scale, change)),)

    def remarks(self, source: ImageSource) -> Remarks:
        on_levels = self.remarks_on_levels(self.contrast_of(source))  # It may find damage.
        return self.remarks_on_file(source) + self._remarks_on_scale(source) + on_levels

    def looks(self, source: ImageSource) -> Looks:
        """They are measured only where drift is watched for."""
        return ()

    def boxes(self, image: ImageLike, source: ImageSource) -> list[Box]:
        """The tiles with enough foreground, row by row; without tiling, the whole image."""
        return self.boxes_and_remarks(image, source)[0]

    def boxes_and_remarks(self, image: ImageLike, source: ImageSource) -> tuple[list[Box], Remarks]:
        """The remarks are on the image's mask, or on its field of view."""
        if self.tile is None:
            return self._fields(source)
        boxes = in_scan = self.all_tiles(source)
        if isinstance(source, Cutout):
            boxes = within(source, boxes, round(self.tile * self.zoom(source.pixel_size)))
            in_scan, source = list(map(source.in_scan, boxes)), source.scan
        if self.mask is None:
            return boxes, ()
        scan = image.scan if isinstance(image, Region) else image
        mask, spanned, remarks = self.foreground_of(scan, source)
        shares = masks.covered_shares(mask, in_scan, spanned)
        kept = [b for b, s in zip(boxes, shares, strict=True) if s and s >= self.min_foreground]
        return kept, remarks

    def shrinking(self, source: Extent) -> float:
        """How many of the file's pixels go along one that the model sees of a tile."""
        zoom = self.zoom(source.pixel_size)
        side = min(max(source.shape[:2]) / zoom, self.tile or math.inf)
        return zoom * max(1, side / (self.max_side or side))

    def all_tiles(self, source: Extent) -> list[Box]:
        zoom = self.zoom(source.pixel_size)
        return grid(source.shape, round((self.tile or 0) * zoom), round(self.overlap * zoom))

    def _fields(self, source: ImageSource) -> tuple[list[Box], Remarks]:
        """A model of whole images takes a wider field than its own in tiles."""
        if not (self.scale and source.pixel_size) or isinstance(source, ObjectWindow):
            return [source.box], ()
        factor = self.conditions.field_factor(
            math.prod(self.sides_of(source.box, source.pixel_size))
        )
        if factor > 1 and self.scales_to_one_size and self.zoom(source.pixel_size) > 1:
            raise ValueError(
                f"its pixels of {source.pixel_size:.3g} µm show a field {factor:.2g} times "
                f"narrower than the training's of {self.scale:.3g} µm, which this model cannot "
                "make up for. Take it at that magnification, or train with `tile`. To have it "
                "judged as it is, set `pixel_size` to 0."
            )
        if factor**2 < 1 / _MOST_FIELDS:
            raise ValueError(
                f"its field of view is {1 / factor:,.0f} times wider than in training. To read it "
                "as a scan, set `tile`."
            )
        if factor >= 1:
            return [source.box], ()
        side = round(factor * math.sqrt(source.box.width * source.box.height))
        return grid(source.shape, max(1, side), overlap=0), (Diagnostic(Code.IN_TILES),)

    def foreground_of(
        self, image: ImageLike, source: ImageSource
    ) -> tuple[Array, tuple[int, ...], Remarks]:
        """The mask, the height and width that it spans in the scan's pixels, and any remarks."""
        if self.mask == foreground.AUTOMATIC:
            return (*foreground.found_in(source, self.channels), ())
        mask, spanned, file = masks.read_mask(str(self.mask), image, source)
        misread = [Diagnostic(Code.MISREAD, ("masks",))] if self._was_misread(file) else []
        return mask, spanned, (*file.remarks, *misread)

    def converter(self, source: ImageSource) -> Callable[[Raster], Float32Array]:
        """Turns any region of `source` into pixels, by the levels of the whole."""
        if self.stretch is None:
            white = white_of(level, self.whites) if (level := level_of(source)) else source.white
            if white == source.white:
                return lambda region: region.pixels(channels=self.channels)
            return lambda region: np.minimum(region.pixels(white, self.channels), HEADROOM)
        whole = source.scan if isinstance(source, ObjectWindow) else source
        known, key = _RANGES.setdefault(whole, {}), repr((self.channels, self.stretch))
        if key not in known:
            known[key] = percentile_range(whole, self.channels, self.stretch)
        low, span = known[key]
        return lambda region: np.clip((region.pixels(channels=self.channels) - low) / span, 0, 1)

    def tile_reader(self, source: ImageSource) -> Callable[[ImageSource], Float32Array]:
        """Turns a crop of `source` into the pixels that the model sees."""
        of_the_whole = None if self.trained_on_crops else self.converter(source)

        def read(crop: ImageSource) -> Float32Array:
            shape = shrunk_shape(self.sides_of(crop.box, crop.pixel_size), self.max_side)
            # Binning is what a camera with larger pixels would give, and what a pyramid holds.
            binning = (zoom := self.zoom(crop.pixel_size)) > 1 and zoom == round(zoom)
            return scaled(crop, of_the_whole or self.converter(crop), *shape, binning)

        return read

    def some_pixels(self, image: ImageLike, box: Box | None = None) -> Float32Array:
        """What the model sees of one tile, by default the middle one; or of the whole image."""
        source = self.open(image)
        if box is None:
            boxes = self.boxes(image, source) or [source.box]
            box = boxes[len(boxes) // 2]
        return self.tile_reader(source)(source.crop(box))

    def overview(self, image: ImageLike) -> tuple[Float32Array, float]:
        """The whole image as a model sees it, or a scan reduced; and its relative size."""
        source = self.open(image)
        if self.tile is None and len(self.boxes(image, source)) == 1:
            pixels = self.tile_reader(source)(source)
        else:
            pixels = shrink(source, self.converter(source), _OVERVIEW_SIDE)
        return pixels, max(pixels.shape[:2]) / max(source.shape[:2])

    def files_of(self, image: ImageLike) -> list[Any]:
        """The image's own file, its mask's, and that of its annotations."""
        if isinstance(image, Region):
            return [*self.files_of(image.scan), image.annotations]
        if isinstance(image, FieldObject):
            return [*self.files_of(image.scan), image.among.file]
        if not isinstance(image, str | os.PathLike):
            return []
        if self.mask in (None, foreground.AUTOMATIC):
            return files_of(image)
        return [*files_of(image), masks.mask_path(str(self.mask), image)]


class StandalonePreprocessor(Preprocessor):
    """The reading of an extractor outside a model, which judges each image by itself."""

    def open(self, image: ImageLike) -> ImageSource:
        return Raster(load_pixels(image), white=1.0)

    def remarks(self, source: ImageSource) -> Remarks:
        return ()  # `load_pixels` has warned of them.

    def converter(self, source: ImageSource) -> Callable[[Raster], Float32Array]:
        return lambda region: region.values
