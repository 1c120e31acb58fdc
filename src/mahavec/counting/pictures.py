"""A counted field as an overlay to look at, and as files for QuPath and napari."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mahavec.core.arrays import Array
from mahavec.datasets.drawings import Outline
from mahavec.datasets.geojson import feature, geojson_bytes
from mahavec.io.objects import LABEL_IMAGE, FieldObject
from mahavec.io.raster import ImageSource
from mahavec.io.units import Spacing
from mahavec.mapping.map_images import classes_tiff
from mahavec.mapping.map_picture import colours_for
from mahavec.models.fitted import FittedModel
from mahavec.preprocessing.display import DisplayedImage
from mahavec.preprocessing.object_display import outlined
from mahavec.report.fonts import font_file_for
from mahavec.runtime.text import printable

OVERLAY, OUTLINES, CLASSES = ".jpg", ".geojson", ".ome.tif"
_LEAST_SIDE, _MOST_SIDE = 800, 2048
_LINE, _LONGEST_NAME = 26, 40


def files_for(
    objects: Sequence[FieldObject], codes: Sequence[int], scan: ImageSource, model: FittedModel[Any]
) -> dict[str, bytes]:
    names, reading = model.head.categories, model.preprocessor
    colours, shapes = colours_for(names), [each.outline() for each in objects]
    side = int(np.clip(max(scan.shape[:2]), _LEAST_SIDE, _MOST_SIDE))
    drawn = zip(shapes, colours[list(codes)].tolist(), strict=True)
    window = round(reading.window_side * reading.zoom(scan.pixel_size))
    picture = outlined(DisplayedImage(scan, reading, side).whole(), scan.box, side, drawn, window)
    counts = np.bincount(np.array(codes, int), minlength=len(names))
    _with_legend(picture, names, counts, colours).save(
        overlay := io.BytesIO(), "jpeg", quality=88, subsampling=0
    )
    features = [
        _feature(each, Outline(names[code], shape), colours[code].tolist())
        for each, code, shape in zip(objects, codes, shapes, strict=True)
    ]
    files = {OVERLAY: overlay.getvalue(), OUTLINES: geojson_bytes(features)}
    if objects and objects[0].among.kind == LABEL_IMAGE:
        spacing = Spacing(scan.pixel_size, scan.aspect)
        files[CLASSES] = classes_tiff("classes", _painted(objects, codes), names, colours, spacing)
    return files


def _feature(found: FieldObject, outline: Outline, colour: list[int]) -> dict[str, Any]:
    made = feature(outline, colour, "detection")
    made["properties"]["name"] = found.id
    return made


def _painted(objects: Sequence[FieldObject], codes: Sequence[int]) -> Array:
    values = np.zeros(objects[0].among.shape or (), np.min_scalar_type(max(codes) + 1))
    for each, code in zip(objects, codes, strict=True):
        left, top, width, height = each.box
        values[top : top + height, left : left + width][each.among.mask(each.number)] = code + 1
    return values


def _with_legend(
    picture: Image.Image, names: Sequence[str], counts: Array, colours: Array
) -> Image.Image:
    x, y, keys = 0.0, picture.height + _LINE // 2 + 4, []
    for name, count, colour in zip(names, counts, colours.tolist(), strict=True):
        text = f"{printable(name)[:_LONGEST_NAME]}: {count:,}"
        font = ImageFont.truetype(font_file_for(text), 16)
        if x and x + font.getlength(text) + _LINE > picture.width:
            x, y = 0, y + _LINE
        keys.append((x + 8, y, text, font, tuple(colour)))
        x += font.getlength(text) + 2 * _LINE
    whole = Image.new("RGB", (picture.width, y + _LINE // 2 + 4), "white")
    whole.paste(picture)
    draw = ImageDraw.Draw(whole)
    for x, y, text, font, colour in keys:
        draw.rectangle((x, y - 7, x + 14, y + 7), colour)
        draw.text((x + 20, y), text, "black", font, "lm")
    return whole
